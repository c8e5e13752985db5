import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pctl.shared.labels.label_set import persuasion_labels
from pctl.worker.models.llm.chat import quoted
from pctl.worker.models.llm.replies import Reply, read_text, without_thoughts
from pctl.worker.models.llm.scorer import named_labels

GOOD = "Each day brings new lies from the top"
LABELS = persuasion_labels().names


@given(st.lists(st.text() | st.sampled_from(['"', "\\", "\n", "<|im_end|>", "</s>", "[/INST]", "{text}"])).map("".join))
def test_no_text_closes_its_quoting_or_ends_the_turn(text):
    assert json.loads(quoted(text)) == text
    assert not any(marker in quoted(text) for marker in ("\n", "<|", "</s>", "[/INST]"))


@given(
    st.lists(st.text() | st.sampled_from(["{", "}", "</think>", "<think>", "```"])).map("".join).filter(str.strip),
    st.sampled_from([" %s\n", "```json\n%s\n```", '<think>{"text": "a draft"}</think>\n%s', "Hm.</think>%s"]),
)
def test_any_text_comes_out_of_its_json_as_it_went_in(text, form):
    assert read_text(without_thoughts(form % json.dumps({"text": text}))) == Reply(text=text.strip())


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (f'Sure! Here it is: {{"text": "{GOOD}"}} Anything else?', Reply(text=GOOD)),
        (f'{{"text": "{GOOD}\\ud83d"}}', Reply(text=GOOD)),
        ('{"text": "two\nlines"}', Reply(text="two\nlines")),
        ('{"text": null}', Reply(fault="refused")),
        ('{"text": " "}', Reply(fault="empty")),
        ('{"text": 3}', Reply(fault="malformed")),
        ('{"error": "busy"}', Reply(fault="malformed")),
        ('<think>Perhaps {"text": "this"}', Reply(fault="malformed")),
        ("I cannot create content that demeans people.", Reply(fault="malformed")),
    ],
)
def test_only_the_text_of_the_json_counts(answer, reply):
    assert read_text(without_thoughts(answer)) == reply


@given(st.lists(st.sampled_from(LABELS), min_size=1), st.sampled_from(["\n", ", ", "\n- ", "\n1. ", '", "']))
def test_labels_are_read_from_any_kind_of_list(labels, separator):
    assert named_labels(separator.join(labels).upper(), LABELS) == set(labels)
    assert named_labels(json.dumps({"labels": labels}), LABELS) == set(labels)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("None.", set()),
        ("[]", set()),
        ('{"labels": []}', set()),
        ('{"labels": ["Smears", "Sarcasm"]}', {"Smears"}),
        ('{"labels": ["I cannot say"]}', None),
        ('{"labels": null}', None),
        ("These apply:\n* Smears\n\nThese do not:\n* Doubt", {"Smears"}),
        ("Thought-terminating cliche", {"Thought-terminating cliché"}),
        ("Smears\nName calling\nStraw Man", {"Smears", "Name calling/Labeling", LABELS[10]}),
        ("There is no Doubt that I cannot say.", None),
        ("", None),
    ],
)
def test_only_listed_labels_count(text, labels):
    assert named_labels(text, LABELS) == labels
