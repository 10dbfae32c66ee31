"""A few pictures to the vectors of several feature sets, which share each preparation and each pass of a network."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from featurestore.arrays import Array
from featurestore.errors import DataError
from featurestore.extractors.extractor import Engine
from featurestore.images.picture import Picture
from featurestore.specs import Spec


@dataclass(frozen=True)
class Vectors:
    hashes: Sequence[str]
    layers: Sequence[Array]
    engine: str


def vectors_of(
    pictures: Iterable[tuple[str, Picture, Sequence[Spec]]], engines: Mapping[Spec, Engine]
) -> dict[Spec, Vectors]:
    """Each picture comes with its hash and the sets that want it, and is dropped once it is prepared."""
    inputs: dict[Spec, dict[str, Any]] = defaultdict(dict)
    for image, picture, specs in pictures:
        for spec, prepared in _prepared(picture, specs, engines):
            inputs[spec][image] = prepared
    passes: dict[object, dict[str, Any]] = defaultdict(dict)
    for spec, own in inputs.items():
        passes[engines[spec].compute, spec.view].update(own)
    once = cache(lambda compute, view: compute(list(passes[compute, view].values())))
    rows = {}
    for spec, own in inputs.items():
        engine, places = engines[spec], list(passes[engines[spec].compute, spec.view])
        rows[spec] = _vectors(spec, engine, once(engine.compute, spec.view), list(own), places)
    return rows


def _prepared(picture: Picture, specs: Sequence[Spec], engines: Mapping[Spec, Engine]) -> list[tuple[Spec, Any]]:
    once = cache(lambda prepare, view: prepare(picture, view))
    return [(spec, once(engines[spec].prepare, spec.view)) for spec in specs]


def _vectors(spec: Spec, engine: Engine, outputs: Sequence[Array], hashes: list[str], passed: list[str]) -> Vectors:
    """A set's part in the `outputs` of a pass over the images `passed`."""
    rows = list(map(passed.index, hashes))
    layers = [outputs[place][rows] for place in engine.outputs or range(len(outputs))]
    if not all(np.isfinite(layer).all() for layer in layers):
        raise DataError(f"{spec.label} gave values that are not finite. Check its weights, and use float32.")
    return Vectors(hashes, layers, engine.name)
