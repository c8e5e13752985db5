"""Whole downloads, in which most files are not posts."""

import json

import pytest

from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.sources import open_sources
from tests.shared.tables.exports.test_platforms import chat, message
from tests.shared.tables.saved import lines, rows_of, save, tarred, texts, zipped


def script(name, *items):
    return f"window.YTD.{name}.part0 = {json.dumps(items, indent=2)}"


def tweet(id_, text, **more):
    return {"tweet": {"id_str": id_, "full_text": text} | more}


def facebook(text, **more):
    return [{"timestamp": 1, "data": [{"update_timestamp": 1}, {"post": text.encode().decode("latin-1")}]} | more]


POSTS = "your_facebook_activity/posts"
NOTE = {"id": "1", "content": "<p>one</p>", "attachment": [{"url": "/media_attachments/a.png"}]}
DOWNLOADS = {
    "X": {
        "Your archive.html": "<html>",
        "assets/js/main.js": "!function(){}",
        "assets/fonts/NOTICE.txt": "Fonts",
        "data/account.js": script("account", {"account": {"username": "ann"}}),
        "data/deleted-tweets.js": script("deleted_tweets", tweet("9", "deleted")),
        "data/like.js": script("like", {"like": {"fullText": "liked"}}),
        "data/manifest.js": 'window.__THAR_CONFIG = {"a": 1}',
        "data/tweet-headers.js": script("tweet_headers", {"tweet": {"tweet_id": "1"}}),
        "data/tweets-part10.js": script("tweets", tweet("3", "thrée")),
        "data/tweets-part2.js": script("tweets", tweet("2", "two")["tweet"]),
        "data/tweets.js": script(
            "tweets", tweet("1", "one", entities={"media": [{"media_url": "http://a.org/a.png"}]})
        ),
        "data/tweets_media/1-a.png": "picture",
    },
    "Facebook": {
        "ads_information/no-data.txt": "You have no data in this section",
        "logged_information/searches.json": [{"timestamp": 1, "data": [{"text": "searched"}]}],
        "preferences/empty.json": [],
        "your_facebook_activity/comments/comments.json": {"comments_v2": [{"data": [{"comment": {"comment": "c"}}]}]},
        "your_facebook_activity/comments/likes_1.json": [{"timestamp": 1, "data": [{"reaction": {}}]}],
        "your_facebook_activity/messages/inbox/bo/message_1.json": {
            "messages": [{"sender_name": "Bo", "timestamp_ms": 1, "content": "private"}]
        },
        f"{POSTS}/album/0.json": {"name": "Album", "photos": [{"uri": "a.png", "creation_timestamp": 1}]},
        f"{POSTS}/media/a.png": "picture",
        f"{POSTS}/your_posts_1.json": facebook(
            "one", attachments=[{"data": [{"media": {"uri": f"{POSTS}/media/a.png"}}]}]
        ),
        f"{POSTS}/your_posts_10.json": facebook("thrée"),
        f"{POSTS}/your_posts_2.json": facebook("two"),
    },
    "Instagram": {
        "media/posts/a.png": "picture",
        "your_instagram_activity/comments/post_comments_1.json": [{"string_map_data": {"Comment": {"value": "c"}}}],
        "your_instagram_activity/media/posts_1.json": [
            {"media": [{"uri": "media/posts/a.png", "creation_timestamp": 1, "title": "one"}]},
            {"title": "two", "media": [{"uri": "b.png", "creation_timestamp": 1, "title": ""}] * 2},
        ],
        "your_instagram_activity/media/posts_2.json": {
            "media": [{"uri": "c", "creation_timestamp": 1, "title": "thrée"}]
        },
    },
    "Telegram": {
        "files/attached.csv": "text\nnot a post\n",
        "files/forwarded.json": chat("Other", 2, message(1, "not a post")),
        "chats/chat_1/messages.html": "<html>",
        "files/notes.txt": "not a post",
        "photos/a.png": "picture",
        "result.json": chat("Tea", 1, message(1, "one", photo="photos/a.png"), message(2, "two"), message(3, "thrée")),
    },
    "Mastodon": {
        "actor.json": {"type": "Person", "summary": "<p>About me</p>"},
        "likes.json": {"id": "likes.json", "type": "OrderedCollection", "orderedItems": ["https://example.org/1"]},
        "media_attachments/a.png": "picture",
        "outbox.json": {
            "orderedItems": [{"type": "Create", "object": NOTE | {"content": text}} for text in ("one", "two", "thrée")]
        },
    },
}


@pytest.mark.parametrize("packing", ["folder", "zip", "tgz", "zip in a folder"])
@pytest.mark.parametrize("platform", DOWNLOADS)
def test_a_download_gives_its_posts_in_order_and_their_pictures(tmp_path, platform, packing):
    files = DOWNLOADS[platform]
    packed = {
        "folder": {f"dump/{name}": content for name, content in files.items()},
        "zip": {"dump": zipped(files)},
        "tgz": {"dump": tarred({f"./top/{name}": content for name, content in files.items()})},
        "zip in a folder": {"dump/a/b.zip": zipped(files)},
    }
    dump = save(tmp_path, packed[packing]) / "dump"
    rows = rows_of([dump], keep=("image",))
    assert texts(rows) == ["one", "two", "thrée"]
    picture = open_sources(dump, Columns())[0].picture(rows[0][3])
    assert picture.name == rows[0][3]
    with picture.open() as stream:
        assert stream.read() == b"picture"


@pytest.mark.parametrize(("platform", "inner"), [("X", "data"), ("X", "data/tweets.js"), ("Facebook", POSTS)])
def test_a_part_of_a_download_finds_its_pictures_too(tmp_path, platform, inner):
    dump = save(tmp_path, DOWNLOADS[platform]) / inner
    _, text, _, image = rows_of([dump], keep=("image",))[0]
    assert text == "one"
    assert str(open_sources(dump, Columns())[0].picture(image)).endswith("a.png")


def test_an_x_archive_has_its_author_in_another_file(tmp_path):
    assert {row[3] for row in rows_of([save(tmp_path, DOWNLOADS["X"])], keep=("author",))} == {"ann"}


def test_the_users_own_tables_beside_an_export_are_read(tmp_path):
    files = {"a.json": [{"text": "own"}], "b/result.json": chat("No posts", 1), "your_posts_1.json": facebook("post")}
    files["z.2024-03"] = lines({"subreddit": "tea", "created_utc": 1, "body": "comment"})
    assert texts(rows_of([save(tmp_path, files)])) == ["own", "post", "comment"]


@pytest.mark.parametrize(
    ("platform", "name"), [("X", "data/tweets-part2.js"), ("Facebook", f"{POSTS}/your_posts_2.json")]
)
def test_a_broken_file_of_posts_is_not_passed_over(tmp_path, platform, name):
    save(tmp_path, DOWNLOADS[platform])
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:50])
    with pytest.raises(InputError, match=f"{name}.*(cut off|may be missing)"):
        rows_of([tmp_path])


@pytest.mark.parametrize("name", ["messages.html", f"{POSTS}/your_posts_1.html"])
def test_a_download_in_html_is_refused_with_its_cure(tmp_path, name):
    with pytest.raises(InputError, match=f"{name} is HTML.*JSON"):
        rows_of([save(tmp_path, {name: "<html>", "ads/no-data.txt": "No data", "js/script.js": ""})])
