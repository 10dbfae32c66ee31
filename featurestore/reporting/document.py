"""A report before it has a format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from featurestore.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Plot:
    """Drawn only if the format has figures."""

    title: str
    draw: Callable[["Figure"], object]
    inches: tuple[float, float] = (6.5, 4)


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[tuple[bytes, str]]
    """JPEG bytes, and a caption for each."""


@dataclass(frozen=True)
class Command:
    text: str


Item: TypeAlias = str | Table | Plot | Gallery | Command


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]


@dataclass(frozen=True)
class Document:
    title: str
    sections: Sequence[Section]

    @property
    def tables(self) -> list[Table]:
        return [item for section in self.sections for item in section.items if isinstance(item, Table)]

    @property
    def plots(self) -> list[Plot]:
        return [item for section in self.sections for item in section.items if isinstance(item, Plot)]
