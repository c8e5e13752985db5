"""The stages that make new training rows, within a training job or as a job of their own."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.plans.scoring import add_scoring, label_params, shards_of
from pctl.scheduler.plans.training_rows import add_gathering
from pctl.scheduler.recipes import Recipe, assigned
from pctl.shared import steps
from pctl.shared.datasets.rare_labels import rare_rows
from pctl.shared.errors import InputError
from pctl.shared.labels.label_set import LabelSet
from pctl.shared.params.augment import Paraphrase, Synonyms, SynonymsParams, paraphrase_params
from pctl.shared.records.job import Job
from pctl.shared.records.model import Model
from pctl.shared.records.schemas import ROWS_FILE
from pctl.shared.records.tasks import Output
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.labelled import read_training, read_unlabelled
from pctl.shared.wordnet import find_wordnet

_PARAPHRASE_ROWS = 250  # Enough to keep an endpoint busy, and few enough to share among workers.


def plan_rewording(
    graph: Graph, file: str, method: str, labels: LabelSet, columns: Columns, assignments: Sequence[str]
) -> Job:
    recipe = assigned(Recipe(), ["copies=3", *assignments], [method])
    rows = read_training(graph.local(file), labels, columns)
    new_rows = add_synonyms(graph, rows, recipe.synonyms) if method == "synonyms" else []
    new_rows += add_paraphrases(graph, rows, recipe.paraphrase, labels) if method == "paraphrase" else []
    if not new_rows:
        raise InputError(f"No row of {file} would be reworded. Raise --set rare_share or --set copies.")
    return _job(graph, file, method, new_rows)


def plan_pseudo_labels(graph: Graph, file: str, model: Model, columns: Columns) -> Job:
    rows = read_unlabelled(graph.local(file), columns)
    return _job(graph, file, "pseudo-labels", add_pseudo_labels(graph, rows, model))


def add_synonyms(graph: Graph, rows: pa.Table, settings: Synonyms) -> list[Output]:
    if not settings.copies:
        return []
    if not graph.settings.broker:  # On a cluster it is the workers that need it, and the step says so.
        find_wordnet()
    return [graph.add(steps.SYNONYMS, SynonymsParams(settings=settings), {"rows": graph.table(rows)}, "", ROWS_FILE)]


def add_paraphrases(graph: Graph, rows: pa.Table, settings: Paraphrase, labels: LabelSet) -> list[Output]:
    if not settings.copies:
        return []
    params = paraphrase_params(settings, labels, graph.llm("Paraphrasing", "skip it with --set paraphrase.copies=0"))
    chosen, new_rows = rare_rows(rows, settings.rare_share), []
    for start in range(0, chosen.num_rows, _PARAPHRASE_ROWS):
        part = chosen.slice(start, _PARAPHRASE_ROWS)
        title = f"rows {start + 1} to {start + part.num_rows}"
        new_rows.append(graph.add(steps.PARAPHRASE, params, {"rows": graph.table(part)}, title, ROWS_FILE))
        graph.llm_calls[new_rows[-1].task] = settings.calls(part.num_rows)
    return new_rows


def add_pseudo_labels(graph: Graph, rows: pa.Table, model: Model, title: str = "unlabelled") -> list[Output]:
    """Groups cannot be trained on, so there is no back-off here."""
    return [
        graph.add(
            steps.PSEUDO_LABEL,
            label_params(model),
            {"rows": shard.rows, "votes": shard.votes},
            f"{title}, part {number}",
            ROWS_FILE,
        )
        for number, (shard, _) in enumerate(add_scoring(graph, model, shards_of(graph, rows), title), 1)
    ]


def _job(graph: Graph, file: str, method: str, new_rows: Sequence[Output]) -> Job:
    return graph.job(
        "augment", f"{method} of {Path(file).name}", new_rows=add_gathering(graph, new_rows, None, "new rows")
    )
