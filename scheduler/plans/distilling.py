"""Distillation jobs: a vote scores many texts, a small student learns its probabilities, and the two are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from pctl.scheduler.outputs import tables
from pctl.scheduler.plans import evaluation
from pctl.scheduler.plans.bases import find_base
from pctl.scheduler.plans.graph import Graph, numbered, printable
from pctl.scheduler.plans.members import kind_for
from pctl.scheduler.plans.members.encoder import finetune_params, head_note, why_new_head
from pctl.scheduler.plans.scoring import add_scoring, add_whole_scoring, shards_of
from pctl.scheduler.plans.training_data import Data, DataFiles, read_data
from pctl.scheduler.recipes import assigned
from pctl.scheduler.registry import models
from pctl.shared import steps
from pctl.shared.datasets.held_out import set_aside, without
from pctl.shared.datasets.remix import remixes
from pctl.shared.errors import InputError
from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.params.distill import STUDENTS, Distillation
from pctl.shared.records.job import Job
from pctl.shared.records.model import Member, Model
from pctl.shared.records.schemas import TRAINING
from pctl.shared.records.tasks import Source

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 1000
_FEWEST_UNLABELLED = 10


@dataclass(frozen=True, kw_only=True)
class DistillRequest:
    teacher: Model
    name: str
    files: DataFiles
    base: str | None = None
    assignments: Sequence[str] = ()


def plan_distilling(graph: Graph, request: DistillRequest) -> Job:
    teacher, name = request.teacher, models.check_name(request.name)
    if name == teacher.name:
        raise InputError(
            f"With --name {name}, that name would mean the student, and no longer the vote. Choose another."
        )
    settings = assigned(Distillation(), request.assignments, ["distill"])
    base = find_base(request.base or STUDENTS[teacher.reads])
    if "finetune" not in (kind := kind_for(base)).stages:
        raise InputError(f"A student is an encoder, and {base.name} is not one. Give another --base.")
    if base.head_labels:
        graph.notes.append(head_note(base, why_new_head(base, settings.distill, teacher.labels)))
    data = read_data(graph, request.files, teacher.labels)
    taught, held_out, dev = _rows(graph, teacher, data, settings)

    shards = [voted.shard for voted in add_scoring(graph, teacher, shards_of(graph, taught), "texts")]
    evaluated = {"held_out": held_out} | ({"dev": dev} if dev else {})
    # While the teacher is still warm.
    of_teacher = {role: _add_votes(graph, teacher, rows, f"{role} rows") for role, rows in evaluated.items()}
    params = finetune_params(base, settings.distill, settings.seed, teacher.labels)
    inputs = numbered("rows", (each.rows for each in shards)) | numbered("votes", (each.votes for each in shards))
    files = graph.add(steps.DISTILL, params, inputs | {"base": base.source(graph)}, title := printable(base.title))
    student = Model(
        name=name,
        members=(Member(title=title, kind=kind.name, files=files),),
        reads=teacher.reads,
        recipe=settings.model_dump(mode="json"),
        data=(*teacher.data, *data.files),
        leaky=teacher.leaky,
        teacher=teacher.reference,
        **teacher.rule_fields,
    )
    inputs = {"gold": graph.table(dev)} if dev else {}
    for role, rows in evaluated.items():
        inputs |= {
            f"teacher.{role}": of_teacher[role],
            f"student.{role}": _add_votes(graph, student, rows, f"{role} rows"),
        }
    graph.add(steps.COMPARE, DecisionRule(**teacher.rule_fields), inputs, f"with {teacher.reference}")
    predictions = evaluation.add_dev_evaluation(graph, student, dev, None) if dev else None
    return graph.job(
        "distill", f"{name} from {teacher.reference}", model=student, predictions=predictions, leaky=teacher.leaky
    )


def _rows(graph: Graph, teacher: Model, data: Data, settings: Distillation) -> tuple[pa.Table, pa.Table, pa.Table]:
    """To learn from, to compare with the vote on, and to compare with gold labels on."""
    kept = {role: tables.read_table(graph.store, rows) for role, rows in teacher.rows.items()}
    train = pa.concat_tables([kept.get("train", TRAINING.empty_table()), data.train])
    dev = data.dev or kept.get("dev", data.dev)
    if not train:
        graph.notes.append(
            f"{teacher.reference} does not hold its training texts. The student gains from them: add --train."
        )
    if not dev:
        graph.notes.append("There are no dev rows, so the student is compared with the vote alone. --dev adds its F1.")
    if seen := dev.num_rows - without(dev, train).num_rows:
        graph.notes.append(f"{seen:,} of the dev rows are among the vote's training texts, which inflates both F1s.")
    unlabelled = without(data.unlabelled, pa.concat_tables([train, dev]))
    if unlabelled.num_rows < _FEWEST_UNLABELLED:
        raise InputError(
            f"--unlabelled has {unlabelled.num_rows} rows that are neither training nor dev texts, and the student is "
            f"evaluated on some of those. Give at least {_FEWEST_UNLABELLED}, and better many thousands."
        )
    held_out = set_aside(unlabelled, min(_HELD_OUT_SHARE, _MOST_HELD_OUT / unlabelled.num_rows), settings.seed)
    unseen = pa.concat_tables([held_out, dev])
    made = remixes(without(train, unseen)["text"].to_pylist(), settings.remixes, settings.seed)
    remixed = pa.Table.from_pylist(
        [{"id": f"remix-{number}", "text": text} for number, text in enumerate(made)], TRAINING
    )
    return without(pa.concat_tables([train, remixed, unlabelled]), unseen), held_out, dev


def _add_votes(graph: Graph, model: Model, rows: pa.Table, title: str) -> Source:
    return add_whole_scoring(graph, model, rows, title.replace("_", "-")).shard.votes
