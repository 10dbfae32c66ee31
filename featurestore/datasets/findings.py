"""Labels that hold several findings, as `A|B` or `['A', 'B']`, and their one spelling."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from featurestore.datasets.spelling import unify, word_key

SEPARATOR = "|"
NO_FINDING = "(no finding)"
"""The label of an image that was looked at and has none, unlike one that is unlabelled."""

_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_LIST = re.compile(rf"""(?:\{{.choices.: ?)?(?P<items>\[ ?(?:(?:{_QUOTED.pattern})[, ]*)*\])\}}?""")
_TICKS = re.compile(r"[01](\|[01])+")


def findings_in(label: str) -> list[str]:
    """The findings of a cell; itself alone, unless it is a list of texts or holds the separator."""
    if found := _LIST.fullmatch(label):
        return [finding for pair in _QUOTED.findall(found["items"]) if (finding := "".join(pair).strip())]
    if SEPARATOR not in label or _TICKS.fullmatch(label):  # in 0|1|0, the order is the meaning
        return [label]
    return [finding.strip() for finding in label.split(SEPARATOR) if finding.strip()] or [label]


def reordered(labels: Iterable[str]) -> list[str]:
    """Labels that differ only in the order of their words, which shows that spaces part findings; or none."""
    words = {label: tuple(map(word_key, label.split())) for label in sorted(set(labels)) if label}
    if any(findings_in(label) != [label] or len(set(own)) < len(own) for label, own in words.items()):
        return []
    if set(words.values()) <= {("0", "1"), ("1", "0")}:  # the order is the meaning
        return []
    orders: dict[frozenset[str], dict[tuple[str, ...], str]] = defaultdict(dict)
    for label, own in words.items():
        orders[frozenset(own)][own] = label
    return next((list(same.values()) for same in orders.values() if len(same) > 1), [])


def as_label(findings: Iterable[str]) -> str:
    return SEPARATOR.join(sorted(own)) if (own := set(findings)) else NO_FINDING


def label_key(label: str) -> str:
    """The same for labels that differ only in spelling or in the order of their findings."""
    return as_label(map(word_key, findings_in(label)))


def unify_findings(labels: Sequence[str], apart: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """As `unify`, finding by finding. Where every label is a list of one, each stays as it is written."""
    parts = {label: findings_in(label) for label in set(labels)}
    are_lists = {own != [label] for label, own in parts.items() if label}
    if len(are_lists) < 2 and all(len(own) == 1 for own in parts.values()):
        return unify(labels, apart)
    findings = [finding for label in labels for finding in parts[label]]
    kept = {finding for label in apart for finding in findings_in(label)}
    unified, replaced = unify(findings, kept)
    chosen = dict(zip(findings, unified, strict=True))
    spelt = {label: as_label(map(chosen.__getitem__, own)) for label, own in parts.items()}
    return list(map(spelt.__getitem__, labels)), replaced
