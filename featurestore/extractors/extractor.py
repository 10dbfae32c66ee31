"""What every extractor is: settings that make a spec, and an engine that follows it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from featurestore.arrays import Array, Bytes, Vector
from featurestore.errors import UsageError
from featurestore.images.depth import Span, parse_range, spell_range
from featurestore.images.picture import PIXEL_RULE, Picture
from featurestore.images.preparing import prepare
from featurestore.specs import Spec, identity_of


@dataclass(frozen=True)
class Preparation:
    """A picture to a square of bytes. Engines with equal preparations share the result."""

    size: int
    grey: bool
    normalise: str
    fixed: Span | None = None

    def __call__(self, picture: Picture, view: str = "") -> Bytes:
        return prepare(picture, self.size, grey=self.grey, normalise=self.normalise, fixed=self.fixed, view=view)


@dataclass(frozen=True)
class Engine:
    """Computes one feature set. Several threads may call it at once, and each call uses one core."""

    name: str
    prepare: Callable[[Picture, str], Any]
    """A picture and the name of a view to what `compute` takes."""
    compute: Callable[[Sequence[Any]], Sequence[Array]]
    """n prepared pictures to one array (n, width) per layer of the spec."""
    batch: int = 32
    """The most pictures that it likes at a time."""


@dataclass(frozen=True)
class Kit:
    """What an engine needs: a spec and, unless they are published, its weights (a file or safetensors)."""

    spec: Spec
    weights: Path | bytes | None = None


@dataclass(frozen=True)
class Extractor(ABC):
    """The fields of an extractor are the settings that a user writes in brackets."""

    normalise: Literal["none", "minmax"] = "none"
    range: str | None = None
    """`BLACK:WHITE` for files of over 8 bits."""

    released: ClassVar[str] = "normalise"
    """The settings that every spec names. Any other appears only where it is not at its default."""

    def __post_init__(self) -> None:
        if self.range is not None:
            object.__setattr__(self, "range", spell_range(self.range))

    def preparation(self, size: int, grey: bool) -> Preparation:
        return Preparation(size, grey, self.normalise, parse_range(self.range) if self.range else None)

    @abstractmethod
    def start(self, kit: Kit, device: str, images: int) -> Engine:
        """The best engine for a job of so many images."""

    def spec(self, size: int | None, native_size: int, **parts: Any) -> Spec:
        """The spec of these settings, whose other `parts` are given."""
        settings, custom = identity_of(self, self.released), list(identity_of(self, ""))
        custom += ["size"] if size not in (None, native_size) else []
        return Spec(size=size or native_size, settings=settings, custom=tuple(custom), **parts)


@dataclass(frozen=True)
class Descriptor(Extractor):
    """A handcrafted function of the grey image."""

    native_size: ClassVar[int]
    recipe: ClassVar[int] = 1

    @abstractmethod
    def describer(self, size: int) -> Callable[[Bytes], Vector]:
        """The function from an image (size, size) to its vector. Slow imports belong in here."""

    def smallest_size(self) -> int:
        return 1

    def plan(self, name: str, size: int | None) -> Kit:
        if (size or self.native_size) < self.smallest_size():
            raise UsageError(f"With these settings, {name} needs a size of {self.smallest_size()} or more.")
        steps = (*PIXEL_RULE, "grey", "bicubic resize")
        parts = {"layers": ("pool",), "preprocessing": steps, "recipe": self.recipe}
        return Kit(self.spec(size, self.native_size, name=name, extractor=name, **parts))

    def start(self, kit: Kit, device: str, images: int) -> Engine:
        spec = kit.spec
        describe = self.describer(spec.size)
        return Engine(
            spec.extractor,
            self.preparation(spec.size, grey=True),
            lambda images: [np.array([describe(image) for image in images], np.float32)],
        )
