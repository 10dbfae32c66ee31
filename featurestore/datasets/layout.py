"""Labels, splits and a dataset's own name, from the names of folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

from featurestore.datasets.spelling import word_key

IMAGES_FOLDER = re.compile(r"images?|imgs?|pngs?|jpe?gs?|dicoms?", re.I)
CONDITION_FOLDER = re.compile(
    r"(day|week|month|year|cam|camera|view|site|cent(er|re)|hospital|scanner)[ _-]?(\d+|[a-d])"
    r"|\d+(x\d*|px|dpi)|[23]d|x(10|20|40|100|200|400)|t[12]w|flair|ct|mri?|x-?ray|ap|pa|axial|coronal|sagittal"
    r"|left|right|front(al)?|back|top|side|lateral|day|night|indoors?|outdoors?|summer|winter|sunny|rainy?"
    r"|red|green|blue|rgb|gr[ae]y|small|large|original|augmented",
    re.I,
)
"""How images were taken, which is neither their class nor their patient."""
CLASS_FOLDER = re.compile(
    r"(class|label|grade|stage|level|type)[ _-]?\d+|(ab)?normal|benign|malignant|healthy|tumou?r"
    r"|pos(itive)?|neg(ative)?",
    re.I,
)

_SPLIT = re.compile(
    r"(?:seg_)?(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:at(?:e|ion))?)?)|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|dataset|images))?(?:[ _-]?\d+)?",
    re.I,
)
_BESIDE_SPLITS = re.compile(
    r"hold[ _-]?out|eval\w*|dev|extra|external|unseen|unlabell?ed|\w*pred\w*|new|samples?|examples?|docs?"
    r"|(.*[ _-]|public|private)?(train(ing)?|val(id(ation)?)?|test(ing)?)([ _-].*)?",
    re.I,
)
_PATIENT_FOLDER = re.compile(r"(patient|subject|person|case|slide|sub|p|s)[ _-]?\d+", re.I)
_NEVER_A_CLASS = re.compile(r"(patient|slide)[ _-]?\d+", re.I)
"""Unlike `person7` or `s7`, which are classes where faces are recognised."""
_GENERIC = re.compile(r"data|datasets?|files|photos|pictures|raw|all|inputs?", re.I)
_Names: TypeAlias = tuple[str, ...]
_Tree: TypeAlias = dict[_Names, set[str]]
"""The names of the folders in each folder."""


@dataclass(frozen=True)
class FolderLayout:
    labels: list[str]
    splits: list[str]
    rival_depths: list[int]
    """Where the classes could lie at more than one level: how many folders are above each. Otherwise empty."""


@dataclass(frozen=True)
class _Cut:
    """A folder's names above its split, the split, and the names below."""

    above: _Names
    split: str = ""
    below: _Names = ()


@lru_cache(maxsize=4096)
def split_named(name: str) -> str:
    """`train`, `val` or `test` for any of their spellings, and an empty text for other names."""
    found = _SPLIT.fullmatch(name.strip())
    return (found and found.lastgroup) or ""


def last_split(names: Iterable[str]) -> str:
    return next(filter(None, map(split_named, reversed(list(names)))), "")


def has_number(name: str) -> bool:
    return any(map(str.isdigit, name))


def read_layout(paths: Sequence[str]) -> FolderLayout:
    """The label and the split of each path, by the likeliest reading."""
    parents = [path.rpartition("/")[0] for path in paths]
    names = _telling_names(set(parents))
    tree = _tree(names.values())
    verdicts = {folder: verdict for parent in list(tree) for folder, verdict in _splits_in(parent, tree).items()}
    split_folders = {folder for folder, verdict in verdicts.items() if verdict is not False}
    cuts = {parent: _cut(folder, split_folders) for parent, folder in names.items()}
    classes = _from_classes_down(cuts)
    doubtful = {folder for folder, verdict in verdicts.items() if verdict is None}
    rivals = _around_doubtful_split(names, doubtful) or _around_patients(classes) or _of_patients(classes)
    labels = {parent: own[0] if own else "" for parent, own in classes.items()}
    return FolderLayout(list(map(labels.__getitem__, parents)), [cuts[parent].split for parent in parents], rivals)


def _tree(folders: Iterable[_Names]) -> _Tree:
    tree: _Tree = defaultdict(set)
    for folder in folders:
        tree.setdefault(folder, set())
        for depth, name in enumerate(folder):
            tree[folder[:depth]].add(name)
    return tree


def _telling_names(parents: Collection[str]) -> dict[str, _Names]:
    """Each folder's names, without those such as `images` that only hold the images."""
    whole = {parent: tuple(filter(None, parent.split("/"))) for parent in parents}
    tree = _tree(whole.values())

    def is_class(folder: _Names) -> bool:
        """Beside `table` and `text`, `image` is a class; `images` is one beside `tables` and `texts`."""
        others = [name for name in tree[folder[:-1]] if not (IMAGES_FOLDER.fullmatch(name) or split_named(name))]
        alike = [name for name in others if bool(tree[(*folder[:-1], name)]) == bool(tree[folder])]
        if folder[-1].lower() == "images":
            return len(alike) > 1 and all(name.lower().endswith("s") for name in alike)
        return folder[-1].lower() == "image" and bool(alike)

    holders = {folder for folder in list(tree) if folder and IMAGES_FOLDER.fullmatch(folder[-1])}
    holders = {folder for folder in holders if not is_class(folder)}
    return {
        parent: tuple(name for depth, name in enumerate(folder, 1) if folder[:depth] not in holders)
        for parent, folder in whole.items()
    }


def _splits_in(parent: _Names, tree: _Tree) -> dict[_Names, bool | None]:
    """Whether each subfolder that is named as a split is one, and not a class or a trial. None if it may be either."""
    named = {name: tree[(*parent, name)] for name in tree[parent] if split_named(name)}
    has_one_role = len(set(map(split_named, named))) == 1
    trials = set(filter(has_number, named)) if has_one_role else set()
    if named.keys() == trials:
        return {}
    others = {name: tree[(*parent, name)] for name in tree[parent] - named.keys()}
    rivals = {
        name: below
        for name, below in others.items()
        if not (_BESIDE_SPLITS.fullmatch(name) or any(map(split_named, below)))
    }
    if others and len(named) == 1:
        return {(*parent, name): _is_lone_split(own, rivals) for name, own in named.items()}
    is_among_classes = len(rivals) > 1 and not any([*named.values(), *others.values()])
    return {(*parent, name): None if is_among_classes else True for name in named.keys() - trials}


def _is_lone_split(own: set[str], beside: dict[str, set[str]]) -> bool | None:
    """Judged by the subfolders of the one that is named so, and those of the folders `beside` it."""
    rivals = [below for name, below in beside.items() if name not in own]
    if len(own) < 2:
        return False
    if rivals and all(map(has_number, own.union(*rivals))) and all(below and below.isdisjoint(own) for below in rivals):
        return False  # each holds patients of its own
    if len(rivals) < 2 and all(len(below) < 2 for below in rivals):
        return True
    return False if all(map(split_named, own)) else None


def _cut(folder: _Names, split_folders: set[_Names]) -> _Cut:
    depths = [depth for depth in range(len(folder)) if folder[: depth + 1] in split_folders]
    if not depths:
        return _Cut(folder)
    return _Cut(folder[: depths[0]], split_named(folder[depths[0]]), folder[depths[-1] + 1 :])


def _from_classes_down(cuts: dict[str, _Cut]) -> dict[str, _Names]:
    """Each folder's names from its class on. Classes lie below the splits, unless nothing or only patients do."""
    above = _past_wrappers({parent: cut.above for parent, cut in cuts.items()})
    below = _past_wrappers({parent: cut.below for parent, cut in cuts.items()})
    outer = {own[0] for parent, own in above.items() if own and cuts[parent].split}
    inner = {own[0] for own in below.values() if own}
    if inner and not (len(outer) > 1 and all(map(_PATIENT_FOLDER.fullmatch, inner))):
        known = set(map(word_key, inner))
        for parent, cut in cuts.items():
            if not cut.split:
                below[parent] = tuple(name for name in cut.above if word_key(name) in known)[:1]
        return below
    wraps_splits = len({own[0] for own in above.values() if own}) == 1 and any(cut.split for cut in cuts.values())
    return dict.fromkeys(cuts, ()) if wraps_splits else above


def _past_wrappers(names: dict[str, _Names]) -> dict[str, _Names]:
    """Each folder's names after those of wrappers: lone folders that hold further folders."""
    while len({each[0] for each in names.values() if each}) == 1 and max(map(len, names.values())) > 1:
        names = {parent: each[1:] for parent, each in names.items()}
    return names


def _around_doubtful_split(names: dict[str, _Names], doubtful: set[_Names]) -> list[int]:
    """The level of a `train` that may be a class, and any level below it."""
    for parent, folder in sorted(names.items()):
        for depth in range(1, len(folder) + 1):
            if folder[:depth] in doubtful:
                return _depths(parent, folder[depth - 1 : depth + 1])
    return []


def _around_patients(classes: dict[str, _Names]) -> list[int]:
    """The level of the classes and the next, if those look like patients who each hold the same few classes."""
    nested = {parent: own[:2] for parent, own in classes.items() if len(own) > 1}
    pairs = set(nested.values())
    outer = {own[0] for own in classes.values() if own}
    inner = {name for name, count in Counter(name for _, name in pairs).items() if count > 1}
    holders = {name for name, own in pairs if own in inner}
    if len(inner) < 2 or 2 * len(holders) <= len(outer):
        return []
    if any(map(CLASS_FOLDER.fullmatch, outer)) or all(map(_PATIENT_FOLDER.fullmatch, inner)):
        return []
    are_ids = all(map(has_number, outer))
    are_words = len({re.sub(r"\d", "", name) for name in inner}) == len(inner)  # unlike `study1` and `study2`
    are_fewer = len(inner) <= len(outer) or all(map(CONDITION_FOLDER.fullmatch, outer))
    in_doubt = (are_words or are_fewer) if are_ids else (are_fewer and (are_words or inner == {"0", "1"}))
    if any(map(CLASS_FOLDER.fullmatch, inner)) or (in_doubt and not any(map(CONDITION_FOLDER.fullmatch, inner))):
        return _depths(*min(each for each in nested.items() if each[1][1] in inner))
    return []


def _of_patients(classes: dict[str, _Names]) -> list[int]:
    """The level of the classes, if all are called patients."""
    named = {parent: own[:1] for parent, own in classes.items() if own}
    are_patients = len(set(named.values())) > 1 and all(_NEVER_A_CLASS.fullmatch(name) for (name,) in named.values())
    return _depths(*min(named.items())) if are_patients else []


def _depths(parent: str, names: _Names) -> list[int]:
    folders, depths = parent.split("/"), [-1]
    for name in names:
        depths.append(folders.index(name, depths[-1] + 1))
    return depths[1:]


def own_names(folder: Path) -> list[str]:
    """The folder's name, after its parents' as long as they are generic."""
    names: list[str] = []
    for name in reversed(folder.parts[1:][-3:]):
        names.insert(0, name)
        if not (_GENERIC.fullmatch(name) or IMAGES_FOLDER.fullmatch(name) or _is_plain_split(name)):
            break
    return names


def _is_plain_split(name: str) -> bool:
    """A stored dataset is found again by its name, so no further spelling of a split may change one."""
    return bool(split_named(name)) and not has_number(name) and "validate" not in name.lower()


def name_after(folder: Path) -> str:
    """The folder's name, with its parents' before a generic one: `cohen-images`, `raikote-640-train`."""
    return re.sub(r"[^\w.-]+", "-", normalize("NFC", "-".join(own_names(folder))))[:60].strip("._-") or "images"
