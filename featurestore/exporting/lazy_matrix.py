"""A dataset's stored features as one matrix that is read only when it is asked for."""

import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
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
from featurestore.spool import Spool, bands_within
from featurestore.storage.hashes import Wanted, packed
from featurestore.storage.store import Store

BAND_BYTES = 64 * 2**20


class LazyMatrix:
    """Every value comes from a chunk that passed its digest.

    The store keeps its rows in large chunks, and not in path order, so any few rows may touch every chunk. A matrix of
    several bands is therefore copied to scratch files in one pass, and read from there. Copies of this object in
    other processes share those files, which go with the original.
    """

    def __init__(self, store: Store, sources: Sequence[Source], rows: Dataset, widths: Sequence[int]) -> None:
        self.store, self.shape = store, (len(rows), sum(widths))
        self._sources, self._widths = sources, widths
        self._rows = Dataset(rows.name, {name: rows[name] for name in ("hash", "path")})
        self._bands = list(bands_within(*self.shape, BAND_BYTES))
        self._folder = self._new_folder() if len(self._bands) > 1 else None

    @cached_property
    def whole(self) -> Matrix:
        return self._stored(self._rows)

    def take(self, places: Indices) -> Matrix:
        if self._folder is None:
            return self.whole[places]
        if not self._folder.is_dir():  # this is a copy that has outlived the original, or is on another machine
            self._folder = self._new_folder()
        return self._spooled(self._folder, places)

    def band(self, band: slice) -> Matrix:
        """From the scratch files if they are at hand. A cluster's worker should not copy it all for one band."""
        places = np.arange(band.start, band.stop)
        if self._folder and self._folder.is_dir():
            with suppress(FileNotFoundError):  # the original went meanwhile
                return self._spooled(self._folder, places)
        return self._stored(self._rows.take(places))

    def __iter__(self) -> Iterator[tuple[slice, Matrix]]:
        return ((band, self.band(band)) for band in self._bands)

    def to_dask(self) -> Any:
        from dask.array.core import concatenate, from_delayed
        from dask.delayed import delayed

        matrix, width = delayed(self, traverse=False), self.shape[1]
        return concatenate([from_delayed(matrix.band(b), (b.stop - b.start, width), np.float32) for b in self._bands])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "whole"}

    def _stored(self, rows: Dataset) -> Matrix:
        return side_by_side([source.read(self.store, [rows]) for source in self._sources])

    def _new_folder(self) -> Path:
        folder = Path(mkdtemp(dir=cache_folder("scratch")))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _spooled(self, folder: Path, places: Indices) -> Matrix:
        from filelock import FileLock

        spools = [Spool(folder / str(number), width) for number, width in enumerate(self._widths)]
        with FileLock(folder / "lock") if not spools[-1].path.exists() else nullcontext():
            for spool, source in zip(spools, self._sources, strict=True):
                if not spool.path.exists():
                    self._fill(spool, source)
        return side_by_side([spool.read(places) for spool in spools])

    def _fill(self, spool: Spool, source: Source) -> None:
        wanted, ranks = Wanted(self._rows["hash"]), np.zeros(self.shape[0], int)
        places = wanted.find(packed(self.store.features[source.spec].hashes()))
        ranks[places[places >= 0]] = np.flatnonzero(places >= 0)
        stored_order = np.argsort(ranks[wanted.places], kind="stable")
        with replacing(spool.path) as draft:
            for rows in (np.sort(stored_order[band]) for band in self._bands):
                Spool(draft, spool.width).write(rows, source.read(self.store, [self._rows.take(rows)]))
