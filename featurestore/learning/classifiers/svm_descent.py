"""A linear support vector machine by descent on one dual weight at a time, which needs no matrix between rows."""

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.compiling import compiled
from featurestore.errors import DataError

_MOST_PASSES = 20_000
"""Over all the rows. It takes a very large C, or columns of very uneven scale, to need as many."""


def descend(rows: Matrix, chosen: Indices, positive: Mask, costs: Vector, tolerance: float) -> Vector:
    """Weights and bias (p + 1,) for the `chosen` (s,) of the rows (n, p), which have the given sides and costs (s,).

    The bias is one more weight, whose penalty is centred on its last value after each pass. At rest it has none.
    """
    signs, duals = np.where(positive, 1.0, -1.0), np.zeros(len(chosen))
    centre, lengths = _spread(rows, chosen)
    # However small C is, one row too many on a side must move the bias by more than the tolerance.
    stiffness = max(float(lengths.mean()) / 100, 0.1 / float(costs.mean()))
    plane, curvatures = np.zeros(rows.shape[1] + 1, rows.dtype), lengths + stiffness
    random, budget = np.random.RandomState(0), _MOST_PASSES * len(chosen)
    active, worst, goal, due, caution = np.arange(len(chosen)), np.inf, np.inf, 0, 1
    while budget > 0:
        random.shuffle(active)
        is_whole, budget = len(active) == len(chosen), budget - max(len(active), 100)
        clearly = worst * caution
        kept, worst = _pass(rows, chosen, signs, costs, centre, curvatures, stiffness, active, clearly, duals, plane)
        plane[-1] += (drift := stiffness * float(duals @ signs))
        active, worst = active[:kept], max(worst, abs(drift))
        if is_whole and worst < tolerance:
            return np.append(plane[:-1], plane[-1] - plane[:-1] @ centre)
        if is_whole:
            goal, due = max(worst / 10, tolerance / 2), budget - 10 * len(chosen)
        elif worst < goal or budget < due or not kept:
            # Rows that were set aside may have come inside the margin. Fewer are each time, so that this cannot cycle.
            active, worst, caution = np.arange(len(chosen)), 10 * goal, caution + 1
    raise DataError("The SVM did not converge. Standardise the features, or lower c.")


@compiled(fastmath=True)
def _spread(rows: Matrix, chosen: Indices) -> tuple[Vector, Vector]:
    """Their mean (p,) and squared distances (s,) from it. Descent crawls on rows that are not centred."""
    total, lengths = np.zeros(rows.shape[1]), np.zeros(len(chosen))
    for i in chosen:
        for r in range(len(total)):
            total[r] += rows[i, r] / len(chosen)
    for k, i in enumerate(chosen):
        for r in range(len(total)):
            lengths[k] += (rows[i, r] - total[r]) ** 2
    return total.astype(rows.dtype), lengths


@compiled(fastmath=True)
def _pass(
    rows: Matrix,
    chosen: Indices,
    signs: Vector,
    costs: Vector,
    centre: Vector,
    curvatures: Vector,
    stiffness: float,
    active: Indices,
    clearly: float,
    duals: Vector,
    plane: Vector,
) -> tuple[int, float]:
    """Step on each active row. Those not `clearly` at a bound move to the front: their count, and the worst slope."""
    kept, worst = 0, 0.0
    for k in active:
        row, product = rows[chosen[k]], rows.dtype.type(0)
        for r in range(len(row)):
            product += (row[r] - centre[r]) * plane[r]
        slope = signs[k] * (product + plane[-1]) - 1
        is_held = (duals[k] == 0 and slope >= 0) or (duals[k] == costs[k] and slope <= 0)
        if not is_held:
            worst, dual = max(worst, abs(slope)), min(max(duals[k] - slope / curvatures[k], 0), costs[k])
            step, duals[k] = rows.dtype.type((dual - duals[k]) * signs[k]), dual
            for r in range(len(row)):
                plane[r] += step * (row[r] - centre[r])
            plane[-1] += step * stiffness
        if not is_held or abs(slope) <= clearly:
            active[kept], kept = k, kept + 1
    return kept, worst
