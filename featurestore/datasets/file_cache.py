"""What this user has already learnt by reading files, under the keys that their sources give.

The cache is one sorted array that is replaced whole. It needs no lock, so it works in a home folder on NFS;
where two writers collide, the loser's files are merely read again.
"""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from featurestore.arrays import Array
from featurestore.drafts import replacing
from featurestore.machine import cache_folder
from featurestore.sources.image_source import KEY

FINDING = np.dtype([("hash", "V32"), ("patient", "V16"), ("verdict", "u1")])
MAX_ENTRIES = 1_000_000

_ENTRY = np.dtype([("key", KEY), ("finding", FINDING), ("written", "<i8")])


def look_up(keys: Array) -> Array:
    """The finding for each key; zeros where there is none."""
    findings, entries = np.zeros(len(keys), FINDING), _load()
    if len(entries):
        nearest = entries[np.searchsorted(entries["key"], keys).clip(max=len(entries) - 1)]
        known = nearest["key"] == keys
        findings[known] = nearest["finding"][known]
    return findings


def remember(keys: Array, findings: Array) -> None:
    """Add findings, dropping the oldest past the limit. A cache that cannot be written only costs time."""
    if not len(keys):
        return
    new, old = np.empty(len(keys), _ENTRY), _load()
    new["key"], new["finding"], new["written"] = keys, findings, time.time_ns()
    if len(old) > MAX_ENTRIES:
        old = old[np.argsort(-old["written"], kind="stable")[:MAX_ENTRIES]]
    entries = np.concatenate([new, old])
    _, first = np.unique(entries["key"], return_index=True)
    with suppress(OSError), replacing(_file()) as draft:
        entries[first].tofile(draft)


def _file() -> Path:
    return cache_folder("hashes") / "files-1"


def _load() -> Array:
    try:
        return np.fromfile(_file(), _ENTRY)
    except OSError:
        return np.empty(0, _ENTRY)
