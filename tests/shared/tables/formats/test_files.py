import bz2
import gzip
import lzma
import tarfile
from compression import zstd

import pyarrow as pa
import pytest

from pctl.shared.errors import InputError
from pctl.shared.tables import limits
from pctl.shared.tables.containers.files import files_in
from tests.shared.tables.saved import lines, rows_of, save, tarred, texts, zipped
from tests.shared.tables.test_dumps import parquet, workbook

LINES = lines(*({"text": f"row {at}"} for at in range(50))).encode()
FILES = {
    "./z/last.csv": "text\nfour\n",
    "a/1.jsonl.gz": gzip.compress(b'{"text": "one"}'),
    "a/2.parquet": parquet(pa.table({"text": ["two"]})),
    "b.zip": zipped({"book.xlsx": workbook(A=[["text"], ["three"]])}),
    "README.txt": "Not a row",
    "__MACOSX/z/._last.csv": b"\0\5",
    "z/._last.csv": b"\0\5",
    "z/cat.png": b"\x89PNG",
}


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_streams_that_follow_one_another_are_one_file(read, module):
    packed = module.compress(LINES[:25]) + module.compress(LINES[25:])
    assert texts(read("posts", packed)) == [f"row {at}" for at in range(50)]
    with pytest.raises(InputError, match="posts cannot be read"):
        read("posts", packed[:-12])


def test_zstd_may_have_a_window_of_two_gibibytes(read):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    assert len(read("RC.zst", compressor.compress(LINES) + compressor.flush())) == 50


@pytest.mark.parametrize("kind", ["zip", "", "gz", "bz2", "xz", "zst"])
def test_an_archive_reads_as_its_folder_does(read, tmp_path, kind):
    rows = read("packed", zipped(FILES) if kind == "zip" else tarred(FILES, kind))
    assert rows == rows_of([save(tmp_path / "folder", FILES)])
    assert rows == [(str(at), text, "ok") for at, text in enumerate(["one", "two", "three", "four"], 1)]


def test_files_are_streamed_by_name_from_more_archives_than_stay_open(tmp_path):
    save(tmp_path, {f"{at}.tgz": tarred({"in.zip": zipped({"a/b.png": str(at), "c.png": "c"})}) for at in range(6)})
    files = files_in(tmp_path)
    assert [file.name for file in files[:2]] == ["0.tgz/in.zip/a/b.png", "0.tgz/in.zip/c.png"]
    with files[0].open() as first:
        for file in files[::2]:
            with file.beside("../c.png").open() as stream:
                assert stream.read() == b"c"
        assert first.read() == b"0"
    assert files[0].beside("../../../1.tgz") is None


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_nothing_is_written_under_a_name_from_an_archive(read, tmp_path, pack):
    assert texts(read("in/a", pack({"../up.txt": "one", f"{tmp_path}/root.txt": "two"}))) == ["two", "one"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "in"]


def test_a_link_in_a_tar_is_not_followed(tmp_path):
    (save(tmp_path, {"private.txt": "private", "own.txt": "own"}) / "link.txt").symlink_to(tmp_path / "private.txt")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("link.txt", "own.txt"):
            archive.add(tmp_path / name, name)
    assert texts(rows_of([tmp_path / "a.tar"])) == ["own"]


def nested(levels):
    return zipped({"a.zip": nested(levels - 1)} if levels > 1 else {"a.txt": "deep"})


def with_password(packed):
    at = packed.index(b"PK\1\2") + 8
    return packed[:at] + b"\1" + packed[at + 1 :]


TWO_TABLES = tarred({"a.txt": "one", "b.txt": "two"}, "")
REFUSED = {
    "deep.zip": (nested(4), "3 levels"),
    "deep.gz": (gzip.compress(gzip.compress(gzip.compress(gzip.compress(LINES)))), "3 levels"),
    "large.zip": (zipped({"a.txt": b"a\n" * 2**20}), "passes the limit of"),
    "large.xz": (lzma.compress(b'{"text": "a"}\n' * 2**17, preset=0), "passes the limit of"),
    "large.tar.zst": (tarred({"a.png": bytes(2**21)}, "zst"), "passes the limit of"),
    "cut.zip": (zipped(FILES)[:-30], "cannot be read"),
    "cut.tar": (TWO_TABLES[: TWO_TABLES.index(b"b.txt") + 100], "cut off"),
    "cut.tgz": (tarred(FILES)[:-30], "cannot be read"),
    "changed.zip": (zipped({"a.txt": "one"}).replace(b"\xcb\xcfK", b"\xcb\xcfJ"), "a.txt cannot be read"),
    "locked.zip": (with_password(zipped({"a.txt": "one"})), "needs a password"),
    "videos.zip": (zipped({"a.mp4": "x"}), "holds no JSON"),
    "inner.zip": (zipped({"x/a.json": '[{"text": "a"},\n{"te'}), "/x/a.json, line 2"),
    "a.7z": (b"7z\xbc\xaf\x27\x1c\0\4", "7z or RAR"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_container_and_the_cause(read, name, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10**6)
    monkeypatch.setattr(limits, "UNPACKED_RATIO", 100)
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(name, content)


def test_archives_up_to_the_limit_of_nesting_are_read(read):
    assert texts(read("a.zip", nested(3))) == ["deep"]


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress, gzip.compress])
def test_no_stream_is_lost_after_padding_or_damage(read, compress):
    first, second = compress(b"id,text\n1,a\n"), compress(b"2,b\n")
    assert texts(read("a.csv", first + bytes(4) + second + bytes(100_000))) == ["a", "b"]
    for damaged in (b"?" + second[1:], second[:-3]):
        with pytest.raises(InputError, match="cannot be read"):
            read("a.csv", first + damaged)


def test_the_notes_that_come_with_a_dataset_are_not_rows(read):
    notes = ("COPYING", "LICENSE-MIT", "CHANGELOG.txt", "Read me.txt", "README.en.txt", "README_FIRST.txt", "NOTICE")
    notes += ("Icon\r", "SHA256SUMS", "PaxHeader/authors.csv", "_temporary/0/a.txt", "_delta_log/0.json")
    tables = {"_2024/authors.csv": "text\na\n", "license_plates.txt": "b\n", "notice.jsonl": '{"text": "c"}'}
    assert texts(read("a.zip", zipped(dict.fromkeys(notes, "About the data") | tables))) == ["a", "b", "c"]
