"""The SHA-256 of files, and what else one read tells of them. An unchanged file is read once per user."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import IntEnum
from hashlib import blake2b, sha256
from itertools import islice

import numpy as np

from featurestore.arrays import Array, Bytes, Texts
from featurestore.datasets import file_cache
from featurestore.errors import UnopenableFileError
from featurestore.feedback import progress
from featurestore.images.formats import format_of, is_cut_short, is_named_as_image
from featurestore.sources.image_source import ImageSource, SourceFile
from featurestore.sources.local import LocalFolder

_BATCH_BYTES = 2**25
_END_BYTES = 2**15
_TAG_BLOCKS = 16
"""The start of a DICOM file that its tags are looked for in."""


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
    troubles: dict[str, str]
    """Why a file is unread, by its path, where the source could say."""


def hash_files(paths: Sequence[str]) -> list[str]:
    """The SHA-256 of each file of this machine in hexadecimal; an empty text for one that cannot be read."""
    return list(inspect_files(LocalFolder(""), paths, images_only=False).hashes)


def inspect_files(source: ImageSource, paths: Sequence[str], *, images_only: bool) -> Inspection:
    """With `images_only`, an archive or a video beside the images is not read to its end."""
    keys, sizes = source.stamps(paths)
    findings, reader = file_cache.look_up(keys), _Reader(source, images_only)
    unread = findings["verdict"] == FileState.UNREAD
    for row in np.flatnonzero(findings["verdict"] == FileState.PASSED_OVER).tolist():
        unread[row] = not images_only or is_named_as_image(paths[row])
    if len(rows := np.flatnonzero(unread)):
        settled = source.settle(keys[rows])
        findings[rows] = reader.read_all([paths[row] for row in rows.tolist()], float(sizes[rows].mean()))
        file_cache.remember(keys[rows[settled]], findings[rows[settled]])
    return Inspection(_texts(findings["hash"]), _texts(findings["patient"]), findings["verdict"], reader.troubles)


@dataclass(frozen=True)
class _Reader:
    source: ImageSource
    images_only: bool
    troubles: dict[str, str] = field(default_factory=dict)

    def read_all(self, paths: list[str], file_size: float) -> Array:
        threads = self.source.readers(file_size)
        step = int(np.clip(min(_BATCH_BYTES // (file_size + 1), len(paths) // threads), 1, 256))
        batches = [paths[start : start + step] for start in range(0, len(paths), step)]
        records: list[bytes] = []
        with ThreadPoolExecutor(threads) as pool, progress("Hashing", len(paths), "files") as bar:
            for done in pool.map(lambda batch: list(map(self._read, batch)), batches):
                records += done
                bar.update(len(done))
        return np.frombuffer(b"".join(records), file_cache.FINDING)

    def _read(self, path: str) -> bytes:
        """One file's finding, packed."""
        blocks = self.source.blocks(path)
        try:
            start = next(blocks, b"")
            if not (kind := format_of(start)) and self.images_only and not is_named_as_image(path):
                return bytes(48) + bytes([FileState.PASSED_OVER])
            return _finding(kind, start, blocks)
        except UnopenableFileError as error:
            self.troubles[path] = str(error)
        except OSError:
            pass
        finally:
            blocks.close()
        return bytes(file_cache.FINDING.itemsize)


def _finding(kind: str, start: bytes, blocks: Iterator[bytes]) -> bytes:
    if kind == "DICOM":
        start += b"".join(islice(blocks, _TAG_BLOCKS - 1))
    digest, end = sha256(start), start
    for block in blocks:
        digest.update(block)
        end = end[-_END_BYTES:] + block
    if kind:
        verdict = FileState.CUT_SHORT if is_cut_short(kind, end) else FileState.IMAGE
    else:
        verdict = FileState.OTHER if end else FileState.EMPTY
    return digest.digest() + (_patient_token(start) if kind == "DICOM" else bytes(16)) + bytes([verdict])


def tagged_patients(source: ImageSource, paths: Sequence[str]) -> list[str]:
    """Each file's DICOM patient id. The cached tokens tell which files share one, so one file is opened for each."""
    tokens = inspect_files(source, paths, images_only=True).patients.tolist()
    files = {token: SourceFile(source, path) for token, path in zip(tokens, paths, strict=True) if token}
    ids = {"": ""} | dict(zip(files, source.map(_tagged_patient, files.values()), strict=True))
    return [ids[token] for token in tokens]


def _tagged_patient(file: SourceFile) -> str:
    from featurestore.images.dicom import patient_of

    return patient_of(file.head(_TAG_BLOCKS))


def _patient_token(start: bytes) -> bytes:
    from featurestore.images.dicom import patient_of

    patient = patient_of(start)
    return blake2b(patient.encode(errors="replace"), digest_size=16).digest() if patient else bytes(16)


def _texts(digests: Array) -> Texts:
    """Digests in hexadecimal, and an empty text for one that is all zeros."""
    texts = np.full(len(digests), "", object)
    present = digests != np.zeros((), digests.dtype)
    texts[present] = digests[present].tobytes().hex(" ", digests.itemsize).split()
    return texts
