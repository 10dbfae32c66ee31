"""The grey image itself, from 0 to 1: the baseline that any feature should beat."""

from collections.abc import Callable
from dataclasses import dataclass

from featurestore.arrays import Bytes, Vector
from featurestore.extractors.extractor import Descriptor


@dataclass(frozen=True)
class Pixels(Descriptor):
    native_size = 32

    def describer(self, size: int) -> Callable[[Bytes], Vector]:
        return lambda image: image.ravel() / 255
