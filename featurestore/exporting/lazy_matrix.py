"""A dataset's stored features as one matrix that is read only where it is asked for."""

import shutil
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from featurestore.arrays import Indices, Matrix
from featurestore.datasets.dataset import Dataset
from featurestore.drafts import replacing
from featurestore.evaluation.sources import Source
from featurestore.learning.statistics import side_by_side
from featurestore.machine import cache_folder
from featurestore.spool import Spool, bands
from featurestore.storage.hashes import Wanted
from featurestore.storage.store import Store

BAND_BYTES = 64 * 2**20


def read_rows(store: Store, sources: Sequence[Source], rows: Dataset) -> Matrix:
    """Every value comes from a chunk that passed its digest."""
    return side_by_side([source.read(store, [rows]) for source in sources])


class LazyMatrix:
    """The store keeps its rows in large chunks, and not in path order.

    So a matrix of more than one band is first copied to a scratch file, in the store's order, before it is read in any
    other. Copies of this object in other processes share that file, which goes with the original.
    """

    def __init__(self, store: Store, sources: Sequence[Source], rows: Dataset, width: int) -> None:
        self.store, self.sources, self.shape = store, sources, (len(rows), width)
        self.rows = Dataset(rows.name, {name: rows[name] for name in ("hash", "path")})
        self.bands = list(bands(*self.shape, BAND_BYTES))
        self._folder = self._new_folder() if len(self.bands) > 1 else None

    @cached_property
    def whole(self) -> Matrix:
        return read_rows(self.store, self.sources, self.rows)

    def take(self, places: Indices) -> Matrix:
        if self._folder is None or "whole" in vars(self):
            return self.whole[places]
        if not self._folder.is_dir():  # this is a copy that has outlived the original, or is on another machine
            self._folder = self._new_folder()
        if not (spool := Spool(self._folder / "rows", self.shape[1])).path.exists():
            self._fill(spool.path)
        return spool.read(places)

    def __iter__(self) -> Iterator[tuple[slice, Matrix]]:
        """Each band of rows, with its values."""
        return ((band, self.take(np.arange(band.start, band.stop))) for band in self.bands)

    def to_dask(self) -> Any:
        from dask.array.core import concatenate, from_delayed
        from dask.delayed import delayed

        def block(band: slice) -> Any:
            rows = self.rows.take(np.arange(band.start, band.stop))
            task = delayed(partial(read_rows, self.store, self.sources, rows))()
            return from_delayed(task, (len(rows), self.shape[1]), np.float32)

        return concatenate(list(map(block, self.bands)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "whole"}

    def _new_folder(self) -> Path:
        folder = Path(mkdtemp(dir=cache_folder("scratch")))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _fill(self, path: Path) -> None:
        wanted = Wanted(self.rows["hash"])
        stored = np.concatenate([hashes for _, hashes in self.store.features[self.sources[0].spec].segments()])
        places, ranks = wanted.find(stored), np.zeros(self.shape[0], int)
        ranks[places[places >= 0]] = np.flatnonzero(places >= 0)
        order = np.argsort(ranks[wanted.places], kind="stable")
        with replacing(path) as draft:
            for rows in (np.sort(order[band]) for band in self.bands):
                Spool(draft, self.shape[1]).write(rows, read_rows(self.store, self.sources, self.rows.take(rows)))
