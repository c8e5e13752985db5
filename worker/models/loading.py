"""Loading transformers models: in fp32, without remote code, and never with weights left random by mistake."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
)

from pctl.shared.errors import StepError, UnavailableError
from pctl.worker.work import Pretrained

Model = Any
"""A transformers model. Its parts differ by architecture, which no static type describes."""

_CLASSIFIERS = {False: AutoModelForSequenceClassification, True: AutoModelForTokenClassification}


def load_tokenizer(source: Pretrained) -> Any:
    with explained(source):
        tokenizer = AutoTokenizer.from_pretrained(source.location, revision=source.revision, trust_remote_code=False)
    # Without its files, transformers makes up a tokenizer that knows the special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise StepError(f"The model {source.location} has no tokenizer. Save one into its folder.")
    return tokenizer


def new_classifier(base: Pretrained, labels: Sequence[str], *, of_tokens: bool = False, layers: int = 0) -> Model:
    """The base with an untrained output layer, even if it had one of the same size for other labels.

    Only its first `layers` are kept, or with 0 all.
    """
    config = load_config(base)
    if 0 < layers < config.num_hidden_layers:
        config.num_hidden_layers = layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: number for number, label in enumerate(labels)}
    config.problem_type = "multi_label_classification"
    model, missing = _load(_CLASSIFIERS[of_tokens], base, config)
    refuse_missing(base, _of_encoder(model, missing))
    output = output_layer(model)
    torch.nn.init.normal_(output.weight, std=getattr(config, "initializer_range", 0.02))
    if output.bias is not None:
        torch.nn.init.zeros_(output.bias)
    return model


def trained_classifier(source: Pretrained, *, of_tokens: bool = False) -> Model:
    model, missing = _load(_CLASSIFIERS[of_tokens], source, load_config(source))
    refuse_missing(source, missing)
    return model


def labels_tokens(classifier: Model) -> bool:
    return type(classifier).__name__.endswith("ForTokenClassification")


def masked_language_model(base: Pretrained) -> Model:
    config = load_config(base)
    model, missing = _load(AutoModelForMaskedLM, base, config)
    if missing and getattr(config, "legacy", False):
        # DeBERTa's published head has the names that `legacy=False` expects, but its config does not say so.
        config.legacy = False
        del model
        model, missing = _load(AutoModelForMaskedLM, base, config)
    refuse_missing(base, _of_encoder(model, missing))
    return model


def output_layer(classifier: Model) -> torch.nn.Linear:
    layers = [module for module in classifier.modules() if isinstance(module, torch.nn.Linear)]
    return [layer for layer in layers if layer.out_features == classifier.config.num_labels][-1]


def load_config(source: Pretrained) -> Any:
    with explained(source):
        return AutoConfig.from_pretrained(source.location, revision=source.revision, trust_remote_code=False)


def _load(kind: Any, source: Pretrained, config: Any) -> tuple[Model, set[str]]:
    """The model, and the names of the weights that its files did not give."""
    options = {
        "config": config,
        "dtype": torch.float32,  # DeBERTa-v3 is saved in fp16, in which training gives NaN.
        "trust_remote_code": False,
        "use_kernels": False,  # On CUDA, transformers would fetch code from the hub for some modules.
        "ignore_mismatched_sizes": True,
        "output_loading_info": True,
    }
    with explained(source):
        try:
            model, found = kind.from_pretrained(
                source.location, revision=source.revision, use_safetensors=True, **options
            )
        except OSError:
            if Path(source.location).is_dir():
                raise
            # Some hub models, DeBERTa-v3 among them, have only this file. `weights_only` reads its tensors and runs no
            # code. Given the hub's name instead of a folder, transformers would ask a web service to convert it.
            file = hf_hub_download(source.location, "pytorch_model.bin", revision=source.revision)
            model, found = kind.from_pretrained(Path(file).parent, weights_only=True, **options)
    return model, {*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])}


def _of_encoder(model: Model, names: set[str]) -> set[str]:
    return {name for name in names if name.startswith(f"{model.base_model_prefix}.") and ".pooler." not in name}


def refuse_missing(source: Pretrained, missing: set[str]) -> None:
    if missing:
        raise StepError(f"The model {source.location} lacks weights that its config calls for, such as {min(missing)}.")


@contextmanager
def explained(source: Pretrained) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError, UnpicklingError) as error:
        from_hub = isinstance(error, OSError) and not Path(source.location).is_dir()
        kind = UnavailableError if from_hub and not isinstance(error, RemoteEntryNotFoundError) else StepError
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise kind(f"The model {source.location} cannot be loaded: {cause}.") from error
