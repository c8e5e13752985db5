"""Step `lora`: the first stage of a T5 member. Its result is a member too, one without a soft prompt."""

import torch

from pctl.shared.params.t5 import LoraParams
from pctl.shared.params.t5_memory import Shape, needs_checkpointing
from pctl.shared.params.training import TrainingReport
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import load_tokenizer
from pctl.worker.models.t5.adapters import new_lora, save_lora
from pctl.worker.models.t5.base import load_base
from pctl.worker.models.t5.card import T5Card
from pctl.worker.models.t5.network import Network
from pctl.worker.models.t5.objective import label_order, read_examples, writing_labels
from pctl.worker.models.training import train
from pctl.worker.work import Work


def run(work: Work[LoraParams]) -> TrainingReport:
    assert work.base is not None
    settings, seed = work.params.settings, work.params.seed
    labels = tuple(work.params.labels)
    examples = read_examples(work.inputs["rows"], labels, settings)
    card = T5Card(lora=settings, names=settings.names_for(labels), follows=label_order(examples, len(labels), settings))
    hardware = Hardware.choose(settings.precision)
    t5 = load_base(work.base, settings, hardware)
    torch.manual_seed(seed)
    wrapper = new_lora(t5, settings)
    network = Network(t5, checkpointing=needs_checkpointing(Shape.of(t5.config.to_dict()), settings))
    tune_for_training(network, hardware)
    objective = writing_labels(network, load_tokenizer(work.base), card, examples)
    report = train(network, objective, settings, seed=seed, work=work)
    save_lora(wrapper, work.base, work.out)
    card.write(work.out, labels)
    return report
