"""The question for a folder that can be read in two ways, with the `--pattern` that chooses each."""

import re
from collections import Counter
from collections.abc import Sequence
from shlex import quote

from featurestore.datasets.layout import FolderLayout
from featurestore.errors import UsageError
from featurestore.wording import examples

_WORD_IN_NAME = r"(?:.*/)?(?P<label>[^\W\d_]+)[._ -]\d+\.\w+$"
_OWN_FOLDER = "(?:.*/)?(?P<label>[^/]+)/[^/]+$"
_MOST_WORDS = 40
_CAMERA_WORDS = re.compile(r"img|image|dsc[nf]?|pxl|pic|photo|scan|frame|screenshot", re.I)


def check_reading(paths: Sequence[str], layout: FolderLayout, pattern: str) -> list[str]:
    """Refuse to guess between two readings of the classes. `pattern` is the user's, which each choice keeps."""
    if layout.rival_depths:
        levels = [_at_depth(depth, paths) for depth in layout.rival_depths]
        raise _question("The folders can be read in more than one way.", levels, paths, pattern)
    if any(layout.labels) or not _are_named_by_class(paths, layout.splits):
        return []
    trouble = "No folder names a class, but the files' names may."
    if any(layout.splits):
        raise _question(trouble, [_WORD_IN_NAME], paths, pattern)
    return [f"{trouble} {_choice(_WORD_IN_NAME, paths, pattern)}"]


def _at_depth(depth: int, paths: Sequence[str]) -> str:
    """Or the images' own folder, where that names the same classes at other depths too."""
    level = "[^/]+/" * depth + "(?P<label>[^/]+)/"
    return _OWN_FOLDER if depth and _classes(_OWN_FOLDER, paths).keys() <= _classes(level, paths).keys() else level


def _are_named_by_class(paths: Sequence[str], splits: list[str]) -> bool:
    """Whether the names are as `cat.1.jpg` and `dog.1.jpg`: a few words, that each begin several of them."""
    training = [path for path, split in zip(paths, splits, strict=True) if split in ("train", "")]
    if not training or not re.match(_WORD_IN_NAME, training[0]):
        return False
    words = _classes(_WORD_IN_NAME, training)
    if any(map(_CAMERA_WORDS.fullmatch, words)):
        return False
    return 1 < len(words) <= _MOST_WORDS and min(words.values()) > 1 and words.total() == len(training)


def _classes(reading: str, paths: Sequence[str]) -> Counter[str]:
    return Counter(found["label"] for found in map(re.compile(reading).match, paths) if found)


def _choice(reading: str, paths: Sequence[str], pattern: str) -> str:
    classes = sorted(set(_classes(reading, paths)) - {""})
    whole = f"^(?=(?:{reading})?)(?:.*?(?:{pattern}))?" if pattern else f"^{reading}"
    return f"For {f'the classes {examples(classes, 5)}' if classes else 'no classes'}: --pattern {quote(whole)}"


def _question(trouble: str, readings: list[str], paths: Sequence[str], pattern: str) -> UsageError:
    choices = "".join(f"\n  {_choice(reading, paths, pattern)}" for reading in [*readings, "(?P<label>)"])
    return UsageError(f"{trouble} Pass a table with --labels, or choose:{choices}")
