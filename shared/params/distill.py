"""The settings of `pctl submit distill`."""

from pydantic import Field

from pctl.shared.params.encoder import Finetune
from pctl.shared.records.spec import Spec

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
