"""The rows that one model's stages may learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from pctl.scheduler.plans.graph import Graph, numbered
from pctl.scheduler.plans.training_data import Data
from pctl.scheduler.recipes import Recipe
from pctl.shared import steps
from pctl.shared.datasets.held_out import without, without_descendants
from pctl.shared.params.common import NoParams
from pctl.shared.records.files import Stored
from pctl.shared.records.schemas import ROWS_FILE
from pctl.shared.records.tasks import Output, Source


@dataclass(frozen=True, kw_only=True)
class TrainingRows:
    """A stage takes its rows from here, never straight from `data`: that keeps `held_out` unseen."""

    graph: Graph
    recipe: Recipe
    data: Data
    held_out: pa.Table
    """A fold's rows, or those that thresholds are tuned on."""
    augmented: Sequence[Output]
    """Synonym and paraphrase rows come from all the training rows, so that every fold shares them."""
    suffix: str
    """Tells these tasks' titles from those of another fold or round."""

    @property
    def has_first_stage(self) -> bool:
        return bool(self.recipe.first_stage.epochs and self.data.extra)

    @cached_property
    def labelled(self) -> pa.Table:
        return pa.concat_tables([self.data.train, *([] if self.recipe.extra.text_only else [self.data.extra])])

    @cached_property
    def unlabelled(self) -> pa.Table:
        dev = [self.data.dev] if self.recipe.pseudo_labels.evaluation_texts else []
        known = pa.concat_tables([self.labelled, self.held_out])
        return without(pa.concat_tables([self.data.unlabelled, *dev]), known)

    @cached_property
    def last_stage(self) -> Stored | Output:
        """What the members are fine-tuned on, and what the model keeps."""
        return self.stored(self.last_stage_rows, "training rows")

    def spans_of(self, rows: pa.Table) -> Stored | None:
        """The spans of those rows that have any and are not held out, by their text."""
        texts = [text for text in dict.fromkeys(self.unseen(rows)["text"].to_pylist()) if text in self.data.spans]
        if not (texts and self.recipe.span_weight):
            return None
        return self.graph.table(
            pa.table({"text": texts, "spans": [[span._asdict() for span in self.data.spans[text]] for text in texts]})
        )

    def unseen(self, rows: pa.Table) -> pa.Table:
        return without_descendants(rows, self.held_out, self._sources)

    def stored(self, given: pa.Table, title: str, aside: pa.Table | None = None) -> Stored | Output:
        """The given rows and the augmented ones, less `held_out` and `aside`."""
        unseen = pa.concat_tables([self.held_out, *([aside] if aside else [])])
        allowed = without_descendants(given, unseen, self._sources)
        if not self.augmented:
            return self.graph.table(allowed)
        # `gather` traces a row to its source through the rows beside it. So it gets `given` whole, and is told of
        # the rows whose source lies in another file. An augmented row may also say what a dev row says.
        traced_elsewhere = without(without(given, unseen), allowed)
        dev = self.data.dev.slice(0, 0 if self.recipe.pseudo_labels.evaluation_texts else None)
        parts: list[Source] = [self.graph.table(given), *self.augmented]
        return add_gathering(self.graph, parts, pa.concat_tables([dev, unseen, traced_elsewhere]), title + self.suffix)

    @property
    def last_stage_rows(self) -> pa.Table:
        if not self.data.train:
            return self.data.corpus
        own = self.data.train if self.has_first_stage else self.labelled
        return pa.concat_tables([own, self.data.corpus.slice(0, self.recipe.corpus.replay_rows)])

    @cached_property
    def _sources(self) -> list[pa.Table]:
        return [self.data.train, self.data.extra, self.data.validation]


def add_gathering(graph: Graph, parts: Sequence[Source], held_out: pa.Table | None, title: str) -> Output:
    inputs = numbered("rows", parts) | ({"held_out": graph.table(held_out)} if held_out else {})
    return graph.add(steps.GATHER, NoParams(), inputs, title, ROWS_FILE)
