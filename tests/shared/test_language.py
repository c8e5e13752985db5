import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pctl.shared.language import not_english


def fancy(text, first_letter):
    return "".join(chr(first_letter + ord(letter) - ord("a")) if letter != " " else " " for letter in text)


@pytest.mark.parametrize(
    "text",
    [
        "Правителството ни лъже всеки ден",
        "الحكومة تكذب علينا",
        "सरकार झूठ बोलती है",
        "好",
        "Лъжа https://example.org/a/very/long/address/in/latin/letters @somebody_with_a_long_handle",
        "El gobierno nos miente todos los días.",
        "CUANDO TE DICEN QUE TODO VA BIEN",
        "Ils veulent détruire notre pays",
        "Wir sind das Volk",
        "Die Regierung\x00 belügt uns\n\njeden Tag. \U0001f621",
        "Look at this. " * 10 + "Правителството ни лъже. " * 100_000,
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_other_languages_are_found(text):
    assert not_english([text]) == [True]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2020 2024",
        "\U0001f602\U0001f602 \u2764\ufe0f\u2764\ufe0f \U0001f1fa\U0001f1f8",
        "¯\\_(ツ)_/¯",
        "THEY AIN'T GONNA TELL YA",
        "Giuseppe Garibaldi",
        "He said нет and walked away",
        fancy("wake up people they lie", 0x1D41A),
        fancy("wake up people they lie", 0xFF41),
        fancy("wake up people they lie", 0x24D0),
        "ᴡᴀᴋᴇ ᴜᴘ ᴘᴇᴏᴘʟᴇ ᴛʜᴇʏ ʟɪᴇ",
        "".join(letter + "\u0336\u0335\u0334" for letter in "wake up people"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_english_and_wordless_texts_are_readable(text):
    assert not_english([text]) == [False]


@given(st.lists(st.text(st.characters(codec=None))))
def test_any_characters_get_a_verdict_that_depends_on_no_other_row(texts):
    assert not_english(texts) == [not_english([text])[0] for text in texts]


def test_real_english_is_read_and_real_ukrainian_and_russian_are_not(real_data):
    memes = [row["text"] for row in json.loads((real_data / "semeval2021/training_set_task1.txt").read_bytes())]
    sentences = [json.loads(line)["text"] for line in (real_data / "ptc/sentences.jsonl").read_bytes().splitlines()]
    posts = pq.read_table(real_data / "unlp2025/posts.parquet")["content"].to_pylist()
    for english in (memes, sentences, [sentence.upper() for sentence in sentences]):
        assert sum(not_english(english)) < 0.002 * len(english)
    assert sum(not_english(posts)) > 0.995 * len(posts)
