"""From probabilities to labels and groups. Here the nodes are the labels and then the groups, each in their order."""

from collections.abc import Sequence, Set
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pctl.shared.labels.label_set import LabelSet
from pctl.shared.labels.thresholds import given_labels, reported


class Hierarchy:
    """A label set as a matrix. `thresholds` is a rule's `node_thresholds`, or a row of them for each text."""

    def __init__(self, labels: LabelSet) -> None:
        self.nodes = [*labels.labels, *labels.groups]
        self.leaves = len(labels.labels)
        lineages = [labels.with_ancestors([name]) for name in self.nodes]
        self.implies = np.array([[node in lineage for node in self.nodes] for lineage in lineages], np.float32)
        """1 where the column's node is the row's node, or one of its ancestors."""

    def with_ancestors(self, given: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """From rows by labels, or by nodes, to rows by nodes."""
        return given @ self.implies[: given.shape[1]] > 0

    def indicators(self, sets: Sequence[Set[str]]) -> NDArray[np.bool_]:
        """From each row's names to rows by nodes. A row has its labels' ancestors too."""
        distinct: dict[frozenset[str], int] = {}
        rows = [distinct.setdefault(frozenset(names), len(distinct)) for names in sets]
        given = np.array([[node in names for node in self.nodes] for names in distinct], np.bool_)
        return self.with_ancestors(given.reshape(-1, len(self.nodes))).take(rows, axis=0)

    def group_probabilities(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """That some label under each group applies, if the labels are independent."""
        absent = np.log(np.maximum(1 - reported(probabilities), 1e-12))
        return reported(1 - np.exp(absent @ self.implies[: self.leaves, self.leaves :]))

    def given(self, probabilities: ArrayLike, thresholds: ArrayLike) -> NDArray[np.bool_]:
        """Rows by nodes. A group is named only where nothing under it is."""
        of_labels, of_groups = np.split(np.asarray(thresholds), [self.leaves], axis=-1)
        labels = given_labels(probabilities, of_labels)
        if np.isinf(of_groups).all():
            return np.pad(labels, ((0, 0), (0, len(self.nodes) - self.leaves)))
        reached = np.hstack([labels, given_labels(self.group_probabilities(probabilities), of_groups)])
        given: NDArray[np.bool_] = reached & (reached @ self.implies == 1)
        return given

    def names(self, probabilities: ArrayLike, thresholds: ArrayLike) -> list[list[str]]:
        return [list(compress(self.nodes, row)) for row in self.given(probabilities, thresholds).tolist()]
