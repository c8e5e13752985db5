"""What Facebook and Instagram give when a person downloads their information."""

import re
from typing import Any

from pctl.shared.tables.exports.export import PARENT, Download, Export
from pctl.shared.tables.exports.fields import first_object, first_picture, from_seconds, string
from pctl.shared.tables.formats.json_rows import Json

_POST_KEYS = {"post", "update_timestamp", "backdated_timestamp"}
_CHARACTER = re.compile("[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{1,3}")
_OTHERS = r".*\.(json|txt|html)"
_MESSAGES = r"(.*/)?messages/.*"


def _mended(value: Any) -> str:
    """Each UTF-8 byte is written as a character of its own, though a text may be cut short or partly mended."""
    text = string(value)
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return _CHARACTER.sub(lambda found: found[0].encode("latin-1").decode(errors="replace"), text)


def _attached(post: Json) -> list[Json]:
    attachments = post.get("attachments") or ()
    return [part["media"] for attachment in attachments for part in attachment.get("data", ()) if "media" in part]


def _is_facebook_post(record: Json) -> bool:
    """The files of likes, comments and searches have a timestamp and data too."""
    post = first_object(record.get("status_updates")) or record
    keys = {key for part in post.get("data", ()) for key in part}
    return "timestamp" in post and ("post" in keys or (keys <= _POST_KEYS and bool(keys or _attached(post))))


FACEBOOK = Export(
    name="Facebook download",
    recognises=_is_facebook_post,
    lists=("status_updates",),
    columns={
        "text": lambda post: _mended("\n".join([part["post"] for part in post.get("data") or () if part.get("post")])),
        "time": lambda post: from_seconds(post.get("timestamp")),
        "image": lambda post: first_picture(media.get("uri") for media in _attached(post)),
    },
    download=Download(
        posts=r"your_posts\w*",
        folder="(your_facebook_activity/|your_activity_across_facebook/)?posts",
        others=_OTHERS,
        attachments=_MESSAGES,
        images_from_top=True,
    ),
)


def _own_or_first(post: Json, key: str) -> Any:
    """A post with one picture has its caption and its time on that picture."""
    return post.get(key) or first_object(post.get("media")).get(key)


INSTAGRAM = Export(
    name="Instagram download",
    recognises=lambda post: (
        "uri" in first_object(post["media"]) and _own_or_first(post, "creation_timestamp") is not None
    ),
    columns={
        "text": lambda post: _mended(_own_or_first(post, "title")),
        "time": lambda post: from_seconds(_own_or_first(post, "creation_timestamp")),
        "image": lambda post: first_picture(media.get("uri") for media in post["media"]),
    },
    download=Download(
        posts=r"posts_\d+",
        folder="your_instagram_activity/(content|media)|content",
        others=_OTHERS,
        attachments=_MESSAGES,
        images_from_top=True,
    ),
)

MESSENGER = Export(
    name="Messenger or Instagram conversation",
    recognises=lambda thread: {"sender_name", "timestamp_ms"} <= first_object(thread["messages"]).keys(),
    lists=("messages",),
    parent_keys=("title",),
    columns={
        "text": lambda message: _mended(message.get("content")),
        "author": lambda message: _mended(message.get("sender_name")),
        "time": lambda message: from_seconds(message["timestamp_ms"] / 1000),
        "channel": lambda message: _mended(message[PARENT].get("title")),
    },
)
