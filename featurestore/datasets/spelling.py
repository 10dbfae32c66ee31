"""When two texts that people typed mean the same."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from unicodedata import normalize

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f"))


def tidy(text: str) -> str:
    """The text with accents composed, no invisible marks, and single plain spaces between its words."""
    if not (text.isascii() and text.isprintable()):
        text = normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def word_key(text: str) -> str:
    """The same for texts that differ only in case, spacing, letter width or a final full stop."""
    return normalize("NFKC", tidy(text)).casefold().replace(" ", "").removesuffix(".")


def path_key(path: str) -> str:
    """The same for paths that differ only in case, spacing or their slashes."""
    names = tidy(path).casefold().replace("\\", "/").split("/")
    return "/".join([name for name in names if name not in ("", ".")])


def unify(texts: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Each text in its commonest spelling, and the spellings that this replaced."""
    counts, spellings = Counter(texts), defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings[word_key(text)].append(text)
    chosen = {text: tidy(same[0]) for same in spellings.values() for text in same}
    replaced = {text: choice for text, choice in chosen.items() if tidy(text) != choice}
    return list(map(chosen.__getitem__, texts)), replaced
