"""Telegram Desktop's export of one chat or of a whole account."""

from typing import Any

from pctl.shared.tables.exports.export import PARENT, Download, Export
from pctl.shared.tables.exports.fields import first_object, first_picture, from_seconds, string
from pctl.shared.tables.formats.json_rows import Json


def _is_chat(chat: Json) -> bool:
    if chat["messages"] == []:
        return "id" in chat and "type" in chat
    first = first_object(chat["messages"])
    return (
        first["type"] in ("message", "service", "unsupported") and "id" in first and ("date" in first or "type" in chat)
    )


def _plain(text: Any) -> str:
    """Formatted text is a list of strings and objects."""
    if isinstance(text, list):
        return "".join(map(_plain, text))
    return _plain(text.get("text")) if isinstance(text, dict) else string(text)


def _rich(part: Any) -> str:
    """A rich message is a tree of blocks, each with a text or with more blocks."""
    if isinstance(part, dict) and "text" in part:
        return _plain(part)
    inner = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return "\n".join(filter(None, map(_rich, inner)))


def _text(message: Json) -> str:
    text, rich = message.get("text") or message.get("text_entities"), message.get("rich_message")
    return _plain(text) or (rich if isinstance(rich, str) else _rich(rich))


def _time(message: Json) -> Any:
    """Old exports have only the exporting computer's local time."""
    return from_seconds(message["date_unixtime"]) if "date_unixtime" in message else message.get("date")


DESKTOP = Export(
    name="Telegram export",
    recognises=_is_chat,
    lists=("messages", "chats.list.messages", "left_chats.list.messages"),
    parent_keys=("name", "id"),
    posts=lambda message: () if message.get("type") == "service" or "about" in message else (message,),
    columns={
        "id": "id",
        "text": _text,
        "author": lambda message: message.get("from") or message.get("from_id"),
        "time": _time,
        "channel": lambda message: message[PARENT].get("name") or message[PARENT].get("id"),
        "image": lambda message: first_picture([message.get("photo"), message.get("file")]),
        "chat_id": lambda message: message[PARENT].get("id"),
    },
    download=Download(
        posts=r"messages\d*(?=\.html)|result(?=\.json)",
        attachments=r"(chats/[^/]+/)?(files|stickers|video_files|voice_messages|contacts)/.*",
    ),
)
