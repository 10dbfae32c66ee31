"""How a network is to be trained, with the defaults filled in."""

import math
from dataclasses import dataclass
from pathlib import Path

from featurestore.errors import UsageError
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.weights import published, sha256_of
from featurestore.requests import TrainRequest
from featurestore.specs import Setting


@dataclass(frozen=True)
class Regime:
    card: Card
    size: int
    weights: Path | None
    """The published weights to start from; None for training from scratch."""
    epochs: int
    batch: int
    rate: float

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.batch < 2 or not 0 < self.rate < math.inf:
            raise UsageError("Training takes --epochs from 1, a --batch from 2, and a --rate above 0.")

    @classmethod
    def of(cls, card: Card, size: int | None, request: TrainRequest) -> "Regime":
        if card.library not in ("fstore", "timm"):
            raise UsageError(f"{card.family} cannot be trained here. Choose rescnn or a timm network.")
        if card.library == "fstore":
            weights, epochs, rate = None, 10, 0.01
        else:
            # Transformers forget what they know at a rate that suits convolutions.
            weights, epochs, rate = published(card), 5, 2e-5 if card.sized else 3e-4
        return cls(
            card,
            size or card.size,
            weights,
            epochs if request.epochs is None else request.epochs,
            16 if request.batch is None else request.batch,
            rate if request.rate is None else request.rate,
        )

    def batches(self, rows: int) -> int:
        """In one epoch."""
        return max(rows // self.batch, 1)

    def weight_bytes(self) -> int:
        return self.weights.stat().st_size if self.weights else 2**21

    def memory(self) -> int:
        """A generous guess at the bytes that training takes: activations, weights, gradients and moments."""
        per_pixel = 2500 if self.weights else 250
        return self.batch * self.size**2 * per_pixel + 6 * self.weight_bytes()

    def settings(self) -> dict[str, Setting]:
        return {
            "network": self.card.architecture,
            "weights": sha256_of(self.weights) if self.weights else "",
            "size": self.size,
            "epochs": self.epochs,
            "batch": self.batch,
            "rate": self.rate,
        }
