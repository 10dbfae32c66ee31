"""Principal components."""

from dataclasses import dataclass

import numpy as np

from featurestore.learning.learner import Count, Projected, Selector, Shape
from featurestore.learning.statistics import Design


@dataclass(unsafe_hash=True, kw_only=True)
class Pca(Selector):
    """Projects on the directions of most variance; on fewer than `top` if the rows span fewer."""

    top: Count | None = 100

    @property
    def streams(self) -> bool:
        return True

    def memory(self, shape: Shape) -> int:
        return (4 * shape.groups + 24) * min(shape.n, shape.p) ** 2

    def learn(self, design: Design) -> Projected:
        from scipy.linalg import eigh

        wide = design.p > design.n
        products = design.gram() if wide else design.squares().astype(np.float64)
        size = len(products)
        spread, axes = eigh(products, lower=False, subset_by_index=(max(size - (self.top or size), 0), size - 1))
        # Directions that hold only rounding would be scaled up to look like features.
        real = max(int((spread > 10 * np.finfo(design.dtype).eps * spread[-1]).sum()), 1)
        axes = axes[:, ::-1][:, :real]
        if wide:
            axes = design.transposed_times(axes) / np.sqrt(np.maximum(spread[::-1][:real], 1e-30))
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(real)])
        shift, gain = (np.concatenate([getattr(each, name) for each in design.scalers]) for name in ("shift", "gain"))
        return Projected(shift, (gain[:, None] * axes).astype(design.dtype))
