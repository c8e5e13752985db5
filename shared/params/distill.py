"""The settings of `pctl submit distill`, and how its student compares with the teacher."""

from operator import not_

from pydantic import Field

from pctl.shared.params.common import Report
from pctl.shared.params.encoder import Finetune
from pctl.shared.spec import Spec

STUDENTS = {
    "english": "distilbert/distilroberta-base",
    "anything": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
"""The default base, by what the teacher reads."""


class Student(Finetune):
    epochs: int = Field(default=4, ge=1, le=1000)
    batch_size: int = Field(default=32, ge=1, le=65536)
    learning_rate: float = Field(default=1e-4, gt=0, le=10)


class Distillation(Spec):
    seed: int = Field(default=42, ge=0, lt=2**32)
    remixes: int = Field(default=8, ge=0, le=1000)
    """New texts for each training text, cut and spliced from them. The vote scores them like any other."""
    distill: Student = Student()


class Agreement(Spec):
    """How near a student comes to its teacher on some rows."""

    rows: int
    same_labels: float
    """The share of the rows to which both give exactly the same labels."""
    micro_f1_against_vote: float


class DevAgreement(Agreement):
    teacher_micro_f1: float
    student_micro_f1: float


class CompareReport(Report):
    held_out: Agreement
    dev: DevAgreement | None = Field(default=None, exclude_if=not_)


class DistillationReport(CompareReport):
    speed_up: float
    """The teacher's seconds on the held-out rows, divided by the student's. 0 if that is not known."""
