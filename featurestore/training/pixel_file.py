"""Prepared images in a file, so that training decodes each once and holds only a batch in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from featurestore.arrays import Bytes, Indices
from featurestore.datasets.dataset import Dataset
from featurestore.extraction.gaps import lost_files, require_folder
from featurestore.extraction.jobs import Harvest, Job
from featurestore.extractors.extractor import Preparation
from featurestore.feedback import progress
from featurestore.machine import cores, in_parallel
from featurestore.sources.image_source import ImageSource
from featurestore.sources.kinds import source_at

_ROWS_PER_TASK = 32


@dataclass(frozen=True)
class PixelFile:
    path: Path
    rows: Dataset
    prepare: Preparation

    @property
    def _image_shape(self) -> tuple[int, int, int]:
        return self.prepare.size, self.prepare.size, 1 if self.prepare.grey else 3

    def write(self) -> None:
        require_folder(self.rows)
        self.path.touch()
        with progress("Decoding", len(self.rows), "images") as bar:
            source, starts = source_at(self.rows.root), range(0, len(self.rows), _ROWS_PER_TASK)
            in_parallel((partial(self._write_from, source, start, bar.update) for start in starts), cores())

    def read(self, rows: Indices) -> Bytes:
        """Each batch has a map of its own, so that pages do not pile up in this process."""
        return np.asarray(np.memmap(self.path, np.uint8, "r").reshape(-1, *self._image_shape)[rows])

    def _write_from(self, source: ImageSource, start: int, advance: Callable[[], object]) -> None:
        """Not through a map, where a full disk would kill the process without a word."""
        part = slice(start, start + _ROWS_PER_TASK)
        files = zip(self.rows["hash"][part], self.rows["path"][part], strict=True)
        jobs = [Job(image, source, [path], ()) for image, path in files]
        with self.path.open("r+b") as file:
            file.seek(start * math.prod(self._image_shape))
            for job, picture in zip(jobs, source.map(Harvest().open, jobs), strict=True):
                if not picture:
                    raise lost_files(self.rows, {job.hash})
                file.write(np.broadcast_to(np.atleast_3d(self.prepare(picture)), self._image_shape).tobytes())
                advance()
