"""What this user has already learnt by reading files, keyed on device, inode, size, mtime and ctime.

The cache is one sorted array that is replaced whole. It needs no lock, so it works in a home folder on NFS;
where two writers collide, the loser's files are merely read again.
"""

import os
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from featurestore.arrays import Array, Mask
from featurestore.drafts import replacing
from featurestore.machine import cache_folder

FINDING = np.dtype([("hash", "V32"), ("patient", "V16"), ("verdict", "u1")])
MAX_ENTRIES = 1_000_000

_STAMP = np.dtype([("device", "<u8"), ("inode", "<u8"), ("size", "<i8"), ("mtime", "<i8"), ("ctime", "<i8")])
_KEY = np.dtype("S40")
_ENTRY = np.dtype([("key", _KEY), ("finding", FINDING), ("written", "<i8")])
_SECOND = 10**9
_FINE_TICK = _SECOND // 40
_COARSE_TICK = 2 * _SECOND


def stamp(paths: Sequence[str]) -> Array:
    """What identifies the state of each file; zeros where it cannot be had."""
    pack, packed = struct.Struct("<QQqqq").pack, []
    for path in paths:
        try:
            state = os.stat(path)  # noqa: PTH116
            packed.append(pack(state.st_dev, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
        except (OSError, struct.error):
            packed.append(bytes(_STAMP.itemsize))
    return np.frombuffer(b"".join(packed), _STAMP)


def settle(stamps: Array) -> Mask:
    """Which files, if read from now on, cannot change again without getting another stamp.

    Timestamps advance in ticks, and a second write within one tick leaves no trace. A short tick is
    waited out.
    """
    changed = stamps["ctime"]
    quiet_from = changed + np.where(changed % _SECOND, _FINE_TICK, _COARSE_TICK)
    if (quiet_from > time.time_ns()).any():
        time.sleep(_FINE_TICK / _SECOND)
    return np.asarray((quiet_from <= time.time_ns()) & (stamps["inode"] > 0))


def look_up(stamps: Array) -> Array:
    """The finding for each stamp; zeros where there is none."""
    findings, entries, keys = np.zeros(len(stamps), FINDING), _load(), stamps.view(_KEY)
    if len(entries):
        nearest = entries[np.searchsorted(entries["key"], keys).clip(max=len(entries) - 1)]
        known = nearest["key"] == keys
        findings[known] = nearest["finding"][known]
    return findings


def remember(stamps: Array, findings: Array) -> None:
    """Add findings, dropping the oldest past the limit. A cache that cannot be written only costs time."""
    if not len(stamps):
        return
    new, old = np.empty(len(stamps), _ENTRY), _load()
    new["key"], new["finding"], new["written"] = stamps.view(_KEY), findings, time.time_ns()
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
