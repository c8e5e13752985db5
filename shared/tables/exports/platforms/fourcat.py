"""CSV files from the 4CAT research toolkit, whose other columns vary with the source."""

import re

from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.exports.fields import from_html, from_seconds, joined, string, unescaped
from pctl.shared.tables.formats.json_rows import Json

_BOARD_MARKUP = re.compile(r'<w?br ?/?>|<(span|a|pre) (class|href)="|</(s|b|u|strong)>')


def _text(post: Json) -> str:
    """Posts from imageboards keep their HTML. In those from elsewhere, angle brackets are the author's."""
    text = joined(post.get("subject"), post.get("body"))
    return from_html(text) if _BOARD_MARKUP.search(text) else unescaped(text)


def _time(post: Json) -> str | None:
    return string(from_seconds(post.get("unix_timestamp") or post.get("timestamp"))).replace(" ", "T") or None


CSV = Export(
    name="4CAT export",
    recognises=lambda row: {"id", "thread_id", "author", "body", "timestamp"} <= row.keys() and "text" not in row,
    cells=(
        *("id", "subject", "body", "author", "timestamp", "unix_timestamp", "thread_id"),
        *("channel", "board", "subreddit", "chat", "image_url", "image_file"),
    ),
    columns={
        "id": "id",
        "text": _text,
        "author": "author",
        "time": _time,
        "channel": lambda post: next(
            filter(None, map(post.get, ("channel", "board", "subreddit", "chat", "thread_id"))), None
        ),
        "image": lambda post: post.get("image_url") or post.get("image_file"),
    },
)
