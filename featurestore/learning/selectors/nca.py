"""Neighbourhood component feature selection, as MATLAB's `fscnca` has it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Count, Positive, Seed, Shape
from featurestore.learning.selectors.selector import Kept, Selector
from featurestore.learning.statistics import Design


@dataclass(unsafe_hash=True, kw_only=True)
class Nca(Selector):
    """One weight per column, fitted so that a row's soft nearest neighbour has its class.

    Keeps |w| > 0.02 max(1, max |w|) unless `top` or `threshold` is given. The penalty λ is 1/n unless given.
    """

    threshold: Annotated[float, Meta(ge=0)] | None = None
    penalty: Positive | None = None
    sigma: Positive = 1.0
    full: Count = 1000
    """Up to this many rows are fitted all at once by L-BFGS; more, by minibatches."""
    seed: Seed = 0

    def memory(self, shape: Shape) -> int:
        return 8 * shape.n * shape.p + 48 * min(shape.n, self.full) ** 2

    def learn(self, design: Design) -> Kept:
        rows, penalty = design.rows() / self.sigma, self.penalty or 1 / design.n
        if design.n <= self.full:
            weights = fit_full(rows, design.labels, penalty)
        else:
            weights = fit_minibatches(rows, design.labels, penalty, self.seed)
        return self.keep(weights, 0.02 * max(1, weights.max()) if self.threshold is None else self.threshold)


def objective(weights: Vector, rows: Matrix, labels: Indices, penalty: float) -> tuple[float, Vector]:
    """F(w) = λ |w|² - mean(p_i) and its gradient (p,), with p_ij ∝ exp(-Σ_r w_r² |x_ir - x_jr|)."""
    from featurestore.learning.pairwise import manhattan, weighted_gaps

    squares = np.maximum(weights**2, 1e-20)  # denormal numbers are slow
    chances = manhattan(rows * squares.astype(rows.dtype))
    np.fill_diagonal(chances, np.inf)
    chances = np.exp(np.maximum(chances.min(axis=1, keepdims=True) - chances, -50))
    chances /= chances.sum(axis=1, keepdims=True)
    same = labels[:, None] == labels
    right = np.sum(chances * same, axis=1, keepdims=True)
    pulls = chances * (right - same)
    pulls = np.triu(pulls + pulls.T, 1)
    first, second = np.nonzero(np.abs(pulls) > 1e-8)  # the rest change nothing, and are most of the pairs
    gaps = weighted_gaps(rows, first, second, pulls[first, second])
    return float(penalty * squares.sum() - right.mean(dtype=np.float64)), 2 * weights * (
        penalty - gaps / len(rows)
    )


def fit_full(rows: Matrix, labels: Indices, penalty: float) -> Vector:
    from scipy.optimize import minimize

    start = np.ones(rows.shape[1])
    found = minimize(
        objective, start, (rows, labels, penalty), "L-BFGS-B", jac=True, options={"maxiter": 500}
    )
    return np.abs(found.x)


def fit_minibatches(rows: Matrix, labels: Indices, penalty: float, seed: int) -> Vector:
    raise NotImplementedError
