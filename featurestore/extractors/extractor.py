"""What every extractor is: settings that make a spec, and an engine that follows it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from featurestore.arrays import Array, Bytes, Vector
from featurestore.errors import UsageError, unknown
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
    crop: float | None = None

    def __call__(self, picture: Picture, view: str = "") -> Bytes:
        return prepare(picture, view=view, **vars(self))


@dataclass(frozen=True)
class Engine:
    """Computes one feature set. Several threads may call it at once, and each call uses one core."""

    name: str
    prepare: Callable[[Picture, str], Any]
    """A picture and the name of a view to what `compute` takes."""
    compute: Callable[[Sequence[Any]], Sequence[Array]]
    """n prepared pictures to one array (n, width) for each layer of the kit's spec, and then each of its taps."""
    batch: int = 32
    """The most pictures that it likes at a time."""
    outputs: range | None = None
    """Which of those arrays are this set's, where several sets share a pass."""


@dataclass(frozen=True)
class Order:
    """What is asked of an extractor, beyond its settings."""

    source: str
    """The backbone as it was typed."""
    name: str
    """What to call the features."""
    size: int | None = None
    weights: str | Path | None = None
    code: Any = None
    """A function or a torch module."""
    trusted: bool = False
    """Whether code that comes with a download may run."""


@dataclass(frozen=True)
class Kit:
    """What an engine needs: a spec, and whatever of its making is not published."""

    spec: Spec
    weights: Path | bytes | None = None
    """A file, or the contents of a stored one."""
    code: Any = field(default=None, compare=False)
    trusted: bool = False
    taps: tuple[str, ...] = ()
    """The inner layers to give as well, by their modules."""


@dataclass(frozen=True)
class Extractor(ABC):
    """The fields of an extractor are the settings that a user writes in brackets."""

    normalise: Literal["none", "minmax"] = "none"
    range: str | None = None
    """`BLACK:WHITE` for files of over 8 bits."""
    crop: Annotated[float, Meta(ge=0.1, le=1)] | None = None
    """The share of the shorter side that a square in the centre keeps. Without it, the whole picture is resized."""

    released: ClassVar[str] = "normalise"
    """The settings that every spec names. Any other appears only where it is not at its default."""

    def __post_init__(self) -> None:
        if self.range is not None:
            object.__setattr__(self, "range", spell_range(self.range))

    def preparation(self, size: int, grey: bool) -> Preparation:
        return Preparation(size, grey, self.normalise, parse_range(self.range) if self.range else None, self.crop)

    @abstractmethod
    def plan(self, order: Order) -> Kit:
        """The kit of its main feature set."""

    def restated(self, spec: Spec) -> Spec:
        """What this version would make in the place of a stored spec."""
        return self.plan(Order(spec.extractor, spec.name, spec.size)).spec

    def inner_specs(self, kit: Kit, layer: str) -> list[Spec]:
        """The sets that hold a layer which the kit's own does not."""
        raise UsageError(unknown(f"{kit.spec.name} layer", layer, kit.spec.layers))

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
    """An extractor that describes one image at a time. A plug-in is a frozen dataclass of this kind.

    Its fields are settings, which users write in brackets. Each must default to `None`, or be named in `released`.
    """

    native_size: ClassVar[int] = 224
    grey: ClassVar[bool] = True
    recipe: ClassVar[int] = 1
    """Raise it whenever the numbers change."""

    @abstractmethod
    def describer(self, size: int) -> Callable[[Bytes], Vector]:
        """The function from an image, (size, size) if `grey` and else (size, size, 3), to its vector.

        Several threads call it at once. Slow imports belong in here.
        """

    def smallest_size(self) -> int:
        return 1

    def plan(self, order: Order) -> Kit:
        name, size = order.source, order.size
        if (size or self.native_size) < self.smallest_size():
            raise UsageError(f"With these settings, {name} needs a size of {self.smallest_size()} or more.")
        steps = (*PIXEL_RULE, "grey" if self.grey else "RGB", "bicubic resize")
        parts = {"layers": ("pool",), "preprocessing": steps, "recipe": self.recipe}
        return Kit(self.spec(size, self.native_size, name=name, extractor=name, **parts))

    def start(self, kit: Kit, device: str, images: int) -> Engine:
        spec = kit.spec
        describe = self.describer(spec.size)

        def compute(images: Sequence[Bytes]) -> list[Array]:
            return [np.array([describe(image if self.grey else in_colour(image)) for image in images], np.float32)]

        return Engine(spec.extractor, self.preparation(spec.size, self.grey), compute)


def in_colour(square: Bytes) -> Bytes:
    """(size, size, 3), also of a grey picture."""
    return square if square.ndim == 3 else np.dstack([square] * 3)
