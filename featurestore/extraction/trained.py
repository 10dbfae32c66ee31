"""What `train` did, for people and for scripts."""

from dataclasses import dataclass
from shlex import quote

from featurestore.cohorts.models import ALL
from featurestore.tables import Share, Table, Tabular


@dataclass(frozen=True)
class TrainedNetwork:
    network: str
    """Its fold's place in the plan, from 0, or `all`."""
    rows: int
    loss: tuple[float, ...]
    accuracy: tuple[float, ...]
    """On its training rows, by epoch."""
    seconds: float
    cached: bool


@dataclass(frozen=True)
class Trained(Tabular):
    dataset: str
    model: str
    features: str
    """The feature group that names this model and no other."""
    networks: list[TrainedNetwork]
    notes: tuple[str, ...]

    def table(self) -> Table:
        columns = ("network", "rows", "last loss", "training accuracy", "seconds", "trained")
        rows = [
            (
                "all rows" if each.network == ALL else f"fold {int(each.network) + 1}",
                each.rows,
                each.loss[-1],
                Share(each.accuracy[-1]),
                each.seconds,
                "before" if each.cached else "now",
            )
            for each in self.networks
        ]
        return Table(f"{self.dataset}: {self.features}", columns, rows, "\n".join(self.notes))

    def summary(self) -> list[Table | str]:
        command = f"fstore evaluate --dataset {quote(self.dataset)} --features {quote(self.features)}"
        return [self.table(), f"Next: {command}"]
