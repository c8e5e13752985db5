"""X: an account's archive, and what its API gave in versions 1.1 and 2."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pctl.shared.tables.containers.files import File
from pctl.shared.tables.exports.export import PARENT, Download, Export
from pctl.shared.tables.exports.fields import first_object, first_picture, string, unescaped
from pctl.shared.tables.formats.json_rows import Json, JsonFile, value_at
from pctl.shared.tables.formats.json_stream import ASSIGNMENT
from pctl.shared.tables.formats.text import TextFile

_RETWEET = re.compile(r"RT @\w+: ")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_NOTICES = {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning", "info"}


def _text(tweet: Json) -> str:
    """A retweet's own text is cut short, so that of the original follows its first words."""
    longer = tweet.get("note_tweet") or tweet.get("extended_tweet") or tweet
    text = unescaped(string(longer.get("full_text") or longer.get("text")))
    if text.startswith("RT @") and (start := _RETWEET.match(text)) and (original := _retweeted(tweet)):
        return start[0] + whole if (whole := _text(original)) else text
    return text


def _retweeted(tweet: Json) -> Json | None:
    for reference in tweet.get("referenced_tweets") or ():
        if reference.get("type") == "retweeted":
            return reference if "text" in reference else _included(tweet, "tweets", "id", reference.get("id"))
    return tweet.get("retweeted_status")


def _included(tweet: Json, kind: str, key: str, value: Any) -> Json:
    """What the tweet's page says about a user, a picture or another tweet."""
    includes = tweet.get(PARENT, {}).get("includes") or {}
    if isinstance(listed := includes.get(kind, []), list):
        includes[kind] = {item.get(key): item for item in listed}
    return includes[kind].get(value) or {}


def _time(tweet: Json) -> Any:
    """From `Fri Mar 01 11:00:00 +0000 2024`. `strptime` would depend on the locale, and take ten times as long."""
    try:
        _, month, day, clock, zone, year = tweet["created_at"].split()
        return datetime.fromisoformat(f"{year}-{_MONTHS.index(month) // 3 + 1:02}-{day}T{clock}{zone}").isoformat()
    except ValueError:
        return tweet["created_at"]


def _id(tweet: Json) -> Any:
    return tweet.get("id_str") or tweet.get("id")


def _url(tweet: Json) -> str | None:
    return f"https://x.com/i/status/{_id(tweet)}" if _id(tweet) else None


def _photo(tweet: Json) -> str | None:
    tweet = tweet.get("extended_tweet") or tweet
    media = (tweet.get("extended_entities") or tweet.get("entities") or {}).get("media") or ()
    photos = (item for item in media if item.get("type", "photo") == "photo")
    return first_picture(photo.get("media_url_https") or photo.get("media_url") for photo in photos)


def _about_archive(file: File) -> Json | None:
    """The archive's other scripts have the same form, and some hold deleted tweets."""
    with TextFile(file).open() as stream:
        assigned = re.search(ASSIGNMENT, stream.read(200))
    if assigned and assigned[1] not in ("tweets", "tweet"):
        return None
    account = file.beside("account.js")
    records = JsonFile(TextFile(account), has_lines=False).records() if account else ()
    author = next((value_at(record, ("account", "username"), None) for _, record, _ in records), None)
    return {"media": f"{assigned[1] if assigned else 'tweets'}_media", "author": author}


def _saved_photo(tweet: Json) -> str | None:
    url = _photo(tweet)
    return url and f"{tweet[PARENT]['media']}/{_id(tweet)}-{url.rpartition('/')[2]}"


def _is_archived(item: Json) -> bool:
    keys = item.get("tweet", item).keys()
    return {"id_str", "full_text"} <= keys or ("tweet" in item and not keys.isdisjoint(("id_str", "full_text")))


ARCHIVE = Export(
    name="X archive",
    recognises=_is_archived,
    about_file=_about_archive,
    posts=lambda item: (item["tweet"] | {PARENT: item[PARENT]} if "tweet" in item else item,),
    columns={
        "id": _id,
        "text": _text,
        "author": lambda tweet: tweet[PARENT]["author"],
        "time": _time,
        "url": _url,
        "image": _saved_photo,
    },
    download=Download(posts=r"tweets?(-part\d+)?(?=\.js$)", folder="data", others=r"(data|assets)/.*|\w+_media/.*"),
)


def _is_version_1(record: Json) -> bool:
    tweet = first_object(record.get("statuses")) or record
    return ("id_str" in tweet and "user" in tweet) or "id_str" in record["delete"]["status"]


API_1 = Export(
    name="X API v1.1 file",
    recognises=_is_version_1,
    lists=("statuses",),
    posts=lambda tweet: (tweet,) if "id_str" in tweet or _NOTICES.isdisjoint(tweet) else (),
    columns={"id": _id, "text": _text, "author": "user.screen_name", "time": _time, "url": _url, "image": _photo},
)


def _is_version_2(record: Json) -> bool:
    data = record.get("data", record)
    tweet = data if isinstance(data, dict) else first_object(data)
    is_page = bool(record.keys() & {"__twarc", "includes", "matching_rules"}) or "result_count" in (
        record.get("meta") or ()
    )
    is_tweet = "edit_history_tweet_ids" in tweet or ("author_id" in tweet and "conversation_id" in tweet)
    is_tweet |= "meta" in record and "data" in record and type(tweet.get("id")) is str and tweet["id"].isdigit()
    is_empty_page = record.keys() <= {"meta", "__twarc"}
    return (is_page and is_empty_page) or ("id" in tweet and "text" in tweet and (is_page or is_tweet))


def _version_2_posts(item: Json) -> Iterable[Json]:
    """An item is a tweet, a reply with one tweet as its data, or a page without results."""
    if item.get("data"):
        return (item["data"] | {PARENT: item},)
    return (item,) if "id" in item or "text" in item or not item.keys() & {"meta", "errors", "__twarc"} else ()


def _version_2_author(tweet: Json) -> Any:
    user = tweet.get("author") or _included(tweet, "users", "id", tweet.get("author_id"))
    return user.get("username") or tweet.get("author_id")


def _version_2_photo(tweet: Json) -> Any:
    attached = tweet.get("attachments") or {}
    media = attached.get("media") or (
        _included(tweet, "media", "media_key", key) for key in attached.get("media_keys", ())
    )
    return next((item["url"] for item in media if item.get("url")), None)


API_2 = Export(
    name="X API v2 file",
    recognises=_is_version_2,
    lists=("data",),
    parent_keys=("includes",),
    posts=_version_2_posts,
    columns={
        "id": "id",
        "text": _text,
        "author": _version_2_author,
        "time": "created_at",
        "url": _url,
        "image": _version_2_photo,
    },
)
