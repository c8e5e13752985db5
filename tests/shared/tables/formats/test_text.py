# ruff: noqa: RUF001
import pytest

from pctl.shared.errors import InputError
from tests.shared.tables.saved import texts, zipped

WESTERN = ["They’ll say that the “new” café is better…", "It costs £3, or €4", "Er ist „groß“ und müde"]


def table(cells, separator=";"):
    return f"id{separator}text\r\n" + "".join(f"{at}{separator}{cell}\r\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_windows_1252_reads_as_utf_8_does_however_late_it_shows(read, plain_rows):
    content = table(["nothing special here"] * plain_rows + WESTERN)
    rows = read("a.csv", content.encode("cp1252"), shard_rows=10_000)
    assert rows == read("b.csv", content, shard_rows=10_000)
    assert texts(rows)[-3:] == WESTERN


def test_windows_1252_is_read_in_plain_text_and_in_an_archive(read):
    assert texts(read("a.zip", zipped({"a.txt": "\n".join(WESTERN).encode("cp1252")}))) == WESTERN


@pytest.mark.parametrize("place", [0, 1, 400])
def test_a_stray_byte_damages_only_its_row(read, place, caplog):
    cells = ["café"] * 400
    cells.insert(place, "it\udc92s")
    rows = read("a.csv", table(cells).encode(errors="surrogateescape"), shard_rows=1000)
    assert rows.pop(place)[1:] == ("", "damaged")
    assert set(texts(rows)) == {"café"}
    assert "--encoding" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Только настоящий сосед метёт двор"),
        ("cp1250", "Dziękuję bardzo za pomoc, to jest świetne"),
        ("cp1254", "Bugün hava çok güzel değil mi, ışık"),
        ("cp932", "こんにちは世界"),
    ],
)
def test_another_code_page_must_be_named(read, encoding, text):
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        read("a.csv", table([text]).encode(encoding))
    assert texts(read("a.csv", table([text]).encode(encoding), encoding=encoding)) == [text]
    assert texts(read("a.jsonl", f'{{"text": "{text}"}}'.encode(encoding), encoding=encoding)) == [text]


def test_utf_8_after_windows_1252_is_refused_and_not_garbled(read):
    with pytest.raises(InputError, match="--encoding"):
        read("a.csv", table(WESTERN * 200).encode("cp1252") + "9;café\r\n".encode())


@pytest.mark.parametrize("text", ["a, é", "It’s", "naïve", "Beyoncé lied", "£5", "Pokémon™ © 2020"])
def test_one_short_line_of_windows_1252_is_enough(read, text):
    assert texts(read("a.csv", ("sep=;\r\n" + table([text])).encode("cp1252"))) == [text]


def test_a_byte_that_windows_1252_lacks_is_never_text(read):
    with pytest.raises(InputError, match="--encoding"):
        read("a.csv", table(WESTERN).encode("cp1252") + b"9;a\x81b\r\n")
    assert read("a.csv", table(WESTERN * 200).encode("cp1252") + b"9;a\x81b\r\n")[-1] == ("9", "", "damaged")
