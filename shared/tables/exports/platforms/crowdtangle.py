"""CrowdTangle's CSV files. `Image Text` has the words read off the picture, which are often a meme's only text."""

from collections.abc import Callable

from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.exports.fields import joined, string
from pctl.shared.tables.formats.json_rows import Json

# IST, CST and others name several zones. A time in one of those stays local, without an offset.
_HOURS_FROM_UTC = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_HOURS_FROM_UTC |= {"JST": 9, "AEST": 10, "AEDT": 11, "BRT": -3, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7}
_HOURS_FROM_UTC |= {"PDT": -7, "PST": -8}


def _time(post: Json) -> str | None:
    written = string(post.get("Post Created") or post.get("Created"))
    if len(parts := written.split()) != 3 or written[4] != "-":
        return written or None
    day, clock, zone = parts
    return f"{day}T{clock}" + (f"{_HOURS_FROM_UTC[zone]:+03}:00" if zone in _HOURS_FROM_UTC else "")


def _export(platform: str, mark: str, caption: str, image: Callable[[Json], object]) -> Export:
    return Export(
        name=f"CrowdTangle export of {platform}",
        recognises=lambda row: (
            {"User Name", "URL", mark} <= row.keys() and (caption in row or "Image Text" in row) and "text" not in row
        ),
        cells=(
            *("id", "URL", mark, caption, "Image Text", "User Name", "Post Created", "Created"),
            *("Page Name", "Group Name", "Account", "Type", "Link", "Photo"),
        ),
        columns={
            "id": lambda post: post.get("id") or post.get("URL"),
            "text": lambda post: joined(post.get(caption), post.get("Image Text")),
            "author": "User Name",
            "time": _time,
            "channel": lambda post: post.get("Page Name") or post.get("Group Name") or post.get("Account"),
            "url": "URL",
            "image": image,
        },
    )


FACEBOOK = _export("Facebook", "Facebook Id", "Message", lambda post: post.get("Type") == "Photo" and post.get("Link"))
INSTAGRAM = _export("Instagram", "Account", "Description", lambda post: post.get("Photo"))
