import pytest

from tests.tiny import keyword_rows, tiny_encoder, training_file
from tests.tiny_t5 import run_lora, run_prompt_tune, tiny_t5


@pytest.fixture(scope="package", params=["roberta", "deberta-v2"])
def base(request, tmp_path_factory):
    """Wide enough for `auto` to leave fp32, with heads of the real size, which decides the attention kernel."""
    shape = {"hidden_size": 256, "pooler_hidden_size": 256, "num_attention_heads": 4, "initializer_range": 0.03}
    return tiny_encoder(tmp_path_factory.mktemp("wide") / "base", request.param, **shape)


@pytest.fixture(scope="package")
def t5(tmp_path_factory):
    return tiny_t5(tmp_path_factory.mktemp("t5") / "base")


@pytest.fixture(scope="package")
def rows(tmp_path_factory):
    return training_file(tmp_path_factory.mktemp("rows") / "rows.parquet", keyword_rows())


@pytest.fixture(scope="package")
def t5_member(t5, rows):
    """Both stages in 8 bits, in the device's own precision."""
    run_lora(first := t5.with_name("first"), t5, rows, quantization="8bit", precision="auto")
    run_prompt_tune(second := t5.with_name("second"), t5, rows, first, precision="auto")
    return second
