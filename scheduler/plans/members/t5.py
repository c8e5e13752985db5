"""T5 members: a LoRA adapter on the training rows, and then a soft prompt on rows that LoRA did not see."""

import psutil

from pctl.scheduler.plans.bases import Base
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.members.kind import Start, TrainedKind
from pctl.scheduler.plans.training_rows import TrainingRows
from pctl.scheduler.recipes import Recipe
from pctl.shared import machine, steps
from pctl.shared.datasets.held_out import set_aside
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params import t5_memory
from pctl.shared.params.t5 import LoraParams, PromptTuneParams
from pctl.shared.records.model import Member
from pctl.shared.records.tasks import Source
from pctl.shared.settings import Settings

_PROMPT_SHARE = 1 / 15  # Without --validation, this share of the training texts is set aside for prompt tuning.


class T5(TrainedKind):
    name = "t5"
    stages = ("lora", "prompt_tune")

    def takes(self, base: Base) -> bool:
        return base.config.get("model_type") == "t5"

    def check(self, graph: Graph, base: Base, recipe: Recipe, labels: LabelSet) -> None:
        recipe.lora.names_for(labels.names)
        # On a cluster only the worker knows its memory, and it makes the same check before it downloads.
        if not graph.settings.broker and (
            why := t5_memory.refusal(base.name, base.config, recipe.lora, _memory(graph.settings), bf16=False)
        ):
            raise InputError(why)

    def add_member(self, start: Start, seed: int, rows: TrainingRows, labels: LabelSet, title: str) -> Member:
        graph, recipe, base = rows.graph, rows.recipe, start.weights
        aside = rows.unseen(rows.data.validation) or set_aside(rows.unseen(rows.data.train), _PROMPT_SHARE, seed)
        inputs: dict[str, Source] = {"base": base, "rows": rows.stored(rows.labelled, title, aside)}
        lora = graph.add(
            steps.LORA, LoraParams(settings=recipe.lora, seed=seed, labels=labels.names), inputs, title + rows.suffix
        )
        inputs = {"base": base, "lora": lora, "rows": graph.table(aside)}
        files = graph.add(
            steps.PROMPT_TUNE, PromptTuneParams(settings=recipe.prompt_tune, seed=seed), inputs, title + rows.suffix
        )
        return Member.model_validate({"title": title, "kind": self.name, "files": files, "base": base})


def _memory(settings: Settings) -> int:
    cards = machine.find_gpus(settings.environment.get("CUDA_VISIBLE_DEVICES")).usable
    return min((card.memory for card in cards), default=psutil.virtual_memory().total)
