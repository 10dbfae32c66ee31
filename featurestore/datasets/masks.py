"""Which files are masks of images, and no images themselves."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from featurestore.datasets.layout import IMAGES_FOLDER, split_named
from featurestore.images.formats import is_named_as_image

_WORD_START = r"(?:.*[ _-]|.*(?-i:[a-z0-9](?=[A-Z])))?"
_MASKS_FOLDER = re.compile(
    _WORD_START + r"(masks?|segmentations?|annotations?|labels?|ground[ _-]?truths?|gt)"
    r"|(mask|segmentation|gt)[ _-]?(class|object|fine|coarse|maps?|images)",
    re.I,
)
_HOLDS_IMAGES = re.compile(
    rf"(.*[ _-]|jpe?g)?({IMAGES_FOLDER.pattern}|input|data|frames|originals?|raw)|.*img8bit", re.I
)
_UNMASKED = re.compile(r"(no|non|not|un|without)[ _-]?(mask|label)", re.I)
_COUNTED = re.compile(r"(image|img|pic|photo)?[ _(-]*\d+\)?", re.I)
_MASK_FILE = re.compile(
    r"(?P<image>.+)[ _.-](?P<word>mask|seg(mentation)?|superpixels|gt|ground[ _-]?truth|annotation|label)"
    r"([ _-]?\d+)?\.\w+",
    re.I,
)
_HINT = re.compile("mask|seg|superp|gt|truth|annot|label")


def find_masks(paths: Sequence[str]) -> list[str]:
    """Those of the paths that are named as masks and have images to belong to. A `mask` among classes is a class."""
    suspects = [path for path in paths if _HINT.search(path.lower())]
    if not suspects:
        return []
    folders = set(map(_folder_of, suspects))
    steps = {step for folder in folders for step in _steps(folder)}
    named = {f"{parent}{name}/": (parent, name) for parent, name in steps if _MASKS_FOLDER.fullmatch(name)}
    holders = set(_mask_folders(paths, named) if named else ())
    within = {folder for folder in folders if any(f"{parent}{name}/" in holders for parent, name in _steps(folder))}
    places = {path.rpartition(".")[0] for path in paths}
    stems = {place.rpartition("/")[2] for place in places}

    def is_mask_file(path: str) -> bool:
        """`7_mask.png` in another folder than `7.png` may show someone who wears one."""
        if not (_HINT.search(path.rpartition("/")[2].lower()) and (found := _MASK_FILE.fullmatch(path))):
            return False
        may_lie_apart = found["word"].lower() not in ("mask", "gt", "label")
        return found["image"] in places or (may_lie_apart and found["image"].rpartition("/")[2] in stems)

    return [path for path in suspects if _folder_of(path) in within or is_mask_file(path)]


def _mask_folders(paths: Sequence[str], named: dict[str, tuple[str, str]]) -> list[str]:
    """Those that hold masks, of the folders that are `named` so, each with its parent and its own name."""
    stems: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        folder, slash, name = path.rpartition("/")
        stems[folder + slash].update([_image_stem(name)] if is_named_as_image(name) else [])
    children: dict[str, set[str]] = defaultdict(set)
    for folder in stems:
        for parent, name in _steps(folder):
            children[parent].add(name)
    inside: dict[str, set[str]] = defaultdict(set)
    elsewhere: Counter[str] = Counter()
    for folder, own in stems.items():
        holders = [place for parent, name in _steps(folder) if (place := f"{parent}{name}/") in named]
        for holder in holders:
            inside[holder] |= own
        elsewhere.update([] if holders else own)

    @cache
    def beside(parent: str, fits: Callable[[str], object]) -> list[str]:
        return list(filter(fits, children[parent]))

    def holds_masks(folder: str, parent: str, name: str) -> bool:
        loose, own, is_alone = stems.get(parent, set()), inside[folder], len(children[parent]) == 1
        if beside(parent, IMAGES_FOLDER.fullmatch) or (loose and (is_alone or not loose.isdisjoint(own))):
            return True
        if beside(parent, _UNMASKED.match):
            return False
        splits = beside(parent, split_named)
        if len(splits) > 1 or any(children[f"{parent}{split}/"] for split in splits):
            return any(stem in elsewhere for stem in own)
        if beside(parent, _HOLDS_IMAGES.fullmatch) not in ([], [name]):
            return 2 * sum(stem in elsewhere for stem in own) > len(own)
        # Classes that each count from 1 have namesakes too.
        namesakes = [stem for stem in own if elsewhere[stem] == 1 and not _COUNTED.fullmatch(stem)]
        may_be_worn = name.lower().endswith(("mask", "label"))
        return not may_be_worn and 2 * len(namesakes) > len(own)

    return [folder for folder, (parent, name) in named.items() if holds_masks(folder, parent, name)]


def _folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _image_stem(name: str) -> str:
    return found["image"] if (found := _MASK_FILE.fullmatch(name)) else name.rpartition(".")[0]


def _steps(folder: str) -> list[tuple[str, str]]:
    """`("", "a")` and `("a/", "b")` for `a/b/`."""
    return [(folder[: found.start()], found[0]) for found in re.finditer("[^/]+", folder)]
