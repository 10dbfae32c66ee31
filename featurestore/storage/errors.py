"""The store's errors that callers tell apart."""

from collections.abc import Sequence

from featurestore.errors import MissingFeaturesError, StoreError


class MissingRowsError(MissingFeaturesError):
    """A feature set has no sound row for the hashes `missing`."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)


class AccessError(StoreError):
    """This user may not read or write there."""


class DamageError(StoreError):
    """A stored file is missing or fails its digest."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(problem, cure)
        self.problem, self.cure = problem, cure

    def __str__(self) -> str:
        return f"{self.problem}. {self.cure}".rstrip()
