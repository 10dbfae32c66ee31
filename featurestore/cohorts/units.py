"""The patients, slides or visits that `--score-by` counts and `--pool` learns from."""

from collections.abc import Sequence

import numpy as np

from featurestore.arrays import Indices, Texts
from featurestore.datasets.dataset import Dataset, stacked

IMAGE, GROUP = "image", "group"


def unit_keys(parts: Sequence[Dataset], column: str) -> Texts:
    """For the stacked rows. A value names a unit within one patient, since each may have a slide 1 or a left eye."""
    keys = [
        f"{patient or place}/{value}"
        for place, part in enumerate(parts)
        for patient, value in zip(part["group"], part[column], strict=True)
    ]
    return np.array(keys, object)


def patients_or_copies(parts: Sequence[Dataset], groups: Indices) -> Texts:
    """Each stacked row's patient, under the hash that the store knows them by; failing that, its first copy's hash."""
    patients = stacked(parts, "group")
    return np.where(patients == "", stacked(parts, "hash")[groups], patients)


def units_of(parts: Sequence[Dataset], groups: Indices, score_by: str) -> Indices | None:
    """A number for each stacked row's unit; None where images are scored."""
    if score_by == IMAGE:
        return None
    keys = patients_or_copies(parts, groups) if score_by == GROUP else unit_keys(parts, score_by)
    return np.unique(keys, return_inverse=True)[1]
