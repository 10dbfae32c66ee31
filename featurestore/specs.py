"""What identifies a feature set: everything that its numbers depend on."""

import hashlib
import math
import re
import shlex
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeAlias

import msgspec

from featurestore.errors import UsageError, unknown
from featurestore.requests import Several, listed

Setting: TypeAlias = str | int | float | bool

IMPORTED = "imported"
"""The `extractor` of a set whose vectors were made elsewhere, and so cannot be computed here."""
FUNCTION, MODULE, ONNX_FILE = "python:function", "torch:module", "onnx:file"
"""The `extractor` of a set that the user's own code or graph made. No backbone can be typed so."""
STAGES = "stages"
"""The layer that stands for every stage of a network, and then `pool`."""

VIEWS = {"flip": ("flip",), "rotate": ("rotate-left", "rotate-right")}
"""What `--views` offers, and the stored views that each choice stands for."""


def identity_of(value: Any, released: str) -> dict[str, Any]:
    """The fields of a dataclass that a digest covers: the `released` ones, and any other that is not at its default.

    So a new field with a default changes no digest. Never add to a list of released fields.
    """

    def default(each: Field[Any]) -> object:
        return each.default if each.default_factory is MISSING else each.default_factory()

    kept = (
        each for each in fields(value) if each.name in released.split() or getattr(value, each.name) != default(each)
    )
    return {each.name: getattr(value, each.name) for each in kept}


@dataclass(frozen=True, kw_only=True)
class Spec:
    """All that the numbers of a feature set depend on. The engine that computed them is no part of it."""

    name: str
    """What users type: `resnet50`, `lbp`, or the `--name` of their own weights."""
    extractor: str
    size: int
    layers: tuple[str, ...]
    """The stored arrays; the first is the default."""
    settings: dict[str, Setting] = field(default_factory=dict, hash=False)
    """The `identity_of` the extractor: the choices that a user can write in brackets."""
    custom: tuple[str, ...] = ()
    """The keys of `settings` that differ from their defaults, with `size` and `weights` where those do."""
    preprocessing: tuple[str, ...] = ()
    """Phrases that stand for the steps from a file to the input. They are hashed, so never reword one."""
    weights: str = ""
    """The SHA-256 of the weights; `random` for seeded untrained ones; empty where there are none."""
    view: str = ""
    """The flip or rotation applied first; empty for the image itself."""
    model: str = ""
    """The trained model that the weights belong to, if `train` made them."""
    network: str = ""
    """Which network of that model: a fold's number, or `all`."""
    recipe: int = 1
    """Raised whenever the numbers change."""
    inner: str = ""
    """The module whose output is summarised. Each inner layer is a set of its own, so none is computed twice."""
    stages: int = 0
    """How many stages the network has, if this set is one of them."""
    heads: tuple[str, ...] = ()
    """For an inner layer, the layers of its network's main set."""

    @property
    def main(self) -> "Spec":
        """The set with this one's `pool`, whether or not it is stored."""
        return replace(self, layers=self.heads, inner="", stages=0, heads=()) if self.inner else self

    @property
    def stem(self) -> "Spec":
        """What the sets of one extractor's views and layers have in common."""
        return replace(self.main, view="", layers=())

    def identity(self) -> dict[str, Any]:
        """The document that the store keeps and `digest` hashes."""
        return identity_of(
            self, "name extractor size layers settings custom preprocessing weights view model network recipe"
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.identity(), order="sorted")).hexdigest()[:16]

    @property
    def short_name(self) -> str:
        """`name(settings)@size`, with the settings that are not the defaults."""
        chosen = [f"{key}={self.settings[key]}" for key in self.custom if key in self.settings]
        size = f"@{self.size}" if self.size else ""  # imported vectors have none
        return f"{self.name}{'(' + ','.join(chosen) + ')' if chosen else ''}{size}"

    @property
    def label(self) -> str:
        """The short name, with the layer if that is an inner one."""
        return f"{self.short_name}:{self.layers[0]}" if self.inner else self.short_name

    def full_name(self, layer: str | None = None) -> str:
        """`name@size:layer#hash`, which names one feature group and no other."""
        return f"{self.short_name}:{layer or self.layers[0]}#{self.digest[:8]}"

    def group_name(self, layer: str | None = None) -> str:
        """The full name, but for a trained network that of its model, which stands for the networks of all folds."""
        return (
            f"{self.name}@{self.size}:{layer or self.layers[0]}#{self.model[:8]}"
            if self.model
            else self.full_name(layer)
        )

    def cure(self, dataset: str, layer: str = "") -> str:
        """The command that computes this set's missing rows, or those of another `layer` of its network."""
        if self.extractor == IMPORTED:
            return shlex.join(["fstore", "import", "FILE", "--name", self.name, "--dataset", dataset])
        if self.model and self.network != "all":
            return f"the `fstore train` that made {self.name}, which resumes"
        if self.extractor in (FUNCTION, MODULE):
            return (
                f"the call of `fs.extract` that made {self.name}, with dataset={dataset!r}"
                + f", layer={layer!r}" * bool(layer)
            )
        # A hash finds a set that was made with other weights; a plain name is clearer where it will do.
        layer = f":{layer or self.layers[0]}" if layer or self.inner else ""
        is_own = self.model or "weights" in self.custom or not self.extractor.startswith(self.name)
        digest = (self.model or replace(self, view="").digest)[:8]
        backbone = f"{self.name}@{self.size}{layer}#{digest}" if is_own and self.weights else self.short_name + layer
        views = [choice for choice, stored in VIEWS.items() if self.view in stored]
        return extract_command(dataset, SURVEY.name if self in SURVEYS else backbone, *views)


SURVEY = Spec(name="survey", extractor="survey", size=32, layers=("thumbnail", "fingerprint", "facts"))
"""Filled by every extraction.

thumbnail: uint8 (1024,), the grey image at 32 x 32.
fingerprint: uint8 (32,), the 16 x 16 signs of DCT coefficients, rows being vertical frequencies, bit-packed.
facts: float32 (5,), in the order of FACTS; format and mode are codes.
"""
FACTS = ("format", "mode", "width", "height", "bytes")
SKETCH = Spec(name="survey-sketch", extractor="survey", size=128, layers=("sketch",))
"""The part of the survey that an older store lacks. sketch: uint8 (4096,), as `sketches` draws it."""
SURVEYS = SURVEY, SKETCH


def numbers_in(text: str) -> tuple[float, ...]:
    """The finite numbers of `0.5:0.4` or `(0.5, 0.4)`; none if there is anything else."""
    try:
        numbers = tuple(float(each) + 0.0 for each in re.split("[:,]", text.strip("()[] ")))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def spell_numbers(text: str) -> str:
    """The one spelling that names a feature set. Equal numbers stand once."""
    numbers = numbers_in(text)
    return ":".join(repr(each).removesuffix(".0") for each in (numbers if len(set(numbers)) > 1 else numbers[:1]))


def extract_command(dataset: str, backbone: str, view: str = "") -> str:
    return shlex.join(
        ["fstore", "extract", "--dataset", dataset, "--backbone", backbone, *["--views", view] * bool(view)]
    )


def stored_views(asked: Several) -> list[str]:
    """The stored views that choices such as `flip` and `rotate` stand for."""
    for choice in (choices := listed(asked)):
        if choice not in VIEWS:
            raise UsageError(unknown("view", choice, VIEWS))
    return [view for choice, views in VIEWS.items() if choice in choices for view in views]
