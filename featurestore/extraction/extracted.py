"""What `extract` did, for people and for scripts."""

from dataclasses import dataclass

from featurestore.datasets.spelling import counted
from featurestore.tables import Table, Tabular

from .filling import Skipped

_MOST_SKIPPED = 20


@dataclass(frozen=True)
class Group:
    """Counts of distinct images."""

    name: str
    computed: int
    cached: int
    full_name: str
    view: str
    untrained: bool

    def label(self) -> str:
        return f"{self.full_name} ({self.view})" if self.view else self.full_name


@dataclass(frozen=True)
class Extracted(Tabular):
    dataset: str
    images: int
    skipped: list[Skipped]
    features: list[Group]

    def table(self) -> Table:
        rows = [(group.label(), group.computed, group.cached) for group in self.features]
        untrained = ", ".join(dict.fromkeys(group.name for group in self.features if group.untrained))
        title = f"{self.dataset}: {counted(self.images, 'image')}"
        caption = f"Random, untrained weights: {untrained}." if untrained else ""
        return Table(title, ("features", "computed", "cached"), rows, caption)

    def summary(self) -> list[Table | str]:
        return [self.table(), skipped_table(self.skipped)] if self.skipped else [self.table()]


def skipped_table(skipped: list[Skipped]) -> Table:
    rows = [(file.path, file.reason) for file in skipped[:_MOST_SKIPPED]]
    rest = f"and {len(skipped) - len(rows):,} more; --json lists them" if len(skipped) > len(rows) else ""
    return Table(f"Skipped {counted(len(skipped), 'file')}", ("path", "reason"), rows, rest)
