"""Every step, declared once. Its code is `run(work)` in `pctl.worker.steps.<name>`."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.params.augment import LlmReport, ParaphraseParams, SynonymsParams, TranslateParams
from pctl.shared.params.common import NoParams, Report, RowsReport
from pctl.shared.params.distill import CompareReport
from pctl.shared.params.encoder import FinetuneParams, PretrainParams
from pctl.shared.params.evaluation import EvaluateParams, EvaluationReport, JoinFoldsParams, TuneParams, TuneReport
from pctl.shared.params.pictures import JoinReadingsReport
from pctl.shared.params.scoring import LabelParams, ScoreParams, ScoreReport, VoteParams, VoteReport
from pctl.shared.params.t5 import LoraParams, PromptTuneParams
from pctl.shared.params.training import TrainingReport
from pctl.shared.spec import Spec

Queue = Literal["gpu", "cpu", "llm"]
QUEUES: tuple[Queue, ...] = get_args(Queue)


@dataclass(frozen=True)
class Step[P: Spec, R: Report]:
    name: str
    version: int
    """Raise it when the step's result changes, so that earlier results are not reused."""
    queue: Queue
    params: type[P]
    report: type[R]


SYNONYMS = Step("synonyms", 1, "cpu", SynonymsParams, Report)
PARAPHRASE = Step("paraphrase", 2, "llm", ParaphraseParams, LlmReport)
PSEUDO_LABEL = Step("pseudo_labels", 1, "cpu", LabelParams, Report)
GATHER = Step("gather", 2, "cpu", NoParams, RowsReport)
PRETRAIN = Step("pretrain", 1, "gpu", PretrainParams, TrainingReport)
FINETUNE = Step("finetune", 1, "gpu", FinetuneParams, TrainingReport)
DISTILL = Step("distill", 1, "gpu", FinetuneParams, TrainingReport)
LORA = Step("lora", 1, "gpu", LoraParams, TrainingReport)
PROMPT_TUNE = Step("prompt_tune", 1, "gpu", PromptTuneParams, TrainingReport)
TRANSLATE = Step("translate", 2, "llm", TranslateParams, LlmReport)
OCR = Step("ocr", 1, "cpu", NoParams, RowsReport)
JOIN_READINGS = Step("join_readings", 1, "cpu", NoParams, JoinReadingsReport)
SCORE = Step("score", 2, "gpu", ScoreParams, ScoreReport)
ZERO_SHOT = Step("zero_shot", 2, "llm", NoParams, LlmReport)
VOTE = Step("vote", 1, "cpu", VoteParams, VoteReport)
JOIN_FOLDS = Step("join_folds", 1, "cpu", JoinFoldsParams, RowsReport)
TUNE = Step("tune", 1, "cpu", TuneParams, TuneReport)
COMPARE = Step("compare", 1, "cpu", DecisionRule, CompareReport)
EVALUATE = Step("evaluate", 2, "cpu", EvaluateParams, EvaluationReport)

STEPS: dict[str, Step[Any, Any]] = {step.name: step for step in list(globals().values()) if isinstance(step, Step)}
