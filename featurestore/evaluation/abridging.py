"""Which runs keep only a few probabilities of each prediction, which those are, and what scores take in memory."""

import numpy as np

from featurestore.arrays import Indices
from featurestore.learning.pooling import members, pool_rows
from featurestore.learning.tally import Tally
from featurestore.tasks.classification import MANY_CLASSES

MOST_SCORES = 5_000_000
"""Of one configuration. A run of many classes that has more is abridged."""
LIKELIEST = 5
"""So many of the highest probabilities are always among those kept."""
_BYTES_OF_A_PREDICTION = 160
"""For its row, truth, group and fold, and for what the metrics make of those."""


def kept_scores(predictions: int, classes: int, largest_unit: int = 1) -> int:
    """How many scores a run keeps of each prediction. Every image of a unit may add a true and a predicted class."""
    kept = LIKELIEST + 1 + 2 * largest_unit
    return kept if classes > max(MANY_CLASSES, 2 * kept) and predictions * classes > MOST_SCORES else classes


def kept_classes(tally: Tally, count: int, positive: int | None) -> Indices:
    """(e, count), for one fold of one configuration: the true, predicted and `positive` classes, and the likeliest.

    The images of a unit all keep the same classes, so that any of them can still vote and be averaged exactly.
    """
    units = np.arange(len(tally.rows)) if tally.units is None else members(tally.units)[1]
    claims = tally.scores[0].copy() if tally.units is None else pool_rows(tally.scores[0], units)
    claims[units, tally.truth] = claims[units, tally.predicted[0]] = np.inf
    if positive is not None:
        claims[:, positive] = np.inf
    return np.sort(claims.argpartition(-count, axis=1)[:, -count:], axis=1)[units]


def score_bytes(rows: int, classes: int, repeats: int, configurations: int, kept: int | None = None) -> int:
    """The most memory that a run's scores take at once, the sweep's raw ones included, if each repeat tests `rows`.

    `kept` is a trial's `kept_scores`; by default, that of a run which scores images by class.
    """
    kept = kept or kept_scores(rows * repeats, classes)
    swept = rows * classes * (repeats if kept == classes else 1)
    # Calibrating one fold of one configuration copies the scores of about four repeats at most.
    calibrating = 2 * min(swept, 4 * rows * classes)
    answers = rows * repeats * configurations * (8 * kept + 12 if kept == classes else 12 * kept + 28)
    # The answers are there twice while they are ranked or saved, by when the raw scores have gone.
    beside = max(8 * (swept * configurations + calibrating), answers)
    return answers + beside + _BYTES_OF_A_PREDICTION * rows * repeats
