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


@dataclass(frozen=True)
class Paragraph:
    """Text for a paper, which the formats of tables carry too."""

    title: str
    text: str


Item: TypeAlias = str | Paragraph | Table | Plot | Gallery | Command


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
    def manuscript(self) -> list[Table | Paragraph]:
        """The paragraphs, and then the tables."""
        items = (item for section in self.sections for item in section.items)
        return [*(item for item in items if isinstance(item, Paragraph)), *self.tables]

    @property
    def plots(self) -> list[Plot]:
        return [item for section in self.sections for item in section.items if isinstance(item, Plot)]
