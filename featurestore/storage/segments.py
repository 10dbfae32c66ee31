"""One segment: immutable Zarr v3 arrays with a row per image, committed by a marker that is written last.

zarr encodes the arrays. Reading checks each chunk's digest and takes its rows as they lie, so it needs no zarr.
"""

import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from featurestore.arrays import Array, Indices, Mask
from featurestore.errors import DamageError, UsageError
from featurestore.images.revisions import REVISION
from featurestore.storage.documents import MARKER, attributes, digest_of, group
from featurestore.storage.hashes import Packed
from featurestore.storage.root import Root

CHUNK_BYTES = 8 * 2**20
SEGMENT_BYTES = 128 * 2**20
"""How large `compact` and `sync` make segments. Each is held in memory while it is written."""
HASH = "hash"

_Count = Annotated[int, msgspec.Meta(gt=0)]


class Layout(msgspec.Struct, frozen=True):
    """One array of a segment."""

    dtype: Literal["float32", "uint8"]
    width: _Count
    chunk_rows: _Count
    chunks: tuple[str, ...]
    """The digest of each chunk's file."""
    metadata: str
    """The digest of the array's own `zarr.json`."""

    @property
    def stored_dtype(self) -> np.dtype[np.generic]:
        return np.dtype(self.dtype).newbyteorder("<")

    @property
    def row_bytes(self) -> int:
        return self.width * self.stored_dtype.itemsize


class Decoding(msgspec.Struct, frozen=True, order=True):
    """How a segment's images were decoded. Of two rows of one image, that of the greater decoding is read."""

    revision: int
    unchanged: tuple[str, ...] = ()
    """In the survey: the normalisations under which the first decoder was found to give the same pixels."""


CURRENT = Decoding(REVISION)


class Manifest(msgspec.Struct, frozen=True):
    """The attributes in a segment's marker. The segment's name ends in the marker's own digest."""

    rows: _Count
    arrays: dict[str, Layout]
    engines: tuple[str, ...]
    nonce: str
    """Keeps two writers of the same rows apart, so that neither can delete the other's segment."""
    decoding: Decoding = Decoding(1)


@dataclass(frozen=True, eq=False)
class Segment:
    root: Root
    key: str
    manifest: Manifest

    @property
    def rank(self) -> str:
        """Of two segments of one decoding that hold an image, the one of lower rank is read."""
        return self.key.rpartition("/")[2].partition("-")[0]

    @property
    def bytes(self) -> int:
        arrays = self.manifest.arrays.values()
        return sum(len(array.chunks) * array.chunk_rows * array.row_bytes for array in arrays)

    def is_sound(self) -> bool:
        return next(self.faults(), None) is None

    def chunk(self, array: str, number: int) -> Array:
        """The rows (at most chunk_rows, width) of one chunk, checked against its digest."""
        layout = self.manifest.arrays[array]
        data = self.root.read_checked(f"{self.key}/{_chunk_key(array, number)}", layout.chunks[number])
        if len(data) != layout.chunk_rows * layout.row_bytes + 4:
            raise DamageError(f"{self.key}/{MARKER} does not describe its arrays")
        rows = min(layout.chunk_rows, self.manifest.rows - number * layout.chunk_rows)
        return np.frombuffer(data, layout.stored_dtype, rows * layout.width).reshape(rows, layout.width)

    def hashes(self) -> Packed:
        chunks = [self.chunk(HASH, number) for number in range(len(self.manifest.arrays[HASH].chunks))]
        return np.concatenate(chunks).view("V32").ravel()

    def faults(self, rows: Indices | None = None) -> Iterator[tuple[DamageError, Mask]]:
        """Each damaged file that `rows` (by default all) depend on, with the mask of those that it spoils."""
        rows = np.arange(self.manifest.rows) if rows is None else rows
        for array, layout in self.manifest.arrays.items():
            numbers = rows // layout.chunk_rows
            try:
                self.root.read_checked(f"{self.key}/{array}/{MARKER}", layout.metadata)
            except DamageError as error:
                yield error, np.ones(len(rows), bool)
            for number in sorted(set(numbers.tolist())):
                try:
                    self.chunk(array, number)
                except DamageError as error:
                    yield error, numbers == number


def open_segment(root: Root, key: str, layers: tuple[str, ...]) -> Segment | None:
    """The segment, or None where it is not committed."""
    if (marker := root.read(f"{key}/{MARKER}")) is None:
        return None
    manifest = attributes(marker, Manifest)
    if not key.endswith(_seal(marker)):
        raise DamageError(f"{key}/{MARKER} fails its digest")
    if manifest is None or not _is_whole(manifest, layers):
        raise DamageError(f"{key}/{MARKER} does not describe its arrays")
    return Segment(root, key, manifest)


def is_committed(root: Root, key: str) -> bool:
    """Tells damage from removal: a segment that is being removed has lost its marker first."""
    return root.read(f"{key}/{MARKER}") is not None


def write_segment(
    root: Root,
    folder: str,
    hashes: Packed,
    layers: Mapping[str, Array],
    engines: tuple[str, ...],
    rank: str = "",
    decoding: Decoding = CURRENT,
) -> Segment:
    """Commit rows. By default they rank after earlier ones, so that a second copy changes no result."""
    files: dict[str, bytes] = {}
    layouts = {}
    for name, values in {HASH: hashes.view(np.uint8).reshape(-1, 32), **layers}.items():
        layouts[name], array_files = _encode(name, values)
        files |= array_files
    manifest = Manifest(len(hashes), layouts, engines, secrets.token_hex(8), decoding)
    segment = _planned(root, folder, manifest, rank)
    root.map(lambda name: root.write(f"{segment.key}/{name}", files[name]), list(files))
    root.write(f"{segment.key}/{MARKER}", group(manifest))
    return segment


def copy_segment(original: Segment, root: Root, folder: str) -> bool:
    """Commit a segment's arrays elsewhere, file by file and under a new name.

    False, and nothing is left, where a file is damaged, or where the arrays lack the names of their dimensions.
    """
    copy = _planned(root, folder, msgspec.structs.replace(original.manifest, nonce=secrets.token_hex(8)))
    arrays = original.manifest.arrays.items()
    metadata = {f"{array}/{MARKER}": layout.metadata for array, layout in arrays}
    chunks = {_chunk_key(array, n): digest for array, layout in arrays for n, digest in enumerate(layout.chunks)}
    digests = chunks | metadata

    def read(name: str) -> bytes:
        return original.root.read_checked(f"{original.key}/{name}", digests[name])

    try:
        if b'"dimension_names"' not in read(f"{HASH}/{MARKER}"):
            return False
        root.map(lambda name: root.write(f"{copy.key}/{name}", read(name)), list(digests))
    except DamageError:
        root.delete(copy.key)
        return False
    root.write(f"{copy.key}/{MARKER}", group(copy.manifest))
    return True


def _planned(root: Root, folder: str, manifest: Manifest, rank: str = "") -> Segment:
    """A segment that has its name, and as yet no files."""
    # The first release goes by ranks alone, so a zero for each later revision puts its rows first there too.
    rank = rank or f"{'0' * (manifest.decoding.revision - 1)}{time.time_ns():016x}"
    return Segment(root, f"{folder}/{rank}{_seal(group(manifest))}", manifest)


def _seal(marker: bytes) -> str:
    return f"-{digest_of(marker)[:16]}"


def _chunk_key(array: str, number: int) -> str:
    return f"{array}/c.{number}.0"


def _is_whole(manifest: Manifest, layers: tuple[str, ...]) -> bool:
    arrays = manifest.arrays
    return (
        arrays.keys() == {HASH, *layers}
        and (arrays[HASH].dtype, arrays[HASH].width) == ("uint8", 32)
        and all(len(array.chunks) == -(-manifest.rows // array.chunk_rows) for array in arrays.values())
    )


def _encode(name: str, values: Array) -> tuple[Layout, dict[str, bytes]]:
    """An array's layout, and its files by their keys within the segment."""
    import zarr
    from zarr.codecs import BytesCodec, Crc32cCodec

    if values.ndim != 2 or not values.size or values.dtype not in (np.float32, np.uint8):
        raise UsageError(f"{name} must be a matrix of float32 or uint8, not {values.dtype} {values.shape}.")
    dtype: Literal["float32", "uint8"] = "float32" if values.dtype == np.float32 else "uint8"
    rows, width = values.shape
    # Zarr pads the last chunk to full size, so equal chunks waste least.
    chunk_rows = -(-rows // -(-values.nbytes // CHUNK_BYTES))
    encoded: dict[str, Any] = {}
    zarr.create_array(
        encoded,
        data=values,
        chunks=(chunk_rows, width),
        serializer=BytesCodec(endian="little"),
        compressors=Crc32cCodec(),
        fill_value=np.nan if dtype == "float32" else 0,
        zarr_format=3,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=("image", f"{name}_column"),
        config={"write_empty_chunks": True},
    )
    files = {f"{name}/{key}": buffer.to_bytes() for key, buffer in encoded.items()}
    chunks = tuple(digest_of(files[_chunk_key(name, number)]) for number in range(len(files) - 1))
    return Layout(dtype, width, chunk_rows, chunks, digest_of(files[f"{name}/{MARKER}"])), files
