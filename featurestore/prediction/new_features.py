"""The features of new images: read where a store has them, and otherwise computed and kept nowhere."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from featurestore.arrays import Array, Indices, Mask, Matrix, Texts
from featurestore.errors import DataError
from featurestore.extraction.jobs import skipped_files
from featurestore.extraction.kits import with_weights
from featurestore.extraction.passes import vectors_of
from featurestore.extractors import backbones
from featurestore.extractors.extractor import Engine, Kit
from featurestore.extractors.portable import Portable
from featurestore.feedback import note, progress
from featurestore.images.revisions import REVISION
from featurestore.machine import cores, in_parallel
from featurestore.prediction.newcomers import Newcomers, is_of_a_file
from featurestore.specs import FUNCTION, IMPORTED, MODULE, Spec
from featurestore.storage.store import Store

if TYPE_CHECKING:
    from featurestore.evaluation.sources import Source

_ROWS_AT_ONCE = 2048
_BYTES_AT_ONCE = 2**28


@dataclass(frozen=True)
class Layer:
    """One array of a feature set. A feature group is one of these, or under `:stages` several side by side."""

    spec: Spec
    name: str


def layers_of(source: "Source") -> tuple[Layer, ...]:
    return tuple(Layer(piece.spec, piece.layer) for piece in source.pieces)


def is_computable(spec: Spec) -> bool:
    """Whether fstore can make a set's vectors without its owner's code or files."""
    return spec.extractor not in (IMPORTED, FUNCTION, MODULE)


class NewFeatures:
    """The matrices of some feature groups, a part of the newcomers at a time.

    The `store` is asked for the vectors of the sets in `stored`, and for weights that no carried network has. The
    `engines` that it starts are kept there, for the next to use.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[Layer]],
        store: Store,
        stored: Sequence[Spec],
        networks: Sequence[Portable] = (),
        engines: dict[Spec, Engine] | None = None,
    ) -> None:
        self._groups, self._store, self._networks = groups, store, networks
        self._sets = {spec: store.features[spec] for spec in stored}
        self._layers = list(dict.fromkeys(layer for group in groups for layer in group))
        self._engines = {} if engines is None else engines

    def of(
        self, newcomers: Newcomers, unreadable: dict[str, str], parts: Sequence[Indices] | None = None
    ) -> Iterator[tuple[Indices, list[Matrix]]]:
        """The readable rows of each part, with a matrix for each group. `unreadable` gains the others' reasons."""
        hashes = newcomers.rows["hash"]
        lacks = self._lacks(list(dict.fromkeys(hashes)))
        self._start(Counter(spec for specs in lacks.values() for spec in specs))
        with progress("Extracting", len(hashes), "images") as bar:
            for part, vectors in self._with_stored(parts or in_parts(np.arange(len(hashes))), hashes, lacks):
                self._compute({image: lacks[image] for image in hashes[part]}, newcomers, vectors, unreadable, bar)
                if len(rows := part[[image not in unreadable for image in hashes[part]]]):
                    yield rows, [_matrix(group, vectors, hashes[rows]) for group in self._groups]
        if len(skipped := skipped_files(newcomers.rows, unreadable)) == len(hashes):
            raise DataError(f"No image can be read. {skipped[0].path}: {skipped[0].reason}")
        for each in skipped:
            note(f"Skipped {each.path}: {each.reason}")

    def _lacks(self, hashes: list[str]) -> dict[str, list[Spec]]:
        specs, files = list(dict.fromkeys(layer.spec for layer in self._layers)), list(filter(is_of_a_file, hashes))
        held = {spec: set(compress(files, self._holds(spec, files))) for spec in self._sets}
        return {image: [spec for spec in specs if image not in held.get(spec, ())] for image in hashes}

    def _holds(self, spec: Spec, hashes: list[str]) -> Mask:
        """An older decoder's vectors serve only where no others can be had."""
        held = self._sets[spec].holds(hashes)
        if is_computable(spec) and held.any():
            held &= [each.revision >= REVISION for each in self._sets[spec].decodings(hashes)]
        return held

    def _start(self, needs: Mapping[Spec, int]) -> None:
        for network in self._networks:
            if network.specs[0] not in self._engines:
                self._engines |= network.engines()
        if needs.keys() - self._engines.keys():
            # A network's layers share a pass only if they are started together.
            carried = {spec for network in self._networks for spec in network.specs}
            others = {with_weights(self._store, Kit(spec)): needs[spec] for spec in needs if spec not in carried}
            self._engines |= backbones.start(others, "auto")

    def _with_stored(
        self, parts: Sequence[Indices], hashes: Texts, lacks: Mapping[str, Sequence[Spec]]
    ) -> Iterator[tuple[Indices, dict[Layer, dict[str, Array]]]]:
        """Each part with its stored vectors. Any part may touch every chunk, so one pass over them serves many."""
        layouts = (self._sets[layer.spec].layout(layer.name) for layer in self._layers if layer.spec in self._sets)
        part_bytes = sum(layout.row_bytes for layout in layouts if layout) * max(map(len, parts))
        step = max(_BYTES_AT_ONCE // max(part_bytes, 1), 1)
        for start in range(0, len(parts), step):
            some = parts[start : start + step]
            stored = self._read({image: lacks[image] for image in hashes[np.concatenate(some)]})
            for part in some:
                images = hashes[part]
                yield (
                    part,
                    {layer: {each: own[each] for each in images if each in own} for layer, own in stored.items()},
                )

    def _read(self, lacks: Mapping[str, Sequence[Spec]]) -> dict[Layer, dict[str, Array]]:
        vectors: dict[Layer, dict[str, Array]] = {layer: {} for layer in self._layers}
        for layer, own in vectors.items():
            if held := [image for image, specs in lacks.items() if layer.spec not in specs]:
                own.update(zip(held, self._sets[layer.spec].read(held, layer.name), strict=True))
        return vectors

    def _compute(
        self,
        lacks: Mapping[str, Sequence[Spec]],
        newcomers: Newcomers,
        vectors: Mapping[Layer, dict[str, Array]],
        unreadable: dict[str, str],
        bar: Any,
    ) -> None:
        def compute(batch: list[str]) -> None:
            pictures = newcomers.pictures(batch, unreadable)
            found = vectors_of(((image, picture, lacks[image]) for image, picture in pictures), self._engines)
            for layer, own in vectors.items():
                if rows := found.get(layer.spec):
                    own.update(zip(rows.hashes, rows.layers[layer.spec.layers.index(layer.name)], strict=True))
            bar.update(len(batch))

        images = [image for image, specs in lacks.items() if specs]
        bar.update(len(lacks) - len(images))
        if len(images) == 1:  # Counting the cores and stilling BLAS would take longer than the image.
            compute(images)
        elif images:
            step = min(math.ceil(len(images) / cores() / 4), *(engine.batch for engine in self._engines.values()))
            batches = (images[start : start + step] for start in range(0, len(images), step))
            with threadpool_limits(1, "blas"):
                in_parallel((partial(compute, batch) for batch in batches), cores())


def in_parts(units: Indices) -> list[Indices]:
    """The rows, in parts that are small enough to hold at once and divide no unit."""
    order = np.argsort(units, kind="stable")
    firsts = np.searchsorted(units[order], units[order][::_ROWS_AT_ONCE])
    return np.split(order, np.unique(firsts)[1:])


def _matrix(group: Sequence[Layer], vectors: Mapping[Layer, Mapping[str, Array]], hashes: Array) -> Matrix:
    return np.hstack([np.array([vectors[layer][image] for image in hashes], np.float32) for layer in group])
