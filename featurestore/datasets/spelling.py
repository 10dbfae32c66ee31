"""When two texts that people typed mean the same, and how to quote a few of many."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from unicodedata import normalize

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f"))


def tidy(text: str) -> str:
    """The text with accents composed, no invisible marks, and single plain spaces between its words."""
    if not text.isascii():
        text = normalize("NFC", text).translate(_INVISIBLE)
    return " ".join(text.split())


def word_key(text: str) -> str:
    """The same for texts that differ only in case or spacing."""
    return tidy(text).casefold().replace(" ", "")


def path_key(path: str) -> str:
    """The same for paths that differ only in case, spacing or their slashes."""
    names = tidy(path).casefold().replace("\\", "/").split("/")
    return "/".join([name for name in names if name not in ("", ".")])


def unify(labels: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Each label in its class's commonest spelling, and the spellings that this replaced."""
    counts, spellings = Counter(labels), defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings[word_key(label)].append(label)
    chosen = {label: tidy(same[0]) for same in spellings.values() for label in same}
    replaced = {label: choice for label, choice in chosen.items() if tidy(label) != choice}
    return list(map(chosen.__getitem__, labels)), replaced


def examples(texts: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
