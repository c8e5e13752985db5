"""Step `prompt_tune`: the second stage of a T5 member, which trains soft tokens with the base and LoRA frozen."""

import shutil
from itertools import cycle, islice

from pctl.shared.params.t5 import PromptTuneParams
from pctl.shared.params.t5_memory import Shape, needs_checkpointing
from pctl.shared.params.training import TrainingReport
from pctl.shared.records.member import MemberCard
from pctl.worker.models.hardware import Hardware
from pctl.worker.models.kernels import tune_for_training
from pctl.worker.models.loading import load_tokenizer
from pctl.worker.models.t5.adapters import LORA, load_lora, save_prompt
from pctl.worker.models.t5.base import load_base
from pctl.worker.models.t5.card import T5Card
from pctl.worker.models.t5.inputs import prompt_tokens
from pctl.worker.models.t5.network import Network
from pctl.worker.models.t5.objective import read_examples, writing_labels
from pctl.worker.models.training import train
from pctl.worker.work import Work


def run(work: Work[PromptTuneParams]) -> TrainingReport:
    settings, first = work.params.settings, MemberCard.read(work.inputs["lora"])
    card = T5Card.of(first).model_copy(update={"prompt_tune": settings})
    card.write(work.out, first.labels)
    # File by file, since copying the folder would also copy its being read-only.
    (work.out / LORA).mkdir()
    for file in (work.inputs["lora"] / LORA).iterdir():
        shutil.copyfile(file, work.out / LORA / file.name)
    return _tune(work, card, first.labels) if settings.epochs else TrainingReport(rows=0, steps=0)


def _tune(work: Work[PromptTuneParams], card: T5Card, labels: tuple[str, ...]) -> TrainingReport:
    assert work.base is not None
    hardware = Hardware.choose(card.prompt_tune.precision)
    t5, tokenizer = load_base(work.base, card.lora, hardware), load_tokenizer(work.base)
    load_lora(t5, work.inputs["lora"], card.lora)
    start = t5.shared.weight[list(islice(cycle(prompt_tokens(tokenizer, card.lora)), card.prompt_tune.soft_tokens))]
    network = Network(t5, start, checkpointing=needs_checkpointing(Shape.of(t5.config.to_dict()), card.lora))
    tune_for_training(network, hardware)
    objective = writing_labels(network, tokenizer, card, read_examples(work.inputs["rows"], labels, card.lora))
    report = train(network, objective, card.prompt_tune, seed=work.params.seed, work=work)
    save_prompt(network.get_parameter("soft_prompt"), t5.config, work.base, work.out)
    return report
