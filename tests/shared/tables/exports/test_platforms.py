import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.errors import InputError
from pctl.shared.plain_text import clean_text
from pctl.shared.tables.formats import json_stream
from tests.benchmarks.exports import FORMATS
from tests.shared.tables.saved import lines, rows_of, texts
from tests.shared.tables.test_dumps import delimited

NOON, SECONDS = "2024-03-01T12:00:00+00:00", 1709294400
CREATED = "Fri Mar 01 12:00:00 +0000 2024"


def message(id_, text, **more):
    return {"id": id_, "type": "message", "date": "2024-03-01T13:00:00", "from": "Ann", "text": text} | more


def chat(name, id_, *messages):
    return {"name": name, "type": "private_group", "id": id_, "messages": list(messages)}


def test_reddit(read):
    about = {"subreddit": "tea", "created_utc": str(SECONDS), "author": "ann"}
    content = lines(
        about | {"id": "a", "title": "Tea &amp; cake", "selftext": "[removed]", "url": "https://example.org/a.jpg"},
        about | {"id": "b", "body": "[deleted]", "permalink": "/r/tea/b"},
        about | {"id": "c", "body": "&gt; 1 &amp;lt; 2, x?a&copy=1&amp;#x200B;", "score": 1.50, "m": {"n": [7]}},
    )
    assert read("RS", content + '{"id": "d", "bo', keep=("time", "channel", "url", "image")) == [
        ("a", "Tea & cake", "ok", NOON, "tea", "https://example.org/a.jpg", "https://example.org/a.jpg"),
        ("b", "", "empty", NOON, "tea", "https://www.reddit.com/r/tea/b", None),
        ("c", "> 1 &lt; 2, x?a&copy=1", "ok", NOON, "tea", None, None),
        ("d", "", "damaged", None, None, None, None),
    ]
    assert read("RS", content, text="title", keep=("Score", "m.n.0"))[::2] == [
        ("a", "Tea &amp; cake", "ok", None, None),
        ("c", "", "empty", "1.5", "7"),
    ]
    assert texts(read("own.jsonl", lines(about | {"body": "raw", "text": "cleaned"}))) == ["cleaned"]


@pytest.mark.parametrize("layout", [{}, {"indent": 1}, {"indent": 1, "sort_keys": True}])
def test_a_whole_telegram_account(read, layout):
    account = {
        "about": "Your data",
        "contacts": {"list": [{"first_name": "Bo", "text": "not a post"}]},
        "chats": {
            "list": [
                chat("Empty", 5),
                chat("Tea", 6, message(1, "", type="service"), message(2, ["a ", {"type": "bold", "text": "b"}])),
                {"type": "saved_messages", "id": 7, "messages": [message(2, "c", date_unixtime=str(SECONDS))]},
            ]
        },
        "left_chats": {"list": [chat("Old", 8, message(2, "", photo="(File not included. Change the settings.)"))]},
    }
    assert read("result.json", json.dumps(account, **layout), keep=("channel", "chat_id", "time", "image")) == [
        ("2", "a b", "ok", "Tea", "6", "2024-03-01T13:00:00", None),
        ("2", "c", "ok", "7", "7", NOON, None),
        ("2", "", "empty", "Old", "8", "2024-03-01T13:00:00", None),
    ]


def test_telegram_escapes_and_rich_messages(read):
    rich = {"blocks": [{"type": "heading", "text": "Up"}, {"type": "list", "items": [{"text": ["d", "own"]}]}]}
    content = json.dumps(chat("Tea", 1, message(1, "aXb \\x41"), message(2, "", rich_message=rich)))
    assert texts(read("result.json", content.replace("X", r"\x07"))) == ["a\ab \\x41", "Up\ndown"]


def test_an_export_that_is_cut_off_or_has_no_posts_is_refused(read):
    content = json.dumps(chat("Tea", 1, *(message(at, "hi") for at in range(2000))), indent=1)
    for cut in (-1, -4, -30):
        with pytest.raises(InputError, match=r"rows may be missing|line .*cut off"):
            read("result.json", content[:cut], shard_rows=5000)
    with pytest.raises(InputError, match="has no posts"):
        read("result.json", chat("Tea", 1, message(1, "", type="service")))


def test_x_api_1(read):
    about = {"user": {"screen_name": "ann"}, "created_at": CREATED}
    long = about | {"id_str": "1", "text": "cut…", "extended_tweet": {"full_text": "whole &amp; long"}}
    retweet = about | {"id_str": "2", "text": "RT @bo: cut…", "retweeted_status": long}
    content = lines({"delete": {"status": {"id_str": "0"}}}, long, {"limit": {"track": 3}}, retweet)
    assert read("stream.json", content, keep=("author", "time")) == [
        ("1", "whole & long", "ok", "ann", NOON),
        ("2", "RT @bo: whole & long", "ok", "ann", NOON),
    ]


def test_x_api_2(read):
    long = {"id": "1", "text": "cut…", "note_tweet": {"text": "whole"}, "attachments": {"media_keys": ["m"]}}
    retweet = {"id": "2", "text": "RT @bo: c…", "referenced_tweets": [{"type": "retweeted", "id": "9"}]}
    page = {
        "data": [long | {"author_id": "7"}, retweet | {"author_id": "8"}],
        "includes": {
            "users": [{"id": "7", "username": "ann"}],
            "tweets": [{"id": "9", "text": "context"}],
            "media": [{"media_key": "m", "url": "https://example.org/m.jpg"}],
        },
    }
    empty = {"meta": {"result_count": 0}}
    expected = [("1", "whole", "ok", "ann", "https://example.org/m.jpg"), ("2", "RT @bo: context", "ok", "8", None)]
    streamed = lines(*(page | {"data": tweet} for tweet in page["data"]))
    for content in (lines(empty, page, empty), page, [empty, page], lines(page), streamed):
        assert read("pages.json", content, keep=("author", "image")) == expected
    flat = long | {"author": {"username": "ann"}, "__twarc": {}}
    assert read("flat.jsonl", lines(flat, flat), keep=("author",)) == [("1", "whole", "ok", "ann")] * 2


def test_a_page_keeps_its_includes_wherever_a_block_ends(read, monkeypatch):
    monkeypatch.setattr(json_stream, "_BLOCK", 50)
    monkeypatch.setattr(json_stream, "_LOOKAHEAD", 32)
    users = [{"id": str(at), "username": f"user{at}"} for at in range(50)]
    page = {"data": [{"id": "1", "text": "hi", "author_id": "49"}], "includes": {"users": users}}
    assert read("a.json", page, keep=("author",)) == [("1", "hi", "ok", "user49")]


def test_crowdtangle(read):
    header = [
        "Account",
        "User Name",
        "Followers at Posting",
        "Post Created",
        "URL",
        "Photo",
        "Description",
        "Image Text",
    ]
    post = ["Tea", "tea", "9", "2024-03-01 07:00:00 EST", "u", "https://example.org/p", "So true", "TEA"]
    content = "\ufeff" + delimited([header, post])
    assert read("a.csv", content, keep=("time", "image", "Followers at Posting", "URL")) == [
        ("u", "So true\nTEA", "ok", "2024-03-01T07:00:00-05:00", "https://example.org/p", "9", "u")
    ]
    assert texts(read("a.csv", content.upper())) == ["SO TRUE\nTEA"]
    assert read("a.csv", content, text="Image Text", id="User Name") == [("tea", "TEA", "ok")]


def test_facebook_texts_are_mended_even_in_part(read):
    garbled = "café 🙂".encode().decode("latin-1")
    posts = [{"timestamp": 1, "data": [{"post": text}]} for text in (garbled, garbled[:-1], f"€ {garbled}", "café")]
    assert texts(read("a.json", posts)) == ["café 🙂", "café \ufffd", "€ café 🙂", "café"]


def test_4chan_and_4cat(read):
    body = '<a href="#p1" class="quotelink">&gt;&gt;1</a><br>long<wbr>word &lt;b&gt;'
    thread = {"posts": [{"no": 2, "resto": 1, "id": "Zx", "sub": "A &amp; B", "com": body, "tim": 5, "ext": ".png"}]}
    assert read("1.json", thread, keep=("image",)) == [("2", "A & B\n>>1\nlongword <b>", "ok", "5.png")]
    header = ["id", "thread_id", "author", "timestamp", "subject", "body"]
    content = delimited([header, ["1", "1", "", "", "Sub", body], ["2", "1", "", "", "", "use <T> here"]])
    assert texts(read("a.csv", content)) == ["Sub\n>>1\nlongword <b>", "use <T> here"]


def test_mastodon(read):
    content = '<p>See <a href="x"><span class="invisible">https://</span><span>a.org</span></a></p><p>b<br />c</p>'
    note = {"id": "n", "summary": "1 < 2", "content": content, "attachment": [{"url": "/s3/media_attachments/a.png"}]}
    items = [{"type": "Announce", "object": "https://example.org/1"}, {"type": "Create", "object": note}, 7]
    rows = read("outbox.json", {"orderedItems": [*items, items[1]], "type": "OrderedCollection"}, keep=("image",))
    post = ("n", "1 < 2\nSee https://a.org\nb\nc", "ok", "media_attachments/a.png")
    assert rows == [post, ("2", "", "damaged", None), post]
    status = {"id": "1", "content": "<p>a &amp; b</p>", "account": {"acct": "ann"}}
    assert read("statuses.json", [status | {"reblog": status}, status]) == [("1", "a & b", "ok")]


def test_bluesky_may_start_with_many_events_that_are_not_posts(read):
    event = {"did": "d", "time_us": 1, "kind": "commit"}
    commit = {"collection": "app.bsky.feed.post", "rkey": "k"}
    others = [event | {"kind": "identity"}, event | {"commit": commit | {"operation": "delete"}}] * 600
    content = lines(*others, event | {"commit": commit | {"record": {"text": "a &amp; b"}}})
    for column in (None, "commit.record.text"):
        assert read("a.jsonl", content, text=column) == [("at://d/app.bsky.feed.post/k", "a &amp; b", "ok")]


def test_discord(read):
    types = ["GuildMemberJoin", "Default", "ChannelPinnedMessage", "Reply"]
    messages = [{"id": kind, "type": kind, "isPinned": False, "content": "hi"} for kind in types]
    export = {"messages": messages, "guild": {"id": "1"}, "channel": {"id": "2", "name": "tea"}}
    assert read("a.json", export, keep=("channel",)) == [("Default", "hi", "ok", "tea"), ("Reply", "hi", "ok", "tea")]
    content = f'AuthorID,Author,Date,Content,Attachments,Reactions\n9,ann,{NOON},hi,"a.mp4,b.png",\n'
    assert read("a.csv", content, keep=("author", "image")) == [("1", "hi", "ok", "ann", "b.png")]


def test_youtube_replies_follow_their_comment(read):
    first, reply = ({"id": id_, "snippet": {"textDisplay": f"{id_}&#39;s<br><b>x</b>"}} for id_ in "ab")
    thread = {"kind": "youtube#commentThread", "snippet": {"topLevelComment": first}, "replies": {"comments": [reply]}}
    page = {"items": [thread], "kind": "youtube#commentThreadListResponse"}
    for content in ([page, page], lines(page, page), lines(thread, thread), json.dumps(page, indent=1) * 2):
        assert read("a.json", content) == [("a", "a's\nx", "ok"), ("b", "b's\nx", "ok")] * 2


@pytest.mark.parametrize("name", [name for name in FORMATS if not FORMATS[name].file.endswith(".csv")])
@settings(max_examples=15)
@given(st.lists(st.text("ab <>&;#\"'\n\\x[]{}é🙂"), min_size=1, max_size=5), st.integers(1, 300))
def test_any_texts_come_back_from_any_export_wherever_a_block_ends(tmp_path_factory, name, written, block):
    path = tmp_path_factory.mktemp("export") / FORMATS[name].file
    FORMATS[name].write(path, map(FORMATS[name].post, range(1, 9), written, strict=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_BLOCK", block)
        patch.setattr(json_stream, "_LOOKAHEAD", 32)
        assert texts(rows_of([path])) == list(map(clean_text, written))


def test_the_samples_of_each_format(real_data):
    folder = real_data / "exports"
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        assert [{"id": row[0], "text": row[1]} for row in rows_of([folder / name])] == expected, name


def test_records_of_unknown_types_are_counted_if_they_have_text(read, caplog):
    def event(collection, **record):
        commit = {"collection": collection, "rkey": "k", "record": record}
        return {"did": "d", "time_us": 1, "kind": "commit", "commit": commit}

    note = {"id": "n", "content": "hi"}
    activities = [{"type": kind, "object": note} for kind in ("Create", "Announce", "Update")]
    messages = [{"type": kind, "content": "hi"} for kind in ("Default", "Call", "99")]
    events = [event("app.bsky.feed.post", text="hi"), event("app.bsky.feed.like"), event("org.example", text="hi")]
    exports = {
        "'Update' in row 3": {"orderedItems": [*activities, {"type": "Like", "object": "https://example.org"}]},
        "'99' in row 3": {"guild": {}, "channel": {}, "messages": [*messages, {"type": "98", "content": ""}]},
        "'org.example' in line 3": lines(*events),
    }
    for example, content in exports.items():
        caplog.clear()
        assert texts(read("a.json", content)) == ["hi"]
        [warning] = caplog.messages
        assert warning.endswith(f"(1), such as {example}.")


@pytest.mark.parametrize(
    "content",
    [
        {"data": [{"id": "1", "subreddit": "tea", "created_utc": SECONDS, "body": "a &amp; b"}]},
        [{"page": 1, "threads": [{"no": 1, "resto": 0, "com": "a &amp; b"}]}],
        lines({"data": {"id": "1", "text": "a &amp; b"}, "matching_rules": []}),
        lines(*[{"delete": {"status": {"id_str": "0"}}}] * 1100, {"id_str": "1", "user": {}, "text": "a &amp; b"}),
    ],
    ids=["Reddit search", "4chan catalogue", "X filtered stream", "X deletions first"],
)
def test_other_wrappings_of_the_same_posts(read, content):
    assert read("a.json", content) == [("1", "a & b", "ok")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tweets.js", 'window.YTD.tweets.part0 = [{"tweet": {"id": "1", "full_text": "a &amp; b"}}]'),
        ("tweets.js", 'window.YTD.tweets.part0 = [{"tweet": {"id_str": "1", "text": "a &amp; b"}}]'),
        ("pages.jsonl", lines({"data": [{"id": "1", "text": "a &amp; b"}], "meta": {}})),
        ("result.json", chat("Tea", 5, {"id": 1, "type": "message", "text": ["a ", {"text": "& b"}]})),
        ("posts_1.json", [{"media": [{"uri": "a.jpg", "title": "a & b"}], "creation_timestamp": 1}]),
        ("pages.csv", "User Name,Facebook Id,URL,Image Text\nann,9,1,a & b\n"),
        (
            "outbox.json",
            {
                "type": "OrderedCollection",
                "orderedItems": [{"type": "Announce"}, {"object": {"id": "1", "content": "a &amp; b"}}],
            },
        ),
    ],
)
def test_an_export_is_recognised_without_some_of_its_usual_fields(read, name, content):
    assert read(name, content) == [("1", "a & b", "ok")]
