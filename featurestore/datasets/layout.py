"""Labels, splits and a dataset's own name, from the names of folders."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

from featurestore.datasets.spelling import word_key

IMAGES_FOLDER = re.compile(r"images?|imgs?|pngs?|jpe?gs?|dicoms?", re.I)

_SPLIT = re.compile(
    r"(?:seg_)?(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|dataset|images))?",
    re.I,
)
_Names: TypeAlias = tuple[str, ...]
_GENERIC = re.compile(r"data|datasets?|files|photos|pictures|raw|all|inputs?", re.I)


def split_named(name: str) -> str:
    """`train`, `val` or `test` for any of their spellings, and an empty text for other names."""
    found = _SPLIT.fullmatch(name.strip())
    return (found and found.lastgroup) or ""


def read_layout(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The label and the split of each path."""
    parents = [path.rpartition("/")[0] for path in paths]
    names = {parent: _telling_names(parent) for parent in set(parents)}
    cuts = _cut_at_splits(set(names.values()))
    classes = _classes(cuts)
    labels = {parent: classes[folder] for parent, folder in names.items()}
    splits = {parent: cuts[folder][1] for parent, folder in names.items()}
    return list(map(labels.__getitem__, parents)), list(map(splits.__getitem__, parents))


def _telling_names(folder: str) -> _Names:
    return tuple(name for name in folder.split("/") if name and not IMAGES_FOLDER.fullmatch(name))


def _cut_at_splits(folders: Collection[_Names]) -> dict[_Names, tuple[_Names, str, _Names]]:
    """For each folder: the names above its split, the split, and the names below."""
    children: dict[_Names, set[str]] = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)

    def is_split(folder: _Names) -> bool:
        """Beside `bus` and `car`, a `train` that holds images is a class."""
        if not split_named(folder[-1]):
            return False
        others = children[folder[:-1]] - {folder[-1]}
        return not others or any(map(split_named, others)) or len(children[folder]) > 1

    def cut(folder: _Names) -> tuple[_Names, str, _Names]:
        depths = [depth for depth in range(len(folder)) if is_split(folder[: depth + 1])]
        if not depths:
            return folder, "", ()
        return folder[: depths[0]], split_named(folder[depths[0]]), folder[depths[-1] + 1 :]

    return {folder: cut(folder) for folder in folders}


def _classes(cuts: dict[_Names, tuple[_Names, str, _Names]]) -> dict[_Names, str]:
    """Classes lie below the splits if anything does, and above them otherwise."""
    if any(below for _, _, below in cuts.values()):
        labels = _past_wrappers({folder: below for folder, (_, _, below) in cuts.items()})
        known = set(map(word_key, labels.values()))
        for folder, (_, split, _) in cuts.items():
            if not split:
                labels[folder] = next((name for name in folder if word_key(name) in known), "")
        return labels
    labels = _past_wrappers({folder: above for folder, (above, _, _) in cuts.items()})
    wraps_splits = len(set(labels.values()) - {""}) == 1 and any(split for _, split, _ in cuts.values())
    return dict.fromkeys(labels, "") if wraps_splits else labels


def _past_wrappers(names: dict[_Names, _Names]) -> dict[_Names, str]:
    """The first of each folder's names, after those of wrappers: lone folders that hold further folders."""
    while len({each[0] for each in names.values() if each}) == 1 and max(map(len, names.values())) > 1:
        names = {folder: each[1:] for folder, each in names.items()}
    return {folder: each[0] if each else "" for folder, each in names.items()}


def name_after(folder: Path) -> str:
    """The folder's name, with its parents' before a generic one: `cohen-images`, `raikote-640-train`."""
    names: list[str] = []
    for name in reversed(folder.parts[1:][-3:]):
        names.insert(0, name)
        if not (_GENERIC.fullmatch(name) or IMAGES_FOLDER.fullmatch(name) or split_named(name)):
            break
    return re.sub(r"[^\w.-]+", "-", normalize("NFC", "-".join(names)))[:60].strip("._-") or "images"
