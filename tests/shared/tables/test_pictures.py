import json
import os
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pctl.cli.main import main
from pctl.shared.errors import InputError
from pctl.shared.records.schemas import UNREADABLE
from pctl.shared.spec import digest
from pctl.shared.tables import limits
from pctl.shared.tables.columns import PICTURE_COLUMN, Columns
from pctl.shared.tables.dumps import read_dump, read_shards
from pctl.shared.tables.label_file import chosen_labels
from pctl.shared.tables.labelled import read_training
from pctl.shared.tables.pictures import has_pictures, with_pictures
from pctl.shared.tables.sources import open_sources
from tests.pictures import encoded, meme

A, B, SECRET = (b"\x89PNG" + name for name in (b"a", b"b", b"secret"))


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def read(path, **options):
    """Each row's id, caption and picture."""
    columns = Columns(**options)
    sources = open_sources(path, columns, or_pictures=True)
    assert has_pictures(sources, columns)
    sources = [with_pictures(source, columns, lambda content: content[4:].decode()) for source in sources]
    [table] = read_shards(sources, replace(columns, keep=(PICTURE_COLUMN,)), 100)
    return [(row["id"], row["text"], row[PICTURE_COLUMN]) for row in table.to_pylist()]


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
def test_pictures_are_rows_whatever_their_suffixes(tmp_path, archive):
    files = {"x/1.JPG": A, "2.txt": B, "3": A, "4.png": b"", "5.mp4": b"film", "__MACOSX/._1.png": A, "README": "Hi"}
    dump = lay_out(tmp_path / "memes", files)
    dump = tmp_path / shutil.make_archive(dump, archive, dump) if archive else dump
    assert read(dump) == [("2.txt", "", "b"), ("3", "", "a"), ("4.png", "", UNREADABLE), ("x/1.JPG", "", "a")]


def test_a_pipe_a_dead_link_and_a_huge_file_keep_their_places(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PICTURE_BYTES", 8)
    os.mkfifo(lay_out(tmp_path, {"1.png": A, "4.png": SECRET}) / "2.png")
    (tmp_path / "3.png").symlink_to("gone")
    assert [picture for _, _, picture in read(tmp_path)] == ["a", UNREADABLE, UNREADABLE, UNREADABLE]


def test_a_table_s_paths_stay_within_its_folder(tmp_path):
    dump = lay_out(tmp_path, {"secret.png": SECRET, "dump/in/a.png": A, "dump/.env": "KEY=1"}) / "dump"
    (dump / "file.png").symlink_to(tmp_path / "secret.png")
    (dump / "folder").symlink_to(tmp_path)
    (dump / "near.png").symlink_to("in/a.png")
    inside = ["in/a.png", "./in/../in/a.png", "in\\a.png", " in/a.png ", "near.png", str(dump / "in/a.png")]
    outside = ["../secret.png", "..\\secret.png", str(tmp_path / "secret.png"), "file.png", "folder/secret.png"]
    outside += [
        (tmp_path / "secret.png").as_uri(),
        "https://example.invalid/a.png",
        ".env",
        "in",
        "..",
        "a\0",
        "x" * 5000,
    ]
    lay_out(dump, {"t.jsonl": "".join(json.dumps({"file": cell}) + "\n" for cell in [*inside, *outside, ""])})
    expected = ["a"] * len(inside) + [UNREADABLE] * len(outside) + [None]
    assert [picture for _, _, picture in read(dump / "t.jsonl", image="file", pictures=True)] == expected


def test_a_table_in_an_archive_finds_pictures_in_it_alone(tmp_path):
    lay_out(
        tmp_path, {"secret.png": SECRET, "d/a.png": A, "d/t/posts.csv": "Image,text\n../a.png,hi\n../../secret.png,\n"}
    )
    archive = tmp_path / shutil.make_archive(tmp_path / "d", "zip", tmp_path / "d")
    assert read(archive, pictures=True) == [("1", "hi", "a"), ("2", "", UNREADABLE)]


def test_pictures_may_lie_in_a_parquet_file(tmp_path):
    cells = [{"bytes": A, "path": "a.png"}, {"bytes": None, "path": "b.png"}, None]
    pq.write_table(pa.table({"image": cells}), lay_out(tmp_path, {"b.png": B}) / "t.parquet")
    assert [picture for _, _, picture in read(tmp_path / "t.parquet", pictures=True)] == ["a", "b", None]


def test_an_export_s_pictures_are_read_on_request(tmp_path):
    message = {"id": 7, "type": "message", "date": "2026-01-01T00:00:00", "text": "Look", "photo": "photos/1.jpg"}
    chat = {"name": "News", "type": "public_channel", "id": 1, "messages": [message]}
    lay_out(tmp_path, {"result.json": json.dumps(chat), "photos/1.jpg": A, "photos/1_thumb.jpg": B})
    assert [row[1:] for row in read(tmp_path, pictures=True)] == [("Look", "a")]
    assert not has_pictures(open_sources(tmp_path, Columns(), or_pictures=True), Columns())


def test_a_table_that_names_no_picture_gives_way_only_on_request(tmp_path, caplog):
    lay_out(tmp_path, {"a.png": A, "notes.txt": "BMW adverts from last year"})
    assert [source.format for source in open_sources(tmp_path, Columns(), or_pictures=True)] == ["plain text"]
    assert "add --pictures" in caplog.text
    assert read(tmp_path, pictures=True) == [("a.png", "", "a")]
    with pytest.raises(InputError, match="no column of pictures"):
        read(tmp_path / "notes.txt", pictures=True)


def test_a_command_that_reads_no_pictures_says_which_does(tmp_path):
    with pytest.raises(InputError, match="pctl submit ocr"):
        list(read_dump([lay_out(tmp_path, {"a.png": A})], Columns(), 10))


def test_a_labelled_row_needs_its_text_or_its_picture(tmp_path):
    columns = Columns(pictures=True, read_texts={digest(A): "Read", digest(B): None})
    lay_out(tmp_path, {"a.png": A, "b.png": B, "good.csv": "image,text,labels\na.png,,Doubt\nb.png,Typed,Smears\n"})
    assert read_training(tmp_path / "good.csv", chosen_labels(None), columns)["text"].to_pylist() == ["Read", "Typed"]
    for name in ("b.png", "gone.png"):
        lay_out(tmp_path, {"bad.csv": f"image,labels\na.png,Doubt\n{name},Smears\n"})
        with pytest.raises(InputError, match=r"line 3 is damaged, as .* picture is missing or broken"):
            read_training(tmp_path / "bad.csv", chosen_labels(None), columns)


def test_inspect_reads_only_the_first_pictures(tmp_path):
    lay_out(tmp_path, {"1.png": encoded(meme("VOTE TODAY")), "2.png": A, "3.png": B})
    shown = json.loads(CliRunner().invoke(main, ["inspect", str(tmp_path), "--rows", "2", "--json"]).stdout)
    assert [(file["format"], file["text_column"], file["image_column"]) for file in shown["files"]] == [
        ("pictures", None, "image")
    ]
    assert [(row["id"], row["text"], row["status"]) for row in shown["rows"]] == [
        ("1.png", "VOTE TODAY", "ok"),
        ("2.png", "", "damaged"),
    ]
