"""Reddit's submissions and comments, as in the monthly dumps."""

from dataclasses import replace

from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.exports.fields import first_object, first_picture, from_seconds, joined, string, unescaped
from pctl.shared.tables.formats.json_rows import Json

_GONE = {"[deleted]", "[removed]", "[deleted by user]", "[ Removed by Reddit ]"}


def _text(post: Json) -> str:
    body = string(post.get("selftext") or post.get("body"))
    text = "" if body.strip() in _GONE else body
    if (title := post.get("title")) and title not in _GONE:
        text = joined(title, text)
    # Reddit's editor writes the last two for a blank line, and its pages show nothing for them.
    return unescaped(text).replace("&#x200B;", "").replace("&nbsp;", " ") if "&" in text else text


def _url(post: Json) -> str | None:
    """A submission has a url of its own: what it links to."""
    link = post.get("url") or post.get("permalink")
    return f"https://www.reddit.com{link}" if link and link.startswith("/") else link or None


DUMP = Export(
    name="Reddit dump",
    # A text column is the user's own work, and stays the text.
    recognises=lambda post: (
        "subreddit" in post and "created_utc" in post and ("title" in post or "body" in post) and "text" not in post
    ),
    cells=("id", "title", "selftext", "body", "author", "created_utc", "subreddit", "url", "permalink"),
    columns={
        "id": "id",
        "text": _text,
        "author": "author",
        "time": lambda post: from_seconds(post.get("created_utc")),
        "channel": "subreddit",
        "url": _url,
        "image": lambda post: first_picture([unescaped(string(post.get("url")))]),
    },
)

SEARCH = replace(
    DUMP,
    name="Reddit search result",
    recognises=lambda reply: DUMP.recognises(first_object(reply["data"])),
    lists=("data",),
    cells=(),
)
