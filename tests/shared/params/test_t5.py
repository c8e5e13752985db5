import pytest
import torch
import transformers

from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import persuasion_labels
from pctl.shared.params.t5 import Lora
from pctl.shared.params.t5_memory import FLAN_T5, Shape, needs_checkpointing, refusal

LABELS = persuasion_labels().names
GB = 10**9
XXL = {
    "model_type": "t5",
    "d_model": 4096,
    "d_ff": 10240,
    "num_heads": 64,
    "num_layers": 24,
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
}


def named(settings, labels=LABELS):
    return dict(zip(labels, settings.names_for(labels), strict=True))


def test_changing_one_name_keeps_the_papers_others():
    paper = named(Lora())
    assert paper["Appeal to authority"] == "quoting"
    assert paper["Thought-terminating cliché"] == "shutting down discussion"
    assert named(Lora(names={"smears": " mud  slinging"})) == paper | {"Smears": "mud slinging"}


def test_a_users_own_labels_are_named_in_lower_case_without_commas():
    assert Lora().names_for(["Fear, Doubt", "FUD"]) == ["fear doubt", "fud"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"Smear": "mud"}, "'Smear', which is not a label"),
        ({"Smears": "Doubt"}, "already stands for '(Doubt|Smears)'"),
        ({"Smears": "none"}, "a text without labels"),
        ({"Smears": "mud, dirt"}, "comma"),
        ({"Smears": " "}, "empty"),
    ],
)
def test_names_that_cannot_be_read_back_are_refused(names, message):
    with pytest.raises(InputError, match=message):
        Lora(names=names).names_for(LABELS)


@pytest.mark.parametrize("config", [XXL, {"model_type": "t5", "num_layers": 3, "num_decoder_layers": 5}])
def test_the_count_of_parameters_is_that_of_the_real_model(config):
    settings = transformers.T5Config.from_dict(dict(config))
    with torch.device("meta"):
        model = transformers.T5ForConditionalGeneration(settings)
    own_head = 0 if settings.scale_decoder_outputs else model.lm_head.weight.numel()
    assert Shape.of(config).parameters == pytest.approx(model.num_parameters() + own_head, rel=1e-3)
    assert Shape.of(settings.to_dict()) == Shape.of(config)


def test_a_refusal_names_what_would_fit():
    assert refusal("xxl", XXL, Lora(), 24 * GB) is None
    reason = refusal("xxl", XXL, Lora(), 12 * GB)
    assert reason.endswith("What would fit: --set lora.quantization=4bit, or --base google/flan-t5-xl.")
    assert refusal("xxl", XXL, Lora(quantization="4bit"), 12 * GB) is None
    assert refusal("xxl", XXL, Lora(), 4 * GB).endswith("What would fit: --base google/flan-t5-large.")
    assert "No FLAN-T5 would fit" in refusal("xxl", XXL, Lora(), GB // 2)


def test_fp32_needs_more_memory():
    assert refusal("xxl", XXL, Lora(), 16 * GB) is None
    assert refusal("xxl", XXL, Lora(), 16 * GB, bf16=False)


def test_checkpointing_is_automatic_from_large_up():
    assert [needs_checkpointing(shape, Lora()) for shape in FLAN_T5.values()] == [True, True, True, False, False]
    assert not needs_checkpointing(Shape.of(XXL), Lora(gradient_checkpointing=False))
