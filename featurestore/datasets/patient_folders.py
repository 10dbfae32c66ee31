"""The patients or slides that folders stand for, where nobody named any."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from featurestore.datasets.layout import CLASS_FOLDER, CONDITION_FOLDER, IMAGES_FOLDER, split_named
from featurestore.datasets.spelling import word_key

_Place: TypeAlias = tuple[str, str]
"""A folder, and the label of some of its images."""

_MANY = 5
_DIGITS = re.compile(r"\d+")
_CALLED_PATIENT = re.compile(r"(patient|subject)[_-]?\d+")
_PACKAGING = re.compile(
    r"(.*[_-])?(part|batch|chunk|shard|fold|split|set|archive|data|dataset|images?|imgs?|version)[_-]?\d*", re.I
)


def folder_patients(paths: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Each image's patient, as the `word_key` of one of its folders; an empty text where none is likely.

    That is the outermost folder, other than the class's, that has a number in its name and parts a class's images:
    `tumour/S12/1.png`, `9001/tumour/1.png`. Names without numbers count where a class has five or more.
    `a/1/` and `b/1/` are one patient, since joining two people cannot flatter a score and parting one can.
    """
    places = [(path.rpartition("/")[0], label) for path, label in zip(paths, labels, strict=True)]
    sizes = Counter(places)
    names = _spare_names(sizes)
    parting = _parting_names(names)
    patients = _numbered(names, parting) or _worded(names, parting)
    images = Counter(patient for place, patient in patients.items() for _ in range(min(sizes[place], 2)))
    if len(images) < 2 or max(images.values()) < 2 or _are_classes(patients, sizes):
        return [""] * len(paths)
    return [patients.get(place, "") for place in places]


def _are_classes(patients: dict[_Place, str], sizes: Counter[_Place]) -> bool:
    """Whether each folder has mostly one label and no other folder has, as where a table corrects class folders."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for (folder, label), patient in patients.items():
        labels[patient][label] += sizes[folder, label]
    main = {label for own in labels.values() for label, size in own.items() if label and 2 * size > own.total()}
    return len(main) == len(labels)


def _spare_names(sizes: Counter[_Place]) -> dict[_Place, list[str]]:
    """The names of each place's folders, without its class's and those that only package images."""
    names = {
        (folder, label): [word_key(name) for name in folder.split("/") if name and not _is_packaging(name)]
        for folder, label in sizes
    }
    in_class = [place for place, own in names.items() if word_key(place[1]) in own]
    # Where a table gives the labels, patient 1 may be of class 1 by chance.
    if 2 * sum(sizes[place] for place in in_class) > sum(size for (_, label), size in sizes.items() if label):
        for place in in_class:
            names[place].remove(word_key(place[1]))
    return names


def _is_packaging(name: str) -> bool:
    return bool(split_named(name) or IMAGES_FOLDER.fullmatch(name) or _PACKAGING.fullmatch(name))


def _is_no_patient(name: str) -> bool:
    return bool(CONDITION_FOLDER.fullmatch(name) or CLASS_FOLDER.fullmatch(name))


def _parting_names(names: dict[_Place, list[str]]) -> dict[str, set[str]]:
    """For each class, the names that some of its folders have and others lack."""
    folders = defaultdict(list)
    for (_, label), own in names.items():
        if own:
            folders[label].append(set(own))
    return {label: set.union(*own) - set.intersection(*own) for label, own in folders.items()}


def _numbered(names: dict[_Place, list[str]], parting: dict[str, set[str]]) -> dict[_Place, str]:
    """Names are compared without their numbers, so that the only patient of a rare class is found too."""
    ids = [name for own in parting.values() for name in own if _DIGITS.search(name) and not _is_no_patient(name)]
    if {"t1", "t2"} == set(ids):  # MRI sequences
        return {}
    ids = list(filter(_CALLED_PATIENT.fullmatch, ids)) or ids  # `2019/patient7`
    shapes = Counter(_DIGITS.sub("0", name) for name in set(ids))
    chains = [own for own in names.values() if own]
    wrappers = set.intersection(*map(set, chains)) if shapes else set()
    # An archive that was unpacked twice holds the patients again, in a folder that is like no other.
    outermost = {own[0] for own in chains}
    wrappers |= {own[0] for own in chains if own[1:] and own[1] in outermost and shapes[_DIGITS.sub("0", own[0])] == 1}
    return {
        place: name
        for place, own in names.items()
        for name in reversed(own)
        if name not in wrappers and _DIGITS.sub("0", name) in shapes
    }


def _worded(names: dict[_Place, list[str]], parting: dict[str, set[str]]) -> dict[_Place, str]:
    patients = {place: name for place, own in names.items() for name in reversed(own) if name in parting[place[1]]}
    in_class = Counter(label for label, _ in {(label, name) for (_, label), name in patients.items()})
    are_many = max(in_class.values(), default=0) >= _MANY
    return patients if are_many and not any(map(_is_no_patient, patients.values())) else {}
