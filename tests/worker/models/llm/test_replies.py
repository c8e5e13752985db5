import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pctl.shared.labels.label_set import persuasion_labels
from pctl.worker.models.llm.chat import quoted
from pctl.worker.models.llm.replies import Reply, new_text
from pctl.worker.models.llm.scorer import named_labels

SOURCE = "Our leaders lie to us every day"
GOOD = "Each day brings new lies from the top"
LABELS = persuasion_labels().names


@given(st.lists(st.text() | st.sampled_from(['"', "\\", "\n", "<|im_end|>", "</s>", "[/INST]", "{text}"])).map("".join))
def test_no_text_closes_its_quoting_or_ends_the_turn(text):
    assert json.loads(quoted(text)) == text
    assert not any(marker in quoted(text) for marker in ("\n", "<|", "</s>", "[/INST]"))


@pytest.mark.parametrize(
    "form",
    [
        " {}\n",
        '"{}"',
        "\u201c{}\u201d",
        '"{}\\ud83d"',
        "```\n{}\n```",
        "<think>I can't help. Or can I?</think>\n{}",
        "Sure! Here's a paraphrase of the post:\n\n{}",
        'Here is the English translation: "{}"',
        "Here's another way to put it:\n{}",
        "**Paraphrase:** {}",
    ],
)
def test_wrapping_is_taken_off(form):
    assert new_text(Reply(text=form.format(GOOD)), SOURCE) == Reply(text=GOOD)


@pytest.mark.parametrize(
    "text",
    [
        "I can't help but laugh at their lies",
        "I don't support liars",
        "Sure, they never lie",
        "Here is the truth: they lie",
        "Here is what they do all day:\nlie",
        "Post office workers: they lie too",
        '"We never lie," they said, "ever"',
    ],
)
def test_a_post_that_only_sounds_like_an_assistant_is_kept(text):
    assert new_text(Reply(text=text), SOURCE) == Reply(text=text)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (" \n", "empty"),
        ("<think>Let me see", "empty"),
        ("I\u2019m sorry, but I can\u2019t assist with that.", "refused"),
        ("I cannot create content that demeans people.", "refused"),
        ("I'm not able to help with this request.", "refused"),
        ("I do not feel comfortable paraphrasing that.", "refused"),
        ("Sorry, I can't.", "refused"),
        ("Sure! Here is the paraphrase:", "chatter"),
        ("Certainly!", "chatter"),
        ("...", "chatter"),
        (f"{GOOD}\n\nLet me know if you need more!", "chatter"),
        (f"{GOOD}\n\n(Note: I kept the tone.)", "chatter"),
        ("The post uses doubt to attack leaders.", "chatter"),
        ('The label "Doubt" is earned by the word "lie".', "chatter"),
        (GOOD * 10, "chatter"),
    ],
)
def test_what_is_no_new_text_is_a_fault(text, fault):
    assert new_text(Reply(text=text), SOURCE) == Reply(fault=fault)


@given(st.lists(st.sampled_from(LABELS), min_size=1), st.sampled_from(["\n", ", ", "\n- ", "\n1. ", '", "']))
def test_labels_are_read_from_any_kind_of_list(labels, separator):
    assert named_labels(Reply(text=separator.join(labels).upper()), LABELS) == set(labels)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("None.", set()),
        ("[]", set()),
        ("These apply:\n* Smears\n\nThese do not:\n* Doubt", {"Smears"}),
        ("Thought-terminating cliche", {"Thought-terminating cliché"}),
        ("Smears\nName calling\nStraw Man", {"Smears", "Name calling/Labeling", LABELS[10]}),
        ("There is no Doubt that I cannot say.", None),
        ("", None),
    ],
)
def test_only_listed_labels_count(text, labels):
    assert named_labels(Reply(text=text), LABELS) == labels
