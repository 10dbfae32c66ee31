"""The picture that a dataset's row stands for."""

from hashlib import sha256
from pathlib import Path

from featurestore.datasets.hashing import hash_files
from featurestore.images.decoding import decode
from featurestore.images.formats import MAX_BYTES, check_length
from featurestore.images.picture import Picture


def read_picture(file: Path, image: str) -> Picture | None:
    """The picture in the very bytes that have the hash `image`; None if the file has changed or cannot be opened.

    Bytes that give no picture raise an UnreadableImageError. A file past the limit is never held in memory.
    """
    try:
        if (length := file.stat().st_size) > MAX_BYTES:
            if hash_files([str(file)]) == [image]:
                check_length(length)
            return None
        data = file.read_bytes()
    except OSError:
        return None
    return decode(data) if sha256(data).hexdigest() == image else None
