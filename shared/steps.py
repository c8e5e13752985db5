"""Every step, whose code is `run` in `pctl.worker.steps.<name>`. Raise a step's version when its result changes."""

from typing import Literal, NamedTuple, get_args

Queue = Literal["gpu", "cpu", "llm"]
QUEUES: tuple[Queue, ...] = get_args(Queue)


class Step(NamedTuple):
    version: int
    queue: Queue


STEPS = {
    "synonyms": Step(1, "cpu"),
    "paraphrase": Step(1, "llm"),
    "pseudo_labels": Step(1, "cpu"),
    "gather": Step(2, "cpu"),
    "pretrain": Step(1, "gpu"),
    "finetune": Step(1, "gpu"),
    "distill": Step(1, "gpu"),
    "lora": Step(1, "gpu"),
    "prompt_tune": Step(1, "gpu"),
    "translate": Step(1, "llm"),
    "score": Step(2, "gpu"),
    "zero_shot": Step(1, "llm"),
    "vote": Step(1, "cpu"),
    "join_folds": Step(1, "cpu"),
    "tune": Step(1, "cpu"),
    "compare": Step(1, "cpu"),
    "evaluate": Step(1, "cpu"),
}
