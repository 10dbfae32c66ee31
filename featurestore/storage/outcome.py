"""What the results of the upkeep commands have in common."""

from abc import ABC, abstractmethod

from featurestore.tables import Table


class Outcome(ABC):
    @abstractmethod
    def tables(self) -> list[Table]:
        """The result as people read it."""

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())


def size_text(size: float) -> str:
    for unit in "B", "kB", "MB", "GB":
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
