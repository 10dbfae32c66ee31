"""The SHA-256 of files, and what else one read tells of them. An unchanged file is read once per user."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from hashlib import blake2b, sha256

import numpy as np

from featurestore.arrays import Array, Bytes, Texts
from featurestore.datasets import file_cache
from featurestore.feedback import progress
from featurestore.images.formats import format_of, is_cut_short, is_named_as_image

_BLOCK = 2**20
_BATCH_BYTES = 2**25
_LARGE_FILE = 2**15


class FileState(IntEnum):
    UNREAD = 0
    IMAGE = 1
    CUT_SHORT = 2
    EMPTY = 3
    OTHER = 4
    PASSED_OVER = 5
    """No image by name or content, and so not hashed."""


@dataclass(frozen=True)
class Inspection:
    """One entry per file, with an empty text where there is no value."""

    hashes: Texts
    patients: Texts
    """A token for a DICOM file's patient id. It must never reach a store."""
    verdicts: Bytes


def hash_files(paths: Sequence[str]) -> list[str]:
    """The SHA-256 of each file in hexadecimal; an empty text for one that cannot be read."""
    return list(inspect_files(paths, images_only=False).hashes)


def inspect_files(paths: Sequence[str], *, images_only: bool) -> Inspection:
    """With `images_only`, an archive or a video beside the images is not read to its end."""
    stamps = file_cache.stamp(paths)
    findings = file_cache.look_up(stamps)
    unread = findings["verdict"] == FileState.UNREAD
    for row in np.flatnonzero(findings["verdict"] == FileState.PASSED_OVER).tolist():
        unread[row] = not images_only or is_named_as_image(paths[row])
    if len(rows := np.flatnonzero(unread)):
        settled = file_cache.settle(stamps[rows])
        findings[rows] = _read_all([paths[row] for row in rows.tolist()], stamps["size"][rows], images_only)
        file_cache.remember(stamps[rows[settled]], findings[rows[settled]])
    return Inspection(_texts(findings["hash"]), _texts(findings["patient"]), findings["verdict"])


def _read_all(paths: list[str], sizes: Array, images_only: bool) -> Array:
    def read_batch(batch: slice) -> list[bytes]:
        return [_read(path, images_only) for path in paths[batch]]

    step = int(np.clip(_BATCH_BYTES // (sizes.mean() + 1), 1, 256))
    batches = [slice(start, start + step) for start in range(0, len(paths), step)]
    records: list[bytes] = []
    # Threads gain only where hashing, which frees the interpreter's lock, outweighs the fight for that lock.
    with (
        ThreadPoolExecutor(8 if sizes.mean() > _LARGE_FILE else 1) as pool,
        progress("Hashing", len(paths), "files") as bar,
    ):
        for done in pool.map(read_batch, batches):
            records += done
            bar.update(len(done))
    return np.frombuffer(b"".join(records), file_cache.FINDING)


def _read(path: str, images_only: bool) -> bytes:
    """One file's finding, packed."""
    try:
        file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            block = os.read(file, _BLOCK)
            kind = format_of(block)
            if images_only and not kind and not is_named_as_image(path):
                return bytes(48) + bytes([FileState.PASSED_OVER])
            digest, end = sha256(block), block
            while block := os.read(file, _BLOCK):
                digest.update(block)
                end = end[-_LARGE_FILE:] + block
        finally:
            os.close(file)
    except OSError:
        return bytes(file_cache.FINDING.itemsize)
    if kind:
        verdict = FileState.CUT_SHORT if is_cut_short(kind, end) else FileState.IMAGE
    else:
        verdict = FileState.OTHER if end else FileState.EMPTY
    return digest.digest() + (_patient_token(path) if kind == "DICOM" else bytes(16)) + bytes([verdict])


def _patient_token(path: str) -> bytes:
    from featurestore.images.dicom import patient_of

    patient = patient_of(path)
    return blake2b(patient.encode(errors="replace"), digest_size=16).digest() if patient else bytes(16)


def _texts(digests: Array) -> Texts:
    """Digests in hexadecimal, and an empty text for one that is all zeros."""
    texts = np.full(len(digests), "", object)
    present = digests != np.zeros((), digests.dtype)
    texts[present] = digests[present].tobytes().hex(" ", digests.itemsize).split()
    return texts
