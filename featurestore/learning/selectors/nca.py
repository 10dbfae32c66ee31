"""Neighbourhood component feature selection, as MATLAB's `fscnca` has it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Count, Kept, Positive, Seed, Selector, Shape
from featurestore.learning.statistics import Design

_ROUNDS, _ROUND = 20, 25
_STEPS, _BATCH, _RATE = 400, 512, 0.1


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
    return float(penalty * squares.sum() - right.mean(dtype=np.float64)), 2 * weights * (penalty - gaps / len(rows))


def fit_full(rows: Matrix, labels: Indices, penalty: float) -> Vector:
    """|w| (p,) by L-BFGS from w = 1, in rounds between which the dead columns are dropped."""
    from scipy.optimize import minimize

    live: Indices = np.arange(rows.shape[1])
    weights = np.ones(len(live))
    options: Any = {"maxiter": _ROUND, "ftol": 10 * float(np.finfo(rows.dtype).eps)}
    for _ in range(_ROUNDS):
        found = minimize(objective, weights[live], (rows, labels, penalty), "L-BFGS-B", True, options=options)
        weights[live] = np.abs(found.x)
        if found.nit < _ROUND:
            break
        rows, live = _without_dead(rows, live, weights, 0.005)
    return weights


def fit_minibatches(rows: Matrix, labels: Indices, penalty: float, seed: int) -> Vector:
    """|w| (p,) by exponentiated gradient steps, each on the neighbourhoods within one batch of rows.

    Multiplying the weights lets useless columns fade in tens of steps, where subtracting takes thousands. They
    start equal, at a size where a row has several likely neighbours: at w = 1 it has one, and no gradient.
    """
    from featurestore.learning.pairwise import manhattan

    live: Indices = np.arange(rows.shape[1])
    random, power = np.random.RandomState(seed), 0.0
    spread = float(manhattan(rows[random.permutation(len(rows))[:_BATCH]]).std())
    weights = np.full(len(live), 2 / (spread or 4) ** 0.5)
    for step in range(_STEPS):
        batch = random.permutation(len(rows))[:_BATCH]
        slopes = objective(weights[live], rows[batch], labels[batch], penalty)[1] / weights[live]
        power += (np.mean(slopes**2) - power) / min(step + 1, 10)
        rate = _RATE * min(1, 2 * (1 - step / _STEPS))
        weights[live] *= np.exp(-rate * np.clip(slopes / (power**0.5 or 1), -3, 3))
        rows, live = _without_dead(rows, live, weights, 0.02)
    return weights


def _without_dead(rows: Matrix, live: Indices, weights: Vector, level: float) -> tuple[Matrix, Indices]:
    """Drop the columns below `level` of the top weight, once they are a tenth. Their weights sink in their order."""
    alive = weights[live] >= level * weights.max()
    if alive.mean() > 0.9:
        return rows, live
    weights[np.setdiff1d(np.arange(len(weights)), live[alive])] *= 1e-3
    return rows.compress(alive, axis=1), live[alive]
