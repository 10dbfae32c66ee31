"""Linear discriminant analysis."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from featurestore.arrays import Matrix
from featurestore.learning.learner import Classifier, Linear, Shape, Solution, Training
from featurestore.learning.linalg import solve_positive, solve_ridged
from featurestore.learning.statistics import Design, log_priors
from featurestore.learning.targets import Classes, Target, Ticks


@dataclass(unsafe_hash=True, kw_only=True)
class Lda(Classifier):
    """Gaussian classes with one covariance, (1 - s) S + s mean(diag S) I; s is p / (p + 4n) unless given."""

    shrinkage: Annotated[float, Meta(ge=0, le=1)] | None = None
    balanced: bool = False

    targets = Classes, Ticks

    @property
    def _is_unshrunk(self) -> bool:
        return self.shrinkage is not None and self.shrinkage < _TINY

    @property
    def streams(self) -> bool:
        return not self._is_unshrunk

    def learns(self, kind: type[Target]) -> bool:
        return super().learns(kind) and (kind is Classes or not self._is_unshrunk)

    def memory(self, shape: Shape) -> int:
        copies = 8 * shape.held * self._is_unshrunk
        return super().memory(shape) + copies + (4 * shape.groups + 24) * min(shape.n, shape.p) ** 2

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        shrinkage = design.p / (design.p + 4 * design.n) if self.shrinkage is None else self.shrinkage
        if isinstance(training.target, Ticks):
            return _each_finding(design, training.target.values, shrinkage)
        means, variances = design.class_moments()
        priors = log_priors(design.labels, self.balanced)
        # With no spread inside any class, a nominal one makes this the nearest class mean.
        ridge = shrinkage * (float(np.exp(priors) @ variances.mean(axis=1)) or 1e-6)
        solve = _by_svd if self._is_unshrunk else _by_scatter if design.p <= design.n else _by_gram
        weights = solve(design, self.balanced, 1 - shrinkage, ridge, means.T)
        return Linear(design.scalers, weights, priors - np.vecdot(means, weights.T) / 2)


_TINY = 1e-3
"""Below this shrinkage, a float32 covariance is too coarse to invert."""


def _fine_enough(covariance: Matrix, shrinkage: float) -> Matrix:
    """The default shrinkage is tiny only with very many rows, whose rounding errors have averaged out."""
    return covariance.astype(np.float64) if shrinkage < _TINY else covariance


def _each_finding(design: Design, ticks: Matrix, shrinkage: float) -> Linear:
    """The log odds of every finding, from ticks (n, k) and one factoring.

    With d between its two means and q the product of their priors, a finding's pooled covariance is the total one
    less q d dᵀ. By Sherman and Morrison, that changes only the length of its weights.
    """
    share, keep = ticks.mean(axis=0), 1 - shrinkage
    both = share * (1 - share)
    contrasts = (ticks - share) / (design.n * both)
    gaps = design.transposed_times(contrasts).astype(np.float64)
    within = design.variances().mean() - both * np.square(gaps).mean(axis=0)
    ridges = shrinkage * np.maximum(within, 1e-6 * (design.variances().mean() or 1))
    wide = design.p > design.n
    total = design.gram(design.dtype) if wide else _fine_enough(design.squares(), shrinkage)
    total *= keep / design.n
    solved = solve_ridged(total, ridges, contrasts if wide else gaps)
    weights = (design.transposed_times(solved) if wide else solved).astype(np.float64)
    weights /= np.maximum(1 - keep * both * (gaps * weights).sum(axis=0), 1e-6)
    return Linear(design.scalers, weights, np.log(share / (1 - share)) - (0.5 - share) * (gaps * weights).sum(axis=0))


def _by_scatter(design: Design, balanced: bool, keep: float, ridge: float, means: Matrix) -> Matrix:
    """(keep S + ridge I)⁻¹ M, for class means M (p, classes)."""
    covariance = _fine_enough(design.scatter(balanced), 1 - keep)
    covariance *= keep
    covariance[np.diag_indices(design.p)] += ridge
    return solve_positive(covariance, means)


def _by_gram(design: Design, balanced: bool, keep: float, ridge: float, means: Matrix) -> Matrix:
    """The same by Woodbury's identity, which with S = ZᵀZ needs only the (n, n) matrix ZZᵀ."""
    members = np.eye(design.classes)[design.labels]
    averages = (members / members.sum(axis=0)).T
    roots = np.sqrt(keep * design.target.weights(balanced) / design.n)[:, None]

    def centred(rows: Matrix) -> Matrix:
        return np.asarray(rows - members @ (averages @ rows))

    inner = roots * centred((roots * centred(design.gram())).T)
    inner[np.diag_indices(design.n)] += ridge
    duals = solve_positive(inner, roots * centred(design.times(means)))
    return (means - design.transposed_times(centred(roots * duals))) / ridge


def _by_svd(design: Design, balanced: bool, keep: float, ridge: float, means: Matrix) -> Matrix:
    """The same from Z itself; with no ridge, the pseudo-inverse."""
    residuals = np.hstack([part.residuals(design.target, balanced) for part in design.parts], dtype=np.float64)
    _, spread, axes = np.linalg.svd(residuals, full_matrices=False)
    real = spread > 10 * np.finfo(design.dtype).eps * spread[0]
    axes, along = axes[real], axes[real] @ means
    weights: Matrix = axes.T @ (along / (keep * spread[real, None] ** 2 + ridge))
    return weights + (means - axes.T @ along) / ridge if ridge else weights
