"""An RGB PNG restated as one that Pillow reads sooner: inflated by libdeflate, and grey if its channels are equal.

Most of Pillow's time goes on undoing the filters of the rows. These treat every channel alike, so the channels are
equal exactly if their filtered bytes are, and then one of them is enough.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from featurestore.arrays import Bytes

_SIGNATURE, _HEADER = 8, struct.Struct(">II5s")
_RGB, _GREY = bytes([8, 2, 0, 0, 0]), bytes([8, 0, 0, 0, 0])
"""The end of a header: 8 bits, the colour type, and no interlacing."""
_REMARKS = rb"(?:(?!IHDR|IDAT|tRNS|acTL|fcTL|fdAT)\w{4})*"
_STILL_AND_OPAQUE = re.compile(rb"IHDR%b(?:IDAT)+%b" % (_REMARKS, _REMARKS))
"""The kinds of such a file's chunks."""
_MOST_PIXELS = 2**25
"""The rows are held in memory twice over."""
_CACHED_BYTES = 2**18


def restated(data: bytes) -> bytes:
    """A file of the same picture and remarks. One of another kind, or with a flaw, comes back as it is."""
    with suppress(struct.error, RuntimeError, ValueError):
        width, height, layout = _HEADER.unpack_from(data, _SIGNATURE + 8)
        if layout != _RGB or width * height > _MOST_PIXELS:
            return data
        kinds, chunks = zip(*_chunks(data), strict=True)
        if not _STILL_AND_OPAQUE.fullmatch(b"".join(kinds)):
            return data
        start = kinds.index(b"IDAT")
        stop = start + kinds.count(b"IDAT")
        layout, stream = _uncompressed(b"".join(chunk[8:-4] for chunk in chunks[start:stop]), width, height)
        header, pixels = _chunk(b"IHDR", _HEADER.pack(width, height, layout)), _chunk(b"IDAT", stream)
        return b"".join([data[:_SIGNATURE], *header, *chunks[1:start], *pixels, *chunks[stop:]])
    return data


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The kind of each, and all its bytes. Like Pillow, it ignores what follows the last."""
    start, kind = _SIGNATURE, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, memoryview(data)[start : (start := start + length + 12)]


def _uncompressed(stream: bytes, width: int, height: int) -> tuple[bytes, bytes]:
    """The layout of the rows, and a zlib stream that merely stores them."""
    from imagecodecs import deflate_decode, deflate_encode

    length = 1 + 3 * width  # A row is the number of its filter, and then its pixels.
    filtered = deflate_decode(stream, out=height * length)
    rows = np.frombuffer(filtered, np.uint8).reshape(height, length)
    if not all(map(_is_grey, np.array_split(rows, rows.size // _CACHED_BYTES + 1))):
        return _RGB, bytes(deflate_encode(filtered, level=0))
    return _GREY, bytes(deflate_encode(rows[:, ::3].tobytes(), level=0))


def _is_grey(rows: Bytes) -> bool:
    """Whether no byte differs from the next but at the end of a pixel. NumPy is far slower over every third byte."""
    differs = (rows[:, 1:-1] != rows[:, 2:]).any(axis=0)
    return not (differs[0::3].any() or differs[1::3].any())


def _chunk(kind: bytes, body: bytes) -> list[bytes]:
    from imagecodecs import deflate_crc32

    return [struct.pack(">I4s", len(body), kind), body, struct.pack(">I", deflate_crc32(body, deflate_crc32(kind)))]
