"""Bluesky's Jetstream, in which most events are likes, follows and deletions."""

from collections.abc import Iterable

from pctl.shared.tables.exports.export import Export, UnknownTypeError
from pctl.shared.tables.formats.json_rows import Json

_POST = "app.bsky.feed.post"


def _posts(event: Json) -> Iterable[Json]:
    if event["kind"] != "commit" or (record := event["commit"].get("record")) is None:
        return ()
    if (collection := event["commit"].get("collection")) == _POST:
        return (event,)
    if "text" in record:  # Other apps write to the same network.
        raise UnknownTypeError(collection)
    return ()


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
