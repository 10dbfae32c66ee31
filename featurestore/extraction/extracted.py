"""What `extract` did, for people and for scripts."""

from dataclasses import dataclass
from html import escape

from featurestore.datasets.spelling import counted
from featurestore.tables import Table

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


@dataclass(frozen=True)
class Extracted:
    dataset: str
    images: int
    skipped: list[Skipped]
    features: list[Group]

    def summary(self) -> list[Table | str]:
        rows = [
            (
                f"{group.full_name} {f'({group.view})' if group.view else ''}".strip(),
                group.computed,
                group.cached,
            )
            for group in self.features
        ]
        untrained = ", ".join(dict.fromkeys(group.name for group in self.features if group.untrained))
        title = f"{self.dataset}: {counted(self.images, 'image')}"
        caption = f"Random, untrained weights: {untrained}." if untrained else ""
        features = Table(title, ("features", "computed", "cached"), rows, caption)
        return [features, skipped_table(self.skipped)] if self.skipped else [features]

    def _repr_html_(self) -> str:
        return as_html(self.summary())


def skipped_table(skipped: list[Skipped]) -> Table:
    rows = [(file.path, file.reason) for file in skipped[:_MOST_SKIPPED]]
    rest = f"and {len(skipped) - len(rows):,} more; --json lists them" if len(skipped) > len(rows) else ""
    return Table(f"Skipped {counted(len(skipped), 'file')}", ("path", "reason"), rows, rest)


def as_html(parts: list[Table | str]) -> str:
    return "".join(
        part._repr_html_() if isinstance(part, Table) else f"<p>{escape(part)}</p>" for part in parts
    )
