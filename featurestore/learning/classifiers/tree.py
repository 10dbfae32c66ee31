"""A decision tree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Classifier, Count, Rows, Shape, Solution, Training
from featurestore.learning.statistics import Design, Scaler, scaled, side_by_side
from featurestore.learning.targets import Prediction, class_weights, highest


class Node(NamedTuple):
    shares: Vector
    column: int = -1
    threshold: float = 0.0
    left: int = 0
    """The place of the child for values up to the threshold; the other child follows it."""


@dataclass(unsafe_hash=True, kw_only=True)
class Tree(Classifier):
    """CART with Gini impurity. Of equally good splits, the first column's wins."""

    leaf: Count = 3
    split: Count = 10
    depth: Count | None = None
    balanced: bool = False

    def memory(self, shape: Shape) -> int:
        return 10 * shape.n * shape.p

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        nodes = self._grow(design)
        return Branches(design.scalers, *map(np.array, zip(*(nodes[i] for i in range(len(nodes))), strict=True)))

    def _grow(self, design: Design) -> dict[int, Node]:
        weights = class_weights(design.labels, self.balanced)
        nodes: dict[int, Node] = {}
        pending = [(0, 0, np.arange(design.n), [part.order() for part in design.parts])]
        while pending:
            place, depth, rows, orders = pending.pop()
            mass = np.bincount(design.labels[rows], minlength=design.classes) * weights
            nodes[place] = Node(mass / mass.sum())
            if len(rows) < max(self.split, 2 * self.leaf) or np.count_nonzero(mass) == 1 or depth == self.depth:
                continue
            cut, orders = self._best_cut(design, weights, rows, orders)
            if cut is None:
                continue
            group, column, threshold = cut
            left = len(nodes) + len(pending)
            nodes[place] = Node(nodes[place].shares, design.columns[group].start + column, threshold, left)
            low = design.parts[group].rows[rows, column] <= np.float64(threshold)
            children = [(left, depth + 1, rows[low], orders), (left + 1, depth + 1, rows[~low], orders)]
            # Taking the smaller child first keeps few tables of sorted rows alive.
            pending += sorted(children, key=lambda child: -len(child[2]))
        return nodes

    def _best_cut(
        self, design: Design, weights: Vector, rows: Indices, orders: list[Indices]
    ) -> tuple[tuple[int, int, float] | None, list[Indices]]:
        """The best (group, column, threshold) for a node, and each group's sorted rows for its children.

        Trees of different combinations often meet the same node, so each group remembers its best cut there.
        """
        from featurestore.learning.classifiers.tree_search import search

        best, cut, node, narrowed = 0.0, None, rows.tobytes(), list(orders)
        for group, part in enumerate(design.parts):
            known = part.notebook(Tree, design.target, self.leaf, self.balanced)
            if node not in known:
                known[node], narrowed[group] = search(part.rows, design.labels, weights, rows, self.leaf, orders[group])
            purity, column, threshold = known[node]
            if purity > best:
                best, cut = purity, (group, column, threshold)
        return cut, narrowed


@dataclass(frozen=True, eq=False)
class Branches:
    """The fields of every `Node`, from the root on."""

    scalers: tuple[Scaler, ...]
    shares: Matrix
    columns: Indices
    thresholds: Vector
    lefts: Indices

    def __call__(self, test: Rows) -> Prediction:
        rows = side_by_side(scaled(test, self.scalers))
        at = np.zeros(len(rows), np.intp)
        while len(moving := np.flatnonzero(self.columns[at] >= 0)):
            here = at[moving]
            at[moving] = self.lefts[here] + (rows[moving, self.columns[here]] > self.thresholds[here])
        return highest(self.shares[at])
