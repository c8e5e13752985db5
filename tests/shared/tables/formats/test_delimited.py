import pytest
from hypothesis import given
from hypothesis import strategies as st

from pctl.shared.errors import InputError
from tests.shared.tables.saved import rows_of, save, texts


def test_a_usable_first_line_is_the_header_whatever_the_rows_say(read):
    content = "text,type,lang\nsatu,photo,en\ndua,photo,en\ntiga,post,id\nempat,photo,id\n"
    assert texts(read("a.csv", content)) == ["satu", "dua", "tiga", "empat"]
    assert texts(read("a.csv", content.replace("text", "judul"), text="judul")) == ["satu", "dua", "tiga", "empat"]


def test_a_row_is_not_taken_for_a_header_that_lacks_a_text_column(read):
    with pytest.raises(InputError, match=r"no text column\. Its columns are: 'judul', 'type', 'lang'"):
        read("a.csv", "judul,type,lang\nsatu,photo,en\ndua,post,id\ntiga,photo,id\n")


@given(st.lists(st.tuples(*[st.sampled_from(["text", "id", "post", "label", "x", "comment"])] * 3), min_size=1))
def test_rows_of_column_names_stay_rows(tmp_path_factory, rows):
    content = "kind,text,lang\n" + "".join(",".join(row) + "\n" for row in rows)
    assert texts(rows_of([save(tmp_path_factory.mktemp("a"), {"a.csv": content}) / "a.csv"])) == [r[1] for r in rows]


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("header", ['"Post\nnumber",text,id', '"A\n\nB","text","Meme\nID"'])
def test_a_header_cell_may_have_a_line_break(read, name, header):
    assert read(name, f"{header}\n1,one,a\n2,two,b\n") == [("a", "one", "ok"), ("b", "two", "ok")]


@pytest.mark.parametrize(
    "above", ["Texts,\n", '"A title\nof two lines"\n', '"An open quote\n', "Saved on 1 May, by us\n"]
)
def test_a_title_is_passed_over(read, above):
    assert read("a.csv", f"{above}id,text\na,one\n") == [("a", "one", "ok")]


@pytest.mark.parametrize(("blank", "end"), [("", "\n"), ('""', "\r\n"), (" ", "\r"), ("", "\r\r\n")])
def test_an_empty_row_of_one_column_keeps_its_place(read, blank, end):
    rows = read("a.csv", end.join(["text", "one", blank, blank, "four", "", ""]))
    assert rows == [("1", "one", "ok"), ("2", "", "empty"), ("3", "", "empty"), ("4", "four", "ok")]


@pytest.mark.parametrize("separator", ",;\t|")
def test_the_nameless_index_of_pandas_is_a_column(read, separator):
    assert texts(read("a.csv", ",text\n0,one\n1,two\n".replace(",", separator))) == ["one", "two"]


@pytest.mark.parametrize("above", ["sep=,", "```csv"])
def test_a_hint_may_stand_above_a_single_column(read, above):
    assert texts(read("a.csv", f"{above}\ntext\nWell, well\n")) == ["Well, well"]


def test_an_open_quote_in_a_tsv_swallows_no_row(read):
    content = 'id\ttext\n1\t"Wake up\n2\tplain\n3\ta nail of 5"\n4\t"two\nlines"\n'
    assert texts(read("a.tsv", content)) == ['"Wake up', "plain", 'a nail of 5"', "two\nlines"]
    assert texts(read("a.tsv", 'text\tlang\n"Wake up\ten\nnow"\ten\n')) == ['"Wake up', 'now"']


def test_a_table_without_a_suffix_is_told_by_its_even_rows(read):
    assert texts(read("dump", 'text,lang\n"a, b",en\nc,id\n')) == ["a, b", "c"]
    header = "Account,User Name,Followers at Posting,Post Created,URL,Photo,Description,Image Text"
    assert read("dump", f"{header}\nTea,tea,9,,u,,So true,TEA\n") == [("u", "So true\nTEA", "ok")]
    memes = ["Like, comment, share", "They lie, cheat, steal", "Wake up, people, now"]
    assert texts(read("memes.txt", "\n".join(memes))) == memes
