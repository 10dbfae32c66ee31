"""A Python function as an extractor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from featurestore.arrays import Array, Bytes
from featurestore.errors import UsageError
from featurestore.extractors.extractor import Engine, Extractor, Kit, Order, in_colour
from featurestore.images.picture import PIXEL_RULE
from featurestore.specs import FUNCTION, Spec

_NATIVE_SIZE = 224


@dataclass(frozen=True)
class Function(Extractor):
    """From bytes (n, size, size, 3) to numbers (n, p). Its name and its version stand for its code."""

    version: str | None = None

    def plan(self, order: Order) -> Kit:
        parts = {"layers": ("pool",), "preprocessing": (*PIXEL_RULE, "RGB", "bicubic resize")}
        return Kit(self.spec(order.size, _NATIVE_SIZE, name=order.name, extractor=FUNCTION, **parts), code=order.code)

    def start(self, kit: Kit, device: str, images: int) -> Engine:
        spec, turn = kit.spec, Lock()

        def compute(squares: Sequence[Bytes]) -> list[Array]:
            batch = np.array(list(map(in_colour, squares)))
            with turn:  # it need not be safe in threads
                return [_checked(kit.code(batch), len(batch), spec.name)]

        _require_independence(compute, spec)
        return Engine("function", self.preparation(spec.size, grey=False), compute)


def _checked(answer: Any, count: int, name: str) -> Array:
    vectors = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
    if vectors.dtype.kind not in "biuf":
        raise UsageError(f"{name} must give numbers, and gave {vectors.dtype.name}.")
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
        raise UsageError(
            f"{name} must give an array ({count}, p) for {count} images. It gave the shape {vectors.shape}."
        )
    return vectors.astype(np.float32)


def _require_independence(compute: Callable[[Sequence[Bytes]], list[Array]], spec: Spec) -> None:
    light = np.random.default_rng(0).integers(256, size=(spec.size, spec.size, 3), dtype=np.uint8)
    alone, together = compute([light])[0][0], compute([light // 3, light])[0][1]
    if alone.shape != together.shape or np.linalg.norm(alone - together) > 1e-3 * np.linalg.norm(alone):
        raise UsageError(
            f"{spec.name} gives one image different vectors from call to call. A stored vector may depend neither on "
            "chance nor on the other images of a call."
        )
