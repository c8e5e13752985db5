"""DiscordChatExporter's JSON and CSV files."""

from pctl.shared.tables.exports.export import PARENT, Download, Export, UnknownTypeError
from pctl.shared.tables.exports.fields import first_object, first_picture, string
from pctl.shared.tables.formats.json_rows import Json

# The exporter gives a number for a type that it has no name for: 19 is a reply, and 20 and 23 answer commands.
_WRITTEN = {"Default", "Reply", "0", "19", "20", "23"}
_NOTICES = {"RecipientAdd", "RecipientRemove", "Call", "ChannelNameChange", "ChannelIconChange", "ChannelPinnedMessage"}
_NOTICES |= {"GuildMemberJoin", "ThreadCreated", "PollResult", *map(str, range(1, 19))}
_DOWNLOAD = Download(attachments=r".*_Files/.*")


def _is_channel(record: Json) -> bool:
    messages = record["messages"]
    return ("guild" in record and "channel" in record) or {"isPinned", "content"} <= first_object(messages).keys()


def _written(message: Json) -> tuple[Json, ...]:
    if (kind := str(message.get("type", "Default"))) in _WRITTEN:
        return (message,)
    if kind not in _NOTICES and message.get("content"):
        raise UnknownTypeError(kind)
    return ()


def _url(message: Json) -> str:
    export = message[PARENT]
    guild = export["guild"]["id"]
    return f"https://discord.com/channels/{'@me' if guild == '0' else guild}/{export['channel']['id']}/{message['id']}"


JSON = Export(
    name="Discord export",
    recognises=_is_channel,
    lists=("messages",),
    parent_keys=("guild", "channel"),
    posts=_written,
    columns={
        "id": "id",
        "text": "content",
        "author": "author.name",
        "time": "timestamp",
        "channel": lambda message: message[PARENT]["channel"]["name"],
        "url": _url,
        "image": lambda message: first_picture(attachment.get("url") for attachment in message["attachments"]),
    },
    download=_DOWNLOAD,
)

CSV = Export(
    name="Discord export",
    recognises=lambda row: {"AuthorID", "Author", "Date", "Content", "Attachments"} <= row.keys() and "text" not in row,
    cells=("AuthorID", "Author", "Date", "Content", "Attachments"),
    columns={
        "text": "Content",
        "author": "Author",
        "time": "Date",
        "image": lambda row: first_picture(string(row["Attachments"]).split(",")),
    },
    download=_DOWNLOAD,
)
