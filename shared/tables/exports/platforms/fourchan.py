"""Threads from 4chan's API, and a board's catalogue, which has the first post of each."""

from pctl.shared.tables.exports.export import Export
from pctl.shared.tables.exports.fields import (
    first_object,
    first_picture,
    from_html,
    from_seconds,
    joined,
    string,
    unescaped,
)

THREAD = Export(
    name="4chan thread",
    recognises=lambda record: (
        {"no", "resto"} <= (first_object(record.get("posts") or record.get("threads")) or record).keys()
    ),
    lists=("posts", "threads"),
    columns={
        "id": "no",  # A post's own `id` is its poster's.
        "text": lambda post: joined(from_html(post.get("sub")), from_html(post.get("com"))),
        "author": lambda post: unescaped(
            " ".join(string(post[key]) for key in ("name", "trip", "id") if post.get(key))
        ),
        "time": lambda post: from_seconds(post.get("time")),
        "channel": lambda post: post.get("resto") or post.get("no"),
        "image": lambda post: first_picture([f"{post.get('tim')}{post.get('ext')}"]),
    },
)
