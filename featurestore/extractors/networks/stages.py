"""A network's inner layers: which there are, which end a stage, and the vector that each gives."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from featurestore.extractors.networks.anatomy import Anatomy, has_channels_last

_STAGES_OF_A_TRANSFORMER = 4


def summary_of(output: Any, network: nn.Module) -> Tensor:
    """(n, width): each channel's mean over the positions and then its deviation, after the class token if any."""
    values: Tensor = _tensor_in(output)
    if values.ndim == 2:
        return values.clone()  # a later step may work in place
    is_last = values.ndim == 4 and has_channels_last(values.shape, getattr(network, "output_fmt", "") == "NHWC")
    extras, over = [], (1, 2) if is_last else (2, 3)
    if values.ndim == 3:
        prefix = int(values.shape[1]) - isqrt(int(values.shape[1])) ** 2
        extras, values, over = [values[:, 0]] * bool(prefix), values[:, prefix:], (1,)  # type: ignore[assignment]
    mean = _mean(values, over)
    gaps = values - mean
    return torch.cat([*extras, mean.flatten(1), _mean(gaps * gaps, over).sqrt().flatten(1)], dim=1)


def _mean(values: Tensor, over: tuple[int, ...]) -> Tensor:
    """ONNX Runtime pools a map in the layout of its convolutions, where a plain mean would reorder it first."""
    return nn.functional.adaptive_avg_pool2d(values, 1) if over == (2, 3) else values.mean(over, keepdim=True)


def _tensor_in(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) and output else output


def anatomy_of(network: nn.Module, run: Callable[[], object]) -> Anatomy:
    """From one `run` of the network. A module that is called twice has no one output, and is no layer."""
    calls: list[tuple[str, Any]] = []

    def record(name: str, _: nn.Module, __: object, output: object) -> None:
        calls.append((name, _tensor_in(output)))

    hooks = [each.register_forward_hook(partial(record, name)) for name, each in network.named_modules() if name]
    run()
    for hook in hooks:
        hook.remove()
    counts = Counter(name for name, _ in calls)
    outputs = {
        name: each for name, each in calls if counts[name] == 1 and isinstance(each, Tensor) and 1 < each.ndim < 5
    }
    return Anatomy(_declared(network, outputs) or _quarters(network, outputs) or _by_scale(outputs), list(outputs))


def _declared(network: nn.Module, outputs: dict[str, Tensor]) -> list[str]:
    """The stages that timm lists, unless they are a transformer's blocks, which all have one scale."""
    listed = [each for each in getattr(network, "feature_info", ()) if isinstance(each, dict)]
    names = [each["module"] for each in listed]
    return names if len({each["reduction"] for each in listed}) > 1 and outputs.keys() >= set(names) else []


def _quarters(network: nn.Module, outputs: dict[str, Tensor]) -> list[str]:
    """Evenly spaced blocks, where a row of equal ones holds nearly all the weights that images pass through."""

    def size(names: list[str]) -> int:
        return sum(
            each.numel() for each in {each for name in names for each in network.get_submodule(name).parameters()}
        )

    for name, module in network.named_modules():
        blocks = [f"{name}.{child}" for child, _ in module.named_children()]
        is_row = isinstance(module, nn.Sequential | nn.ModuleList) and outputs.keys() >= set(blocks)
        if is_row and len({outputs[each].shape for each in blocks}) == 1 and size(blocks) > 0.75 * size(list(outputs)):
            count = min(len(blocks), _STAGES_OF_A_TRANSFORMER)
            return [blocks[len(blocks) * (stage + 1) // count - 1] for stage in range(count)]
    return []


def _by_scale(outputs: dict[str, Tensor]) -> list[str]:
    """At each scale on the way down, the last output that lies no deeper in the network than the next stage."""
    by_side: dict[int, list[str]] = {}
    for name, output in outputs.items():
        if output.ndim > 2 and len(output) == 1:
            side = output.shape[2] if output.ndim == 4 else isqrt(output.shape[1])
            if 1 < side <= min(by_side, default=side) or side in by_side:
                by_side.setdefault(side, []).append(name)
    stages, depth = list[str](), 0
    for names in reversed(by_side.values()):
        depth = max(depth, min(name.count(".") for name in names))
        stages.insert(0, [name for name in names if name.count(".") <= depth][-1])
    return stages
