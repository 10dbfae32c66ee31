"""When two texts that people typed mean the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from unicodedata import normalize

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f"))
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_PADDING = re.compile(r"(?<!\d)0+(?=\d)")
_TWO_NUMBERS = re.compile(r"\d\s+\d")


def tidy(text: str) -> str:
    """The text with accents composed, no invisible marks, and single plain spaces between its words."""
    if not (text.isascii() and text.isprintable()):
        text = normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def word_key(text: str) -> str:
    """The same for texts that differ only in case, spacing, letter width, a final full stop or a number's `.0`."""
    return without_decimals(normalize("NFKC", tidy(text)).casefold().replace(" ", "").removesuffix("."))


def id_key(text: str) -> str:
    """As `word_key`, and without the zeros that pad a number: one export writes patient 7 as 007."""
    return _PADDING.sub("", word_key(text))


def without_decimals(text: str) -> str:
    """`1` for `1.0`, as a program writes whole numbers in a column that has gaps."""
    return found[1] if text.endswith("0") and (found := _WHOLE_NUMBER.fullmatch(text)) else text


def path_key(path: str) -> str:
    """The same for paths that differ only in case, spacing or their slashes."""
    key = tidy(path).casefold().replace("\\", "/")
    if "/" not in key and key != ".":
        return key
    return "/".join([name for name in key.split("/") if name not in ("", ".")])


def unify(texts: Sequence[str], apart: Collection[str] = ()) -> tuple[list[str], dict[str, str]]:
    """Each text in its commonest spelling, and the spellings that this replaced. Those `apart` keep their own."""
    counts, spellings = Counter(texts), defaultdict(list)
    for text in sorted(counts, key=lambda text: (text != without_decimals(text), -counts[text], text)):
        own = without_decimals(tidy(text)) if tidy(text) in apart else ""
        spellings[word_key(text), own, *_TWO_NUMBERS.findall(tidy(text))].append(text)  # `1 5` is not `15`
    chosen = {text: tidy(same[0]) for same in spellings.values() for text in same}
    replaced = {text: choice for text, choice in chosen.items() if tidy(text) != choice}
    return list(map(chosen.__getitem__, texts)), replaced
