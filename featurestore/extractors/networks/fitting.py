"""Training one network: ResCNN from scratch, as in its paper, or a timm network from published weights."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import safetensors.torch
import torch
import torch._dynamo  # the first optimiser would import it, on a thread and within a network's time
from torch import nn
from torch.optim import SGD, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from featurestore.arrays import Bytes, Indices
from featurestore.errors import DataError
from featurestore.extractors.networks.built import Blueprint
from featurestore.extractors.networks.modules import Layered, build_network, fitting_size, place
from featurestore.extractors.networks.regime import Regime

_Schedule = tuple[Optimizer, Callable[[float], float]]
"""An optimiser, and the factor of its rate as a function of the epochs done."""


class Trainee:
    """With no dropout it never draws on the shared generator, so several can learn at once, reproducibly."""

    def __init__(self, regime: Regime, classes: int, seed: tuple[int, ...], device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self._regime, self._random = regime, np.random.default_rng(seed)
        blueprint = Blueprint(regime.card, regime.size, classes, regime.weights)
        self._layered = place(Layered(build_network(blueprint, int(self._random.integers(2**31))), regime.card), device)
        for module in self._layered.train().modules():
            if isinstance(module, nn.Dropout) or hasattr(module, "drop_prob"):
                module.eval()
        self.loss: list[float] = []
        self.accuracy: list[float] = []

    def steps(self, rows: Indices, read: Callable[[Indices], Bytes], labels: Indices) -> Iterator[None]:
        """Train on `rows`, yielding after each batch. An epoch leaves out the rows that fill no batch."""
        regime, network, device = self._regime, self._layered.network, self._layered.scale.device
        count, batch = regime.batches(len(rows)), min(regime.batch, len(rows))
        optimiser, factor = (_fine_tuning if regime.weights else _from_scratch)(network, regime)
        schedule = LambdaLR(optimiser, lambda step: factor((step + 0.5) / count))
        for _ in range(regime.epochs):
            sums = torch.zeros(2, device=device)
            for chosen in self._random.permutation(rows)[: count * batch].reshape(count, batch):
                targets = torch.from_numpy(labels[chosen]).to(device, torch.int64)
                with fitting_size(regime.card, regime.size):
                    logits = network(self._layered.scaled(read(chosen)))
                loss = nn.functional.cross_entropy(logits, targets)
                torch.autograd.backward(loss)
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                sums += torch.stack([loss.detach(), (logits.argmax(dim=1) == targets).float().mean()])
                yield
            self._record(*(sums / count).tolist())

    def _record(self, loss: float, accuracy: float) -> None:
        if not math.isfinite(loss):
            raise DataError(f"The training diverged. Try a --rate below {self._regime.rate:g}.")
        self.loss.append(loss)
        self.accuracy.append(accuracy)

    def weights(self) -> bytes:
        state = self._layered.network.state_dict()
        return safetensors.torch.save({name: each.cpu().contiguous().clone() for name, each in state.items()})


def _from_scratch(network: Any, regime: Regime) -> _Schedule:
    optimiser = SGD(network.parameters(), regime.rate, momentum=0.8, weight_decay=1e-4, fused=True)
    return optimiser, lambda epochs: 0.15 ** (epochs // 5)


def _fine_tuning(network: Any, regime: Regime) -> _Schedule:
    """The new head learns ten times as fast. The rate rises for a tenth of the run, then falls to zero."""
    head = list(network.get_submodule(regime.card.head).parameters())
    body = [parameter for parameter in network.parameters() if all(parameter is not each for each in head)]
    groups: list[dict[str, Any]] = [{"params": body}, {"params": head, "lr": 10 * regime.rate}]

    def factor(epochs: float) -> float:
        done = epochs / regime.epochs
        return min(done / 0.1, (1 - done) / 0.9)

    return AdamW(groups, regime.rate, fused=True), factor
