"""The names of a network's inner layers, and the feature set of each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from featurestore.errors import UsageError, unknown
from featurestore.specs import STAGES, Spec


@dataclass(frozen=True)
class Anatomy:
    stages: list[str]
    """The modules that end a stage, from the first."""
    modules: list[str]

    def specs(self, whole: Spec, layer: str) -> list[Spec]:
        """The sets that `:layer` asks of the network whose `pool` is in `whole`."""
        count = len(self.stages)
        numbered = {f"stage{number}": module for number, module in enumerate(self.stages, 1)}
        inner = replace(whole, heads=whole.layers)
        stages = {name: replace(inner, layers=(name,), inner=module, stages=count) for name, module in numbered.items()}
        if layer == STAGES:
            return [*stages.values(), whole]
        if layer in stages:
            return [stages[layer]]
        if layer in self.modules and not re.fullmatch(r"stage\d+", layer):
            return [replace(inner, layers=(layer,), inner=layer)]
        known = ", ".join(f"{name} ({module})" for name, module in numbered.items())
        problem = unknown(f"{whole.name} layer", layer, [*whole.layers, STAGES, *stages, *self.modules])
        raise UsageError(f"{problem}\nIts stages are {known}." if known else problem)


def has_channels_last(shape: Sequence[int], if_all_equal: bool = False) -> bool:
    """Of a map with four axes. Images are square, so the two equal axes are the positions."""
    return int(shape[1]) == int(shape[2]) and (if_all_equal or int(shape[2]) != int(shape[3]))
