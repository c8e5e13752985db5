"""Scoring jobs: shard, translate, score with each member, and vote shard by shard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import pyarrow as pa

from pctl.scheduler.plans.dumps import dumps_title, open_dumps
from pctl.scheduler.plans.graph import Graph, numbered
from pctl.scheduler.plans.members import member_groups
from pctl.scheduler.plans.pictures import add_reading
from pctl.scheduler.registry import models
from pctl.shared import steps
from pctl.shared.errors import InputError
from pctl.shared.labels.decision_rule import DecisionRule
from pctl.shared.params.augment import translate_params
from pctl.shared.params.common import Precision, Reads
from pctl.shared.params.scoring import LabelParams, VoteParams
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job, Predictions, Shard
from pctl.shared.records.model import Model
from pctl.shared.records.schemas import NOT_ENGLISH, OK, ROWS_FILE, SHARD, SPANS_FILE, VOTES_FILE
from pctl.shared.records.tasks import Output, Source
from pctl.shared.stats.voting import screened
from pctl.shared.tables.columns import Columns, name_key
from pctl.shared.tables.dumps import read_shards
from pctl.shared.tables.pictures import has_pictures

SHARD_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class ScoreRequest:
    dumps: Sequence[str]
    model: Model
    columns: Columns
    shard_rows: int = SHARD_ROWS
    translate: bool = False
    spans: bool = False
    precision: Precision = "auto"
    reads: Reads | None = None


class ShardInput(NamedTuple):
    rows: Stored | Output
    size: int
    kept: Stored | None = None
    foreign: int = 0
    """The distinct texts to translate, where they were counted."""


class Voted(NamedTuple):
    shard: Shard
    scores: list[Output]


def plan_scoring(graph: Graph, request: ScoreRequest) -> Job:
    model = request.model.model_copy(update={"reads": request.reads or request.model.reads})
    translator = (
        graph.llm("--translate", "train a model on labelled rows in their language") if request.translate else None
    )
    shard_inputs = _shard_dumps(graph, request)
    shards = tuple(
        voted.shard
        for voted in add_scoring(
            graph, model, shard_inputs, "shard", request.precision, translator, spans=request.spans
        )
    )
    predictions = Predictions(shards=shards, model=model.reference, **model.rule_fields)
    title = f"{dumps_title(request.dumps)} with {model.reference}"
    return graph.job("score", title, predictions=predictions, leaky=model.leaky)


def _shard_dumps(graph: Graph, request: ScoreRequest) -> list[ShardInput]:
    sources = open_dumps(graph, request.dumps, columns := _columns(request))
    if has_pictures(sources, columns):  # Any row of those may turn out to need translating.
        shards = add_reading(graph, sources, columns, request.shard_rows)
        return [ShardInput(shard.rows, shard.size, shard.kept, foreign=shard.size) for shard in shards]
    tables = read_shards(sources, columns, request.shard_rows)
    return [store_shard(graph, table, count_foreign=request.translate and graph.dry_run) for table in tables]


def _columns(request: ScoreRequest) -> Columns:
    """Results with spans carry the text, so it need not be kept a second time."""
    columns = request.columns
    if not request.spans:
        return columns
    is_named_text = name_key(columns.text or "text") == "text"
    return replace(
        columns,
        keeps_text=True,
        keep=tuple(name for name in columns.keep if not (is_named_text and name_key(name) == "text")),
    )


def plan_vote(graph: Graph, jobs: Sequence[Job], weights: Sequence[float]) -> Job:
    """The jobs' own tasks are in the graph too, so that a damaged result can be made again."""
    voters = [models.with_tuning(graph.store, job, job.predictions) for job in jobs if job.predictions]
    first = voters[0] if voters else None
    for job in jobs:
        if not first or not job.predictions:
            raise InputError(f"Job {job.id} has no predictions to vote on. Give scoring jobs.")
        if set(job.predictions.labels.names) != set(first.labels.names):
            raise InputError(f"Jobs {jobs[0].id} and {job.id} have different labels, so they cannot be voted.")
        if [shard.rows for shard in job.predictions.shards] != [shard.rows for shard in first.shards]:
            raise InputError(
                f"Jobs {jobs[0].id} and {job.id} scored different rows. Score one dump, with one --shard-rows."
            )
        graph.include(task for task in job.tasks if task.step not in (steps.EVALUATE.name, steps.TUNE.name))
        graph.sources += job.sources
    if len(weights := weights or [1.0] * len(jobs)) != len(jobs):
        raise InputError(f"--weights has {len(weights)} numbers for {len(jobs)} jobs. Give one for each.")
    first, rule = voters[0], _mean_rule(voters, weights)
    # The first job's spans count the words that it scored, and the vote's rows carry any job's translation.
    translations = [{task.key for task in job.tasks_of(steps.TRANSLATE)} for job in jobs]
    no_spans = {"spans": None} if any(each - translations[0] for each in translations) else {}
    shards = []
    for number, shard in enumerate(first.shards):
        by_member = [voter.shards[number].votes for voter in voters]
        votes = _add_vote(graph, shard.rows, by_member, weights, rule, "anything", f"jobs, shard {number + 1}")
        shards.append(shard.model_copy(update={"votes": votes} | no_spans))
    predictions = Predictions(shards=tuple(shards), **rule.rule_fields)
    return graph.job("vote", f"{len(jobs)} jobs", predictions=predictions, leaky=any(job.leaky for job in jobs))


def store_shard(graph: Graph, table: pa.Table, *, count_foreign: bool = False) -> ShardInput:
    kept = table.drop_columns(SHARD.names)
    texts = table["text"].to_pylist() if count_foreign else []
    statuses = screened(texts, table["status"].to_pylist(), "english") if count_foreign else []
    foreign = len({text for text, status in zip(texts, statuses, strict=True) if status == NOT_ENGLISH})
    rows = graph.table(table.select(SHARD.names))
    return ShardInput(rows, table.num_rows, graph.table(kept) if kept.num_columns else None, foreign)


def shards_of(graph: Graph, training_rows: pa.Table, size: int = SHARD_ROWS) -> list[ShardInput]:
    table = training_rows.select(["id", "text"]).append_column("status", pa.repeat(OK, training_rows.num_rows))
    return [store_shard(graph, table.slice(start, size)) for start in range(0, table.num_rows, size)]


def add_scoring(
    graph: Graph,
    model: Model,
    shard_inputs: Sequence[ShardInput],
    name: str,
    precision: Precision = "auto",
    translator: str | None = None,
    *,
    spans: bool = False,
) -> list[Voted]:
    """One group of members after another, so that a worker's stay loaded. A shard's vote follows its last group."""
    scores: list[dict[int, Output]] = [{} for _ in shard_inputs]
    found_spans: dict[int, Output] = {}
    weights, voted = [member.weight for member in model.members], []
    for kind, places, params in member_groups(model, precision, spans=spans):
        members = [model.members[place] for place in places]
        who = members[0].title if len(members) == 1 else f"{len(members)} members"
        for number, (part, by_member) in enumerate(zip(shard_inputs, scores, strict=True), 1):
            title = f"{name} {number}" if len(shard_inputs) > 1 else name
            rows: Source = part.rows
            if translator:
                rows = graph.add(steps.TRANSLATE, translate_params(translator), {"rows": rows}, title, ROWS_FILE)
                graph.llm_calls[rows.task] = part.foreign
            outputs = kind.add_scoring(graph, members, rows, part.size, params, f"{who}, {title}")
            by_member |= zip(places, outputs, strict=True)
            if params.vote.spans:
                found_spans[number] = Output(task=outputs[0].task, name=SPANS_FILE)
            if len(by_member) == len(model.members):
                ordered = [by_member[place] for place in sorted(by_member)]
                votes = _add_vote(graph, rows, ordered, weights, model, model.reads, title)
                shard = Shard(
                    rows=part.rows, size=part.size, kept=part.kept, votes=votes, spans=found_spans.get(number)
                )
                voted.append(Voted(shard, ordered))
    return voted


def add_whole_scoring(graph: Graph, model: Model, rows: pa.Table, title: str) -> Voted:
    """Training rows, as one shard."""
    [voted] = add_scoring(graph, model, shards_of(graph, rows, len(rows)), title)
    return voted


def label_params(rule: DecisionRule) -> LabelParams:
    return LabelParams(labels=rule.labels.names, threshold=rule.label_thresholds if rule.thresholds else rule.threshold)


def _mean_rule(voters: Sequence[DecisionRule], weights: Sequence[float]) -> DecisionRule:
    """Thresholds are averaged as the probabilities are. The vote backs off if every voter does."""

    def mean(thresholds: Sequence[float]) -> float:
        return round(fmean(thresholds, weights), 6)

    own = dict.fromkeys(name for voter in voters for name in voter.thresholds)
    return DecisionRule(
        labels=voters[0].labels,
        threshold=mean([voter.threshold for voter in voters]),
        thresholds={name: mean([voter.thresholds.get(name, voter.threshold) for voter in voters]) for name in own},
        back_off=all(voter.back_off for voter in voters),
    )


def _add_vote(
    graph: Graph,
    rows: Source,
    by_member: Sequence[Output],
    weights: Sequence[float],
    rule: DecisionRule,
    reads: Reads,
    title: str,
) -> Output:
    back_off = DecisionRule(**rule.rule_fields) if rule.back_off else None
    params = VoteParams(**dict(label_params(rule)), weights=list(weights), reads=reads, back_off=back_off)
    return graph.add(steps.VOTE, params, {"rows": rows} | numbered("scores", by_member), title, VOTES_FILE)
