from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.shared.datasets.remix import remixes


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.text("abc \n", max_size=30), max_size=8), st.integers(0, 5))
def test_remixes_are_new_distinct_seeded_and_made_of_the_given_words(texts, copies):
    made = remixes(texts, copies, 1)
    assert made == remixes(texts, copies, 1)
    assert len(set(made)) == len(made) <= copies * len(texts)
    assert not set(made) & {"", *(" ".join(text.split()) for text in texts)}
    assert set(" ".join(made).split()) <= set(" ".join(texts).split())


def test_long_texts_give_as_many_as_were_asked_for():
    texts = [" ".join(f"{letter}{number}" for number in range(40)) for letter in "abc"]
    assert len(remixes(texts, 4, 1)) == 12
