"""Who was studied: the table of the cohort."""

from collections.abc import Iterator, Mapping

import numpy as np

from featurestore.arrays import Array, Indices, Mask
from featurestore.cohorts.cohort import columns_in
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.numbers import (
    are_unknown,
    binned_column,
    categories,
    holds_numbers,
    numbers_of,
    without_gaps,
)
from featurestore.learning.pooling import members
from featurestore.reporting.characteristics import NOTHING, Characteristic, Kinds, Measurement
from featurestore.reporting.document import Item
from featurestore.reporting.subject import Subject
from featurestore.tables import Table
from featurestore.tasks.covariates import Covariate
from featurestore.tasks.posing import has_gaps

_MOST_CLASSES, _MOST_CODES = 6, 5


def described_cohort(subject: Subject) -> Iterator[Item]:
    task, positive = subject.run.findings.task, subject.run.findings.request.positive
    truth, used = _truth(subject), subject.trained | subject.tested
    sides: dict[str, Mask] = {}
    if 0 < len(task.classes) <= _MOST_CLASSES:
        sides = {name: truth == place for place, name in enumerate(task.classes)}
        column = "".join(subject.run.findings.request.target).partition(":")[0] or "class"
        sides = {f"{column}: {name}": rows for name, rows in sides.items()}
    elif positive:
        ticks = task.ticks_for(positive, truth)
        sides = {f"with {positive}": ticks == 1, f"without {positive}": ticks == 0}
    yield _table(subject, "Cohort", truth, {"all": used} | {name: used & rows for name, rows in sides.items()})
    if len(subject.run.arrays["fold"]) == 1:
        yield _table(subject, "Training and test sets", truth, {"training": subject.trained, "test": subject.tested})


def _truth(subject: Subject) -> Array:
    """For each row, that of its unit. A unit of several classes counts once for each, as it is scored."""
    task, units = subject.run.findings.task, subject.run.arrays.get("unit")
    if units is None or task.classes:
        return task.scored_truth(subject.truth, units, subject.run.findings.request.positive)
    units = members(units, subject.tested.astype(int))[1]
    return np.asarray(task.unit_truth(subject.truth, units)[units])


def _table(subject: Subject, title: str, truth: Array, sides: Mapping[str, Mask]) -> Table:
    run, patients, unit = subject.run, subject.rows["group"], subject.unit
    keys = [run.arrays.get("unit", np.arange(len(truth))), *[truth] * bool(run.findings.task.classes)]
    characteristics = [subject.portrayal.target(truth), *_characteristics(subject)]

    def column(rows: Indices) -> list[tuple[str, str | None]]:
        units, known = members(*(key[rows] for key in keys))[1], patients[rows] != ""
        counts = {"images": len(rows)}
        if any(patients):
            counts["patients"] = len(set(patients[rows][known]))
        if any(patients) and not all(patients):
            counts["images of no known patient"] = int((~known).sum())
        if "unit" in run.arrays:
            counts[f"units ({unit})"] = int(units.max()) + 1
        lines = [line for each in characteristics for line in each.cells(rows, units)]
        return [*((name, f"{count:,}") for name, count in counts.items()), *lines]

    columns = {name: column(np.flatnonzero(rows)) for name, rows in sides.items() if rows.any()}
    lines = [
        [line[0][0], *(NOTHING if cell is None else cell for _, cell in line)]
        for line in zip(*columns.values(), strict=True)
        if any(cell is not None for _, cell in line)
    ]
    caption = "Shares and medians are of images."
    if "unit" in run.arrays:
        caption = f"Shares and medians are of units, one for each {unit}"
        caption += (
            " and class that it holds" * bool(run.findings.task.classes) + ". A unit's number is its images' mean."
        )
    caption += " No patients were given." * (not any(patients))
    gaps = any(line[0].endswith(": missing") for line in lines)
    caption += " Images that were left out are not counted." + " No value is missing." * (not gaps)
    return Table(title, ("characteristic", *columns), lines, caption)


def _characteristics(subject: Subject) -> Iterator[Characteristic]:
    """Of the covariates and the `--by` columns. Numbers get a median, and counts for any bins or a few codes."""
    request, rows = subject.run.findings.request, subject.rows
    covariates, by = columns_in(request.covariates, rows), columns_in(request.by, rows)
    for name in dict.fromkeys([*covariates, *(binned_column(rows, column)[0] for column in by)]):
        cells = rows[name]
        if _is_measured(rows, name):
            yield Measurement(name, numbers_of(cells, name))
            yield from (_counted(rows, each) for each in by if each != name == binned_column(rows, each)[0])
        elif name in covariates and (covariate := Covariate.of(name, cells)).kinds:
            yield Kinds(name, covariate.values(cells), covariate.kinds)
        else:
            yield _counted(rows, name)


def _is_measured(rows: Dataset, name: str) -> bool:
    kinds = np.array(list(set(rows[name])), object)
    if not holds_numbers(kinds) or len(kinds) <= _MOST_CODES:
        return False
    return all(holds_numbers(np.array([kind], object)) for kind in kinds[~are_unknown(kinds)])


def _counted(rows: Dataset, column: str) -> Kinds:
    cells, kinds = categories(rows, column)
    known = set(without_gaps(cells, has_gaps([rows], [column]))) - {""}
    places = {kind: place for place, kind in enumerate(kind for kind in kinds if kind in known)}
    return Kinds(
        binned_column(rows, column)[0], np.array([places.get(cell, np.nan) for cell in cells], float), list(places)
    )
