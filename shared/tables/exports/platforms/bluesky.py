"""Bluesky's Jetstream, in which most events are likes, follows and deletions."""

from collections.abc import Iterable

from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.formats.json_rows import Json

_POST = "app.bsky.feed.post"


def _posts(event: Json) -> Iterable[Json]:
    commit = event["commit"] if event["kind"] == "commit" else {}
    return (event,) if commit.get("collection") == _POST and commit.get("record") is not None else ()


JETSTREAM = Export(
    name="Bluesky Jetstream capture",
    recognises=lambda event: "did" in event and "time_us" in event and "kind" in event,
    posts=_posts,
    columns={
        "id": lambda event: f"at://{event['did']}/{_POST}/{event['commit']['rkey']}",
        "text": lambda event: event["commit"]["record"].get("text"),
        "author": "did",
        "time": "commit.record.createdAt",
        "url": lambda event: f"https://bsky.app/profile/{event['did']}/post/{event['commit']['rkey']}",
    },
)
