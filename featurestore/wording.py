"""Turns of phrase that messages share."""

import re
from collections.abc import Collection
from itertools import islice


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def and_more(count: int) -> str:
    """What follows a list that was cut short by `count`; nothing if it was not."""
    return f" and {count:,} more" if count > 0 else ""


def examples(texts: Collection[str], most: int = 3) -> str:
    return ", ".join(islice(texts, most)) + and_more(len(texts) - most)


def size_text(size: float) -> str:
    for unit in "B", "kB", "MB", "GB":
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a label cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)
