"""Reading each platform's export, beside the script that people usually write for it: rows a second and peak memory.

Such a script loads the file with `json` or pandas, and collects each post's id and text in a loop. `--rows` sets the
size if it is 10,000 or more; otherwise it is 100,000. pctl then reads the exports that are one JSON value at 500,000
and at 5,000,000 rows, to show that its memory stays flat. `--skip large` leaves that out.
"""

import csv
import gzip
import html
import json
import re
import time
from collections.abc import Callable
from importlib import import_module
from itertools import batched, cycle, islice
from typing import NamedTuple

from tests.benchmarks.harness import contend, fresh, print_table

TIME, SECONDS = "2024-03-01T11:00:00.000Z", 1709290800
LARGE = ("Telegram", "4chan")  # One is indented, and the other is a single line.


class Format(NamedTuple):
    file: str
    post: Callable
    """From a number and a text."""
    write: Callable
    script: Callable
    """From the path, the ids and texts."""


def run(bench):
    rows = bench.rows if bench.rows >= 10_000 else 2000 if bench.tiny else 100_000
    table = []
    for name in bench.wanted(FORMATS):
        path = fresh(_make, name, bench.data, bench.scratch, rows)
        ours, theirs = (contend(_measure, read, name, path, rows) for read in (_pctl, _script))
        beside = (f"{rows / theirs.value[0]:,.0f}", theirs.megabytes, f"{theirs.value[0] / ours.value[0]:.1f}")
        table.append((name, *(f"{rows / seconds:,.0f}" for seconds in ours.value), ours.megabytes, *beside))
        path.unlink()
    header = ("Export", "Rows/s", "Rows per CPU second", "Peak MB", "Script, rows/s", "Script, peak MB", "Speed-up")
    print_table(f"Exports of {rows:,} rows", header, table)
    table = []
    for name in bench.wanted({f"large {name}": None for name in LARGE}):
        peaks = []
        for rows in (2000, 20_000) if bench.tiny else (500_000, 5_000_000):
            path = fresh(_make, name.removeprefix("large "), bench.data, bench.scratch, rows)
            peaks.append(contend(_measure, _pctl, name, path, rows).megabytes)
            path.unlink()
        table.append((name.removeprefix("large "), *peaks))
    print_table("Peak MB on one large JSON value", ("Export", "A tenth of the rows", "All of them"), table)


def _make(name, data, folder, rows):
    memes = json.loads((data / "semeval2021" / "training_set_task1.txt").read_bytes())
    texts = islice(cycle(meme["text"] for meme in memes), rows)
    FORMATS[name].write(path := folder / FORMATS[name].file, map(FORMATS[name].post, range(1, rows + 1), texts))
    return path


def _measure(prepare, name, path, rows):
    """Imports are not timed, on either side."""
    read = prepare(name)
    wall, cpu = time.perf_counter(), time.process_time()
    assert read(path) == rows
    return time.perf_counter() - wall, time.process_time() - cpu


def _pctl(_name):
    import pyarrow as pa

    from pctl.shared.tables.columns import Columns
    from pctl.shared.tables.dumps import read_dump

    pa.array([])  # Its first array imports NumPy, and pandas if it is there.
    return lambda path: sum(map(len, read_dump([path], Columns(), 10_000)))


def _script(name):
    if FORMATS[name].file.endswith(".csv"):
        import_module("pandas")
    return lambda path: len(FORMATS[name].script(path))


def _open(path, mode):
    if path.suffix == ".zst":
        return import_module("compression.zstd").open(path, mode, encoding="utf-8")
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding="utf-8")


def _write_lines(path, records):
    with _open(path, "wt") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def _write_document(before, after, indent=None):
    def write(path, posts):
        with _open(path, "wt") as file:
            file.write(before)
            for at, batch in enumerate(batched(posts, 1000, strict=False)):
                file.write(("," if at else "") + json.dumps(batch, indent=indent)[1:-1])
            file.write(after)

    return write


def _write_pages(page):
    return lambda path, posts: _write_lines(path, map(page, batched(posts, 100, strict=False)))


def _write_csv(encoding):
    def write(path, posts):
        with path.open("w", encoding=encoding, errors="ignore", newline="") as file:
            writer = csv.DictWriter(file, first := next(posts))
            writer.writeheader()
            writer.writerow(first)
            writer.writerows(posts)

    return write


def _lines(path):
    with _open(path, "rt") as file:
        yield from map(json.loads, file)


def _load(path):
    return json.loads(path.read_text("utf-8"))


def _frame(path, **options):
    return import_module("pandas").read_csv(path, dtype=str, keep_default_na=False, **options)


def _escaped(text):
    return html.escape(text, quote=False)


def _as_html(text):
    return html.escape(text).replace("\n", "<br>")


def _from_html(text):
    return html.unescape(re.sub("<[^>]+>", "", re.sub("<br ?/?>|</p>", "\n", text))).strip()


def _garbled(text):
    return text.encode().decode("latin-1")


def _mended(text):
    return text.encode("latin-1").decode()


def _reddit(at, text):
    flags = dict.fromkeys(("archived", "collapsed", "edited", "is_submitter", "locked", "stickied", "no_follow"), False)
    unset = dict.fromkeys(("author_flair_text", "author_flair_css_class", "distinguished", "removal_reason"))
    ids = {
        "id": f"k{at:x}",
        "link_id": "t3_abc",
        "parent_id": "t3_abc",
        "permalink": f"/r/memes/comments/abc/x/k{at:x}/",
    }
    return (
        flags | unset | ids | {"author": "user", "body": _escaped(text), "created_utc": SECONDS, "subreddit": "memes"}
    )


def _telegram(at, text):
    parts = [{"type": "bold", "text": text[:9]}, {"type": "plain", "text": text[9:]}]
    about = {
        "id": at,
        "type": "message",
        "date": TIME[:19],
        "date_unixtime": str(SECONDS),
        "from": "News",
        "from_id": "c1",
    }
    return about | {"text": text if at % 3 else [parts[0], text[9:]], "text_entities": parts}


def _telegram_text(text):
    return text if isinstance(text, str) else "".join(part if isinstance(part, str) else part["text"] for part in text)


def _tweet(at, text):
    entities = {"hashtags": [], "symbols": [], "user_mentions": [], "urls": []}
    counts = {"favorite_count": "2", "retweet_count": "0", "display_text_range": ["0", str(len(text))]}
    about = {"id": str(at), "id_str": str(at), "created_at": "Fri Mar 01 11:00:00 +0000 2024", "lang": "en"}
    return about | counts | {"entities": entities, "truncated": False, "full_text": _escaped(text)}


def _page_tweet(at, text):
    ids = {"id": str(at), "author_id": "9", "conversation_id": str(at), "edit_history_tweet_ids": [str(at)]}
    return ids | {"text": _escaped(text), "created_at": TIME, "public_metrics": {"like_count": 1, "reply_count": 0}}


def _crowdtangle(at, text):
    page = {"Page Name": "Memes", "User Name": "memes", "Facebook Id": "100", "Followers at Posting": "1200"}
    post = {"Post Created": "2024-03-01 12:00:00 CET", "Type": "Photo", "URL": f"https://example.org/100/posts/{at}"}
    counts = {f"Count {number}": "12" for number in range(28)}
    return page | post | counts | {"Message": text[:20], "Link": "", "Image Text": text[20:], "Description": ""}


def _toot(at, text):
    actor = "https://example.org/users/wren"
    content, address = f"<p>{_as_html(text)}</p>", f"{actor}/statuses/{at}"
    note = {
        "id": address,
        "type": "Note",
        "summary": None,
        "published": TIME,
        "attributedTo": actor,
        "content": content,
    }
    note |= {"contentMap": {"en": content}, "attachment": [], "tag": [], "to": [f"{actor}/followers"]}
    return {"id": f"{address}/activity", "type": "Create", "actor": actor, "published": TIME, "object": note}


def _skeet(at, text):
    record = {"$type": "app.bsky.feed.post", "createdAt": TIME, "langs": ["en"], "text": text}
    commit = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": f"3k{at}", "record": record}
    return {"did": "did:plc:" + "a" * 24, "time_us": SECONDS * 10**6, "kind": "commit", "commit": commit}


def _discord(at, text):
    author = {"id": "9", "name": "badger", "nickname": "Badger", "color": None, "isBot": False, "roles": []}
    lists = {name: [] for name in ("attachments", "embeds", "stickers", "reactions", "mentions")}
    about = {"id": str(at), "type": "Default", "timestamp": TIME, "timestampEdited": None, "isPinned": False}
    return about | {"content": text, "author": author} | lists


def _youtube(at, text):
    snippet = {"textDisplay": _as_html(text), "textOriginal": text, "authorDisplayName": "@snail", "publishedAt": TIME}
    comment = {"kind": "youtube#comment", "id": f"Ug{at}", "snippet": snippet}
    return {"kind": "youtube#commentThread", "id": f"Ug{at}", "snippet": {"videoId": "v", "topLevelComment": comment}}


def _crowdtangle_script(path):
    frame = _frame(path)
    cells = zip(frame["URL"], frame["Message"], frame["Image Text"], strict=True)
    return [(url, f"{message}\n{image_text}".strip()) for url, message, image_text in cells]


def _x_archive_script(path):
    items = json.loads(path.read_text("utf-8").partition("=")[2])
    return [(item["tweet"]["id_str"], html.unescape(item["tweet"]["full_text"])) for item in items]


def _youtube_script(path):
    comments = (item["snippet"]["topLevelComment"] for page in _lines(path) for item in page["items"])
    return [(comment["id"], comment["snippet"]["textOriginal"]) for comment in comments]


FORMATS = {
    "Reddit": Format(
        "RC.zst", _reddit, _write_lines, lambda path: [(p["id"], html.unescape(p["body"])) for p in _lines(path)]
    ),
    "Telegram": Format(
        "result.json",
        _telegram,
        _write_document('{"name": "News", "type": "public_channel", "id": 1, "messages": [', "]}", 1),
        lambda path: [(p["id"], _telegram_text(p["text"])) for p in _load(path)["messages"] if p["type"] == "message"],
    ),
    "X archive": Format(
        "tweets.js",
        lambda at, text: {"tweet": _tweet(at, text)},
        _write_document("window.YTD.tweets.part0 = [", "]", 2),
        _x_archive_script,
    ),
    "X API v1.1": Format(
        "tweets.jsonl.gz",
        lambda at, text: _tweet(at, text) | {"user": {"id_str": "9", "screen_name": "kite", "followers_count": 3}},
        _write_lines,
        lambda path: [(p["id_str"], html.unescape(p["full_text"])) for p in _lines(path)],
    ),
    "X API v2": Format(
        "pages.jsonl",
        _page_tweet,
        _write_pages(lambda tweets: {"data": tweets, "meta": {"result_count": len(tweets)}}),
        lambda path: [(p["id"], html.unescape(p["text"])) for page in _lines(path) for p in page["data"]],
    ),
    "Facebook": Format(
        "your_posts_1.json",
        lambda at, text: {"timestamp": SECONDS + at, "data": [{"post": _garbled(text)}], "title": "Pat posted."},
        _write_document("[", "]", 2),
        lambda path: [(at, _mended(p["data"][0]["post"])) for at, p in enumerate(_load(path))],
    ),
    "Instagram": Format(
        "posts_1.json",
        lambda at, text: {
            "media": [{"uri": f"media/{at}.jpg", "creation_timestamp": SECONDS, "title": _garbled(text)}]
        },
        _write_document("[", "]", 2),
        lambda path: [(at, _mended(p.get("title") or p["media"][0]["title"])) for at, p in enumerate(_load(path))],
    ),
    "CrowdTangle": Format("crowdtangle.csv", _crowdtangle, _write_csv("utf-8-sig"), _crowdtangle_script),
    "4chan": Format(
        "thread.json",
        lambda at, text: {"no": at, "name": "Anonymous", "com": _as_html(text), "time": SECONDS, "resto": 1},
        _write_document('{"posts": [', "]}"),
        lambda path: [(p["no"], _from_html(p.get("com", ""))) for p in _load(path)["posts"]],
    ),
    "Mastodon": Format(
        "outbox.json",
        _toot,
        _write_document('{"id": "outbox.json", "type": "OrderedCollection", "orderedItems": [', "]}"),
        lambda path: [(p["object"]["id"], _from_html(p["object"]["content"])) for p in _load(path)["orderedItems"]],
    ),
    "Bluesky": Format(
        "jetstream.jsonl",
        _skeet,
        _write_lines,
        lambda path: [(f"at://{p['did']}/{p['commit']['rkey']}", p["commit"]["record"]["text"]) for p in _lines(path)],
    ),
    "Discord": Format(
        "channel.json",
        _discord,
        _write_document('{"guild": {"id": "1"}, "channel": {"id": "2", "name": "memes"}, "messages": [', "]}", 2),
        lambda path: [(p["id"], p["content"]) for p in _load(path)["messages"] if p["type"] in ("Default", "Reply")],
    ),
    "YouTube": Format(
        "comments.jsonl",
        _youtube,
        _write_pages(lambda threads: {"kind": "youtube#commentThreadListResponse", "items": threads}),
        _youtube_script,
    ),
    "Excel's CSV": Format(
        "Book1.csv",
        lambda at, text: {"id": at, "text": text},
        _write_csv("cp1252"),
        lambda path: list(_frame(path, encoding="cp1252").itertuples(index=False)),
    ),
}
