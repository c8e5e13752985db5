"""Mastodon: an account's archive, and the statuses that its API gives."""

import re
from collections.abc import Iterable

from pctl.shared.tables.exports.export import Download, Export, UnknownTypeError
from pctl.shared.tables.exports.fields import first_object, first_picture, from_html, joined, unescaped
from pctl.shared.tables.formats.json_rows import Json


def _is_outbox(record: Json) -> bool:
    """The archive's likes and bookmarks are collections too, but of addresses."""
    first = first_object(record["orderedItems"])
    return ("type" in first and ("object" in first or record.get("type") == "OrderedCollection")) or record.get(
        "id"
    ) == "outbox.json"


def _created(activity: Json) -> Iterable[Json]:
    """A boost has only the address of someone else's post."""
    if (kind := activity.get("type") or "Create") == "Create":
        return (dict(activity["object"]),)
    inner = activity["object"] if isinstance(activity.get("object"), dict) else activity
    if kind != "Announce" and _content(inner):
        raise UnknownTypeError(kind)
    return ()


def _saved_picture(post: Json) -> str | None:
    """Servers put their own storage's path before the archive's."""
    path = first_picture(attachment.get("url") for attachment in post.get("attachment") or ())
    return path and re.sub(r"^/(.*/(?=media_attachments/))?", "", path)


def _content(post: Json) -> str:
    return from_html(post.get("content") or next(iter((post.get("contentMap") or {}).values()), None))


def _text(post: Json) -> str:
    """The summary is a content warning."""
    return joined(unescaped(post["summary"]), _content(post)) if post.get("summary") else _content(post)


OUTBOX = Export(
    name="Mastodon archive",
    recognises=_is_outbox,
    lists=("orderedItems",),
    posts=_created,
    columns={
        "id": "id",
        "text": _text,
        "author": "attributedTo",
        "time": "published",
        "url": lambda post: post.get("url") or post.get("id"),
        "image": _saved_picture,
    },
    download=Download(posts="outbox", others=r"(actor|likes|bookmarks)\.json|media_attachments/.*"),
)

API = Export(
    name="Mastodon API file",
    recognises=lambda status: "content" in status and "acct" in status["account"],
    posts=lambda status: () if status.get("reblog") else (status,),
    columns={
        "id": "id",
        "text": lambda status: joined(status.get("spoiler_text"), _content(status)),
        "author": "account.acct",
        "time": "created_at",
        "url": "url",
        "image": lambda status: first_picture(media.get("url") for media in status["media_attachments"]),
    },
)
