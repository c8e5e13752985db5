"""Comments from YouTube's Data API, as whole responses or as their items."""

from collections.abc import Iterable
from typing import Any

from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.exports.fields import first_object, from_html
from pctl.shared.tables.formats.json_rows import Json

_KINDS = {"youtube#commentThread", "youtube#comment"}


def _is_comments(record: Json) -> bool:
    kind = record.get("kind") or first_object(record["items"])["kind"]
    return kind.removesuffix("ListResponse") in _KINDS


def _comments(item: Json) -> Iterable[Json]:
    """A thread is its first comment, and then the replies."""
    if item.get("kind", "").endswith("ListResponse"):  # A page without items.
        return ()
    thread = item["snippet"]
    if "topLevelComment" not in thread:
        return (item,)
    comments = [thread["topLevelComment"], *(item.get("replies") or {}).get("comments", ())]
    for comment in comments:
        comment["snippet"].setdefault("videoId", thread.get("videoId"))
    return comments


def _text(comment: Json) -> Any:
    snippet = comment["snippet"]
    return snippet.get("textOriginal") or from_html(snippet.get("textDisplay"))


def _url(comment: Json) -> str | None:
    video = comment["snippet"].get("videoId")
    return f"https://www.youtube.com/watch?v={video}&lc={comment['id']}" if video else None


COMMENTS = Export(
    name="YouTube comments file",
    recognises=_is_comments,
    lists=("items",),
    posts=_comments,
    columns={
        "id": "id",
        "text": _text,
        "author": "snippet.authorDisplayName",
        "time": "snippet.publishedAt",
        "channel": "snippet.videoId",
        "url": _url,
    },
)
