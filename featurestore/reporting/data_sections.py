"""The parts of a report that look at the features and images behind the scores."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image

from featurestore.arrays import Indices
from featurestore.auditing.audit import audit_rows, shortcut_sentence
from featurestore.cohorts.cohort import gather
from featurestore.datasets.pictures import read_picture
from featurestore.errors import UnreadableImageError
from featurestore.learning.selectors.pca import Pca
from featurestore.learning.statistics import Block, Design, side_by_side
from featurestore.learning.targets import Classes
from featurestore.reporting import plots
from featurestore.reporting.document import Gallery, Item
from featurestore.reporting.subject import Subject
from featurestore.sources.image_source import SourceFile
from featurestore.sources.kinds import source_at
from featurestore.tables import Cell, Quantity, Share, Table, cell_text

_MOST_POINTS, _MOST_COLUMNS, _MOST_PANELS, _MOST_MISTAKES = 1500, 100, 6, 12


def selected(subject: Subject) -> Iterator[Item]:
    run = subject.run
    rank = next((rank for rank in (subject.rank, *range(1, len(run.results) + 1)) if len(run.selected(rank))), 0)
    if not rank:
        return
    names, folds = list(run.findings.groups), len(run.arrays["fold"])
    kept = run.selected(rank)
    places = np.arange(len(kept)) - kept[:, 0].searchsorted(kept[:, 0])
    counts, depths = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for (_, group, column), place in zip(kept.tolist(), places.tolist(), strict=True):
        counts[group, column] += 1
        depths[group, column] += place + 1
    best = sorted(counts, key=lambda key: (-counts[key], depths[key]))[:_MOST_COLUMNS]
    what = f"{run.result(rank).features} {run.result(rank).select}"
    yield Table(
        f"Columns kept most often: {what}",
        ("feature group", "column", "folds", "mean rank"),
        [(names[key[0]], key[1], Share(counts[key] / folds), depths[key] / counts[key]) for key in best[:15]],
        f"{len(kept) / folds:,.0f} columns a fold on average; {len(counts):,} were kept at least once.",
    )
    rows = _sample(subject)
    matrices = {group: subject.sample(names[group], rows) for group in {group for group, _ in best}}
    values = np.column_stack([matrices[group][:, column] for group, column in best])
    labels, classes = subject.portrayal.strata(subject.truth[rows])
    yield "These plots show the rows that the columns were selected on, so they flatter the separation."
    yield plots.boxes(f"Selected features by target: {what}", values, labels, classes[:_MOST_PANELS])
    if len(best) > 1:
        axes = [f"{names[group]}, column {column}" for group, column in best[:2]]
        yield plots.scatter("The first two selected features", values[:, :2], labels, classes, axes)


def feature_map(subject: Subject) -> Iterator[Item]:
    if not subject.groups:
        return
    rows = _sample(subject)
    values = side_by_side([subject.sample(name, rows) for name in subject.groups])
    labels, names = subject.portrayal.strata(subject.truth[rows])
    points = Pca(top=2).learn(Design([Block(values)], Classes(labels), "standard"))(values)
    if points.shape[1] == 2:
        title = f"Map of {'+'.join(subject.groups)}: {len(rows):,} images"
        yield plots.scatter(title, points, labels, names, ("first principal component", "second"))


def audited_rows(subject: Subject) -> Iterator[Item]:
    """Of the rows that the run chose, under the labels that it gave them."""
    findings = subject.run.findings
    ungrouped = replace(findings.request, groups=False, pool=None)  # the audit finds the links itself
    parts = gather(subject.store, subject.dataset, ungrouped, ungrouped, subject.external).parts
    audit = audit_rows(subject.store, subject.datasets, parts, probed=bool(findings.task.classes))
    if findings.task.classes:
        yield from audit.findings()
        return
    yield from audit.links()
    yield from map(shortcut_sentence, findings.shortcuts)
    if not findings.shortcuts:
        yield "No shortcut probe ran. That takes the images, their groups, and a score that beats the baseline."


def mistakes(subject: Subject) -> Iterator[Item]:
    run, place, pooled = subject.run, subject.rank - 1, bool(subject.run.findings.request.pool)
    tally, paths, hashes = run.scored if pooled else run.tally, run.texts("path"), run.texts("hash")
    sizes, truths, answers = subject.portrayal.faults(tally.only(slice(place, place + 1)))
    worst: dict[int, tuple[str, Cell, Cell, float]] = {}
    for entry in np.argsort(-sizes, kind="stable")[: (sizes >= 0).sum()].tolist():
        row = tally.rows[entry]
        worst.setdefault(row, (paths[row], truths[entry], answers[entry], Quantity(sizes[entry])))
        if len(worst) == _MOST_MISTAKES:
            break
    if not worst:
        yield f"{subject.result.name} made no mistake."
        return
    name, size, caption = subject.portrayal.fault_words
    caption += " Wrong labels tend to show up here." + " Each pooled unit goes by one of its images." * pooled
    yield Table(f"{name}: {subject.result.name}", ("image", "label", "predicted", size), list(worst.values()), caption)
    if subject.pictures:
        source = subject.images or source_at((subject.external or subject.dataset).root)
        there = source.present([path for path, *_ in worst.values()])
        found = [
            (picture, f"{path}: {cell_text(label)}, taken for {cell_text(guess)}")
            for row, (path, label, guess, _) in worst.items()
            if path in there and (picture := _picture(SourceFile(source, path), hashes[row]))
        ]
        yield Gallery(found)
        if len(found) < len(worst):
            yield f"{len(worst) - len(found)} of these images are not at hand. Give their folder with --images."


def _picture(file: SourceFile, digest: str) -> bytes | None:
    """A small JPEG of the file, if it is still the one that was scored."""
    with suppress(UnreadableImageError):
        if picture := read_picture(file, digest):
            picture.image.thumbnail((256, 256))
            # A new image carries none of the file's comments or profiles.
            Image.fromarray(np.asarray(picture.image)).save(jpeg := BytesIO(), "JPEG", quality=85)
            return jpeg.getvalue()
    return None


def _sample(subject: Subject) -> Indices:
    """Rows to plot. They are in the order of their hashes, so an even stride is a fair sample."""
    count = len(subject.run.arrays["label"])
    return np.arange(0, count, -(-count // _MOST_POINTS))
