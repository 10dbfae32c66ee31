"""Images that belong to no dataset, brought into the store."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from featurestore.datasets.dataset import Dataset
from featurestore.datasets.scanning import scan_images
from featurestore.errors import DataError
from featurestore.evaluation.sources import Source
from featurestore.extraction.filling import Skipped, fill
from featurestore.feedback import note
from featurestore.storage.store import Store


def admit(store: Store, images: str | Path, sources: Iterable[Source]) -> tuple[Dataset, list[Skipped]]:
    """The readable images of a file or folder, once the store has their features; and the others."""
    rows = scan_images(images)
    skipped = fill(store, rows, list({source.spec: None for source in sources}))
    if len(skipped) == len(rows):
        raise DataError(f"No image in {images} can be read. {skipped[0].path}: {skipped[0].reason}")
    for each in skipped:
        note(f"Skipped {each.path}: {each.reason}")
    unread = {each.path for each in skipped}
    return rows.take(np.array([path not in unread for path in rows["path"]])), skipped
