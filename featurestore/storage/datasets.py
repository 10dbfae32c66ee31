"""A store's datasets: immutable Parquet versions that name their parents."""

from collections.abc import Iterable
from dataclasses import replace

from featurestore.datasets.dataset import Dataset
from featurestore.errors import DamageError, DataError, UsageError, unknown
from featurestore.feedback import note

from . import parquet
from .documents import as_json, digest_of
from .root import Root, checked_name

_SUFFIX = ".parquet"


class Datasets:
    def __init__(self, root: Root) -> None:
        self._root = root

    def names(self) -> list[str]:
        return [name for name in self._root.names("datasets") if self.versions(name)]

    def versions(self, name: str) -> list[str]:
        files = self._root.names(f"datasets/{checked_name('dataset', name)}")
        return [file.removesuffix(_SUFFIX) for file in files if file.endswith(_SUFFIX)]

    def heads(self, name: str) -> list[Dataset]:
        """The versions that no other has replaced: one, unless two people added at the same time."""
        versions = self.versions(name)
        parents = self._root.map(lambda version: self._parents(name, version), versions)
        return [self.read(name, version) for version in sorted(set(versions).difference(*parents))]

    def load(self, name: str | None = None) -> Dataset:
        """The dataset `NAME` or `NAME@VERSION`; by default the only one."""
        name, version = self.resolve(name)
        if version:
            return self.read(name, version)
        heads = self.heads(name)
        if len(heads) > 1 and len({_version(head, ()) for head in heads}) > 1:
            choices = "".join(f"\n  --dataset {name}@{head.version}  ({len(head):,} files)" for head in heads)
            raise DataError(
                f"{name!r} has {len(heads)} versions that were added side by side and disagree. "
                f"Settle it by running `fstore add` again, or choose one:{choices}"
            )
        return heads[0]

    def current(self, name: str | None = None) -> list[Dataset]:
        """The heads of one dataset, or the version that is named; by default all heads that can be read."""
        if name:
            name, version = self.resolve(name)
            return [self.read(name, version)] if version else self.heads(name)
        heads = []
        for each in self.names():
            try:
                heads += self.heads(each)
            except DamageError as error:
                note(str(error))
        return heads

    def resolve(self, text: str | None) -> tuple[str, str]:
        """The stored name that a text means, and the whole version if it gives the start of one."""
        names = self.names()
        if not names:
            raise UsageError(f"The store {self._root.location} has no dataset. Add one: fstore add IMAGES")
        if not text and len(names) > 1:
            raise UsageError(f"The store has several datasets. Choose with --dataset: {', '.join(names)}.")
        if not text or text in names:
            return text or names[0], ""
        name, _, start = text.rpartition("@")
        if name not in names:
            raise UsageError(unknown("dataset", name or text, names))
        versions = self.versions(name)
        if len(matches := [version for version in versions if version.startswith(start)]) != 1:
            raise UsageError(unknown(f"version of {name}", start, versions))
        return name, matches[0]

    def save(self, dataset: Dataset) -> Dataset:
        """Store a version, and return the dataset with its `version` filled in."""
        parents = tuple(sorted(set(dataset.parents)))
        dataset = replace(dataset, parents=parents, version=_version(dataset, parents))
        self._root.write(self.key(dataset.name, dataset.version), parquet.encode(dataset))
        return dataset

    def read(self, name: str, version: str) -> Dataset:
        data, origin = self._open(name, version)
        if origin:
            columns = parquet.read_columns(data)
            return Dataset(name, columns, origin.root, origin.options, origin.parents, version)
        raise DamageError(
            f"{self.key(name, version)} fails its digest",
            f"Sync it from another store, or add the images again after: fstore rm '{name}@{version}'",
        )

    @staticmethod
    def key(name: str, version: str) -> str:
        return f"datasets/{checked_name('dataset', name)}/{version}{_SUFFIX}"

    def _open(self, name: str, version: str) -> tuple[bytes, parquet.Origin | None]:
        data = self._root.read(self.key(name, version)) or b""
        origin = parquet.read_origin(data)
        return data, origin if origin and origin.version == version else None

    def _parents(self, name: str, version: str) -> tuple[str, ...]:
        origin = self._open(name, version)[1]
        return origin.parents if origin else ()  # if it is a head, reading it says that it is damaged


def images_of(datasets: Iterable[Dataset]) -> set[str]:
    return {image for dataset in datasets for image in dataset["hash"]}


def _version(dataset: Dataset, parents: tuple[str, ...]) -> str:
    columns = {name: values.tolist() for name, values in dataset.columns.items()}
    return digest_of(as_json({"columns": columns, "parents": parents}))[:16]
