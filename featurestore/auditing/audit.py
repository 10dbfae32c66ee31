"""`audit`: what in a dataset could flatter a score, from the store alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices
from featurestore.auditing.shortcuts import MAX_CLASSES, MIN_PER_CLASS, Shortcut, probe
from featurestore.cohorts.cohort import readable
from featurestore.cohorts.copies.finding import find_copies
from featurestore.cohorts.copies.found import Copies
from featurestore.cohorts.copies.known import lack_images
from featurestore.cohorts.grouping import with_patients
from featurestore.cohorts.hash_order import in_hash_order
from featurestore.cohorts.outdated import outdated_notes
from featurestore.cohorts.patients import CommonIds, with_folder_patients
from featurestore.datasets.dataset import Dataset
from featurestore.feedback import note
from featurestore.learning.metrics import METRICS
from featurestore.learning.targets import Classes
from featurestore.specs import SURVEY
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table
from featurestore.wording import counted, examples

_SHOWN = 10


@dataclass(frozen=True)
class Overlap:
    """Images of this dataset, and their twins in the other."""

    paths: list[str]
    labels: list[str]
    other_paths: list[str]
    other_labels: list[str]


@dataclass(frozen=True, repr=False)
class Audit(Summarised):
    """What `audit` found."""

    dataset: str
    images: int
    patients: int
    classes: dict[str, int]
    splits: list[str]
    duplicates: list[list[str]]
    """Sets of copies and near-copies."""
    conflicts: list[list[str]]
    """Those sets whose labels differ."""
    leaks: list[list[str]]
    """Sets of copies, or of one patient's images, that lie in more than one of the dataset's own splits."""
    shortcuts: list[Shortcut]
    against: str | None
    overlap: list[Overlap]
    common_patient_ids: int | None
    """How many ids the other dataset uses too; None where they cannot be compared."""
    caveats: list[str]
    """What the search for copies could not look for."""
    has_images: bool = True

    def summary(self) -> list[Table | str]:
        return [f"Audit of {self.dataset}: {self.images:,} images.", *self.findings()]

    def findings(self) -> Iterator[Table | str]:
        yield self._balance()
        yield from self.links()
        yield from map(shortcut_sentence, self.shortcuts)
        if self.shortcuts and len(self.classes) > MAX_CLASSES:
            yield f"The probes saw {MAX_CLASSES} of the classes at most, drawn at random."
        if not self.has_images:
            yield "The shortcut probes need the images, and did not run."
        elif not self.shortcuts:
            yield f"The shortcut probes need two classes of {MIN_PER_CLASS} unrelated images or more, and did not run."

    def links(self) -> Iterator[Table | str]:
        """The patients, copies and leaks, which matter whatever is predicted."""
        if not self.patients:
            yield (
                "No patients were given. If one person has several images, they can lie on both sides of a split "
                "and raise the score. Name them with --group-column or --pattern when adding."
            )
        yield from self.caveats
        yield from _sets(
            "Copies and near-copies",
            self.duplicates,
            self._none("No copies or near-copies were found."),
            "are copies or near-copies of one another. Ungrouped folds would test on what they trained on; "
            "evaluate keeps each set on one side.",
        )
        yield from _sets(
            "Conflicting labels",
            self.conflicts,
            self._none("No image has conflicting labels."),
            "look the same but are labelled differently. No model can get them all right; check the labels.",
        )
        if len(self.splits) > 1:
            yield from _sets(
                "Leaks across splits",
                self.leaks,
                self._none("No copy or patient crosses the dataset's own splits."),
                "share a picture or a patient across the dataset's own splits. A plain score on those splits is too "
                "high; --cv split leaves such test images out.",
            )
        yield from self._overlap()
        if self.against and self.common_patient_ids is None:
            yield f"Patients were not compared with those of {self.against}: that takes ids that can be read in both."
        elif self.against:
            yield f"Of the patient ids, {self.common_patient_ids:,} are used in {self.against} too."

    def _none(self, finding: str) -> list[str]:
        """A sentence that says none was found, which a partial search does not earn."""
        return [] if self.caveats else [finding]

    def _balance(self) -> str:
        if not self.classes:
            return "No image has a label, so there is nothing to score yet."
        counts = Counter(self.classes).most_common()
        (most, high), (least, low) = counts[0], counts[-1]
        advice = " Rank by balanced accuracy, which a lopsided guess cannot raise." if high > 2 * low else ""
        return (
            f"Classes run from {high:,} images ({most}) to {low:,} ({least}). Always answering {most} scores "
            f"{high / sum(self.classes.values()):.1%}, the floor for any accuracy.{advice}"
        )

    def _overlap(self) -> Iterator[Table | str]:
        if self.against and not self.overlap:
            yield from self._none(f"No image has a twin in {self.against}.")
        elif self.against:
            yield (
                f"{sum(len(each.paths) for each in self.overlap):,} images have a twin in {self.against}, so the two "
                "are not independent; --test-dataset leaves the twins out of the score."
            )
            # Rare pairs of labels come first: they are the likely mislabellings.
            pairs = Counter((each.labels[0], each.other_labels[0]) for each in self.overlap)
            ordered = sorted(self.overlap, key=lambda each: pairs[each.labels[0], each.other_labels[0]])
            rows = [(each.paths[0], each.labels[0], each.other_paths[0], each.other_labels[0]) for each in ordered]
            yield _excerpt(f"Twins in {self.against}", ("image", "label", "twin", "its label"), rows)


def audit(store: StoreLike, dataset: str | None = None, against: str | None = None) -> Audit:
    """Look for what could flatter a score: copies, conflicting labels, leaks across splits, and shortcuts.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    dataset
        `NAME` or `NAME@VERSION`, which is needed where the store has several datasets.
    against
        Another dataset, in which to look for twins of this one's images.

    Returns
    -------
    Audit
        The `duplicates`, `conflicts` and `leaks` as sets of paths, the `shortcuts`, and any `overlap`.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.audit("store").conflicts
    []
    """
    store = Store.of(store)
    notes: list[str] = []
    wholes = [store.datasets.load(name) for name in ([dataset, against] if against else [dataset])]
    parts = [readable(store, with_folder_patients(each), notes) for each in wholes]
    for text in notes + outdated_notes(store, parts, [SURVEY]):
        note(text)
    return audit_rows(store, wholes, parts)


def audit_rows(store: Store, wholes: Sequence[Dataset], parts: Sequence[Dataset], probed: bool = True) -> Audit:
    """Of some readable rows of a dataset, and of any other that it is held against."""
    rows, other = parts[0], parts[1] if len(parts) > 1 else None
    common = CommonIds.of(*map(with_folder_patients, wholes)) if other else None
    rows = rows.take(in_hash_order(rows["hash"])[1].argsort(kind="stable"))
    own = find_copies(store, [rows], wholes[:1])
    across = find_copies(store, [rows, other], wholes) if other else own
    copies = own.groups
    groups = with_patients(copies, [rows])
    labelled = np.flatnonzero(rows["label"] != "")
    classes = dict(sorted(Counter(rows["label"][labelled]).items()))
    places = {label: place for place, label in enumerate(classes)}
    target = Classes(np.array([places[label] for label in rows["label"][labelled]], int))

    def paths(sets: list[list[int]], mixed: str | None = None) -> list[list[str]]:
        chosen = [each for each in sets if not mixed or len(set(rows[mixed][each]) - {""}) > 1]
        return sorted(sorted(rows["path"][each]) for each in chosen)

    return Audit(
        dataset=rows.name,
        images=len(rows),
        patients=len(set(rows["group"]) - {""}),
        classes=classes,
        splits=sorted(set(rows["split"]) - {""}),
        duplicates=paths(_members(copies)),
        conflicts=paths(_members(copies), "label"),
        leaks=paths(_members(groups), "split"),
        shortcuts=[] if lack_images(rows) or not probed else probe(store, rows, groups, labelled, target),
        against=other.name if other else None,
        overlap=_overlap(across, rows, other) if other else [],
        common_patient_ids=len(common.ids) if common else None,
        caveats=across.caveats(),
        has_images=not lack_images(rows),
    )


def _overlap(copies: Copies, rows: Dataset, other: Dataset) -> list[Overlap]:
    found = []
    for members in _members(copies.groups):
        own, twins = [i for i in members if i < len(rows)], [i - len(rows) for i in members if i >= len(rows)]
        if own and twins:
            sides = (part[name][at] for part, at in ((rows, own), (other, twins)) for name in ("path", "label"))
            found.append(Overlap(*map(list, sides)))
    return sorted(found, key=lambda each: each.paths)


def _members(groups: Indices) -> list[list[int]]:
    """The rows of each group that has more than one."""
    members = defaultdict(list)
    for row in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        members[groups[row]].append(row)
    return list(members.values())


def _sets(title: str, sets: list[list[str]], none: list[str], some: str) -> Iterator[Table | str]:
    if not sets:
        yield from none
        return
    yield f"{sum(map(len, sets)):,} images in {counted(len(sets), 'set')} {some}"
    rows = [(first, examples(others)) for first, *others in sets]
    yield _excerpt(title, ("image", "with"), rows)


def _excerpt(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    return Table(title, columns, rows).shortened(_SHOWN, "`fstore audit --json`")


def shortcut_sentence(shortcut: Shortcut) -> str:
    form = ".0%" if (metric := METRICS[shortcut.metric]).is_share else ".2f"
    scores = f"{shortcut.score:{form}} {metric.title}, where chance is {shortcut.chance:{form}}"
    if shortcut.warning:
        return (
            f"Warning: the {shortcut.cue} alone can tell the label, at {scores}. The images may come from different "
            "sources, and a high score may not carry over to new images."
        )
    return f"The {shortcut.cue} alone gives {scores}. A model must do clearly better than that to mean anything."
