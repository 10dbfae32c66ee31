"""The picture that a dataset's row stands for."""

from hashlib import sha256

from featurestore.datasets.hashing import inspect_files
from featurestore.images.decoding import decode
from featurestore.images.formats import MAX_BYTES, check_length
from featurestore.images.picture import Picture
from featurestore.sources.image_source import SourceFile


def read_picture(file: SourceFile, image: str) -> Picture | None:
    """The picture in the very bytes that have the hash `image`; None if the file has changed or cannot be opened.

    Bytes that give no picture raise an UnreadableImageError. No more than the limit is held in memory.
    """
    try:
        if (data := file.read(MAX_BYTES)) is None:
            if inspect_files(file.source, [file.path], images_only=False).hashes[0] == image:
                check_length(int(file.source.stamps([file.path]).sizes[0]))
            return None
    except OSError:
        return None
    return decode(data) if sha256(data).hexdigest() == image else None
