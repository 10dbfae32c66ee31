"""A store's datasets: immutable versions that name their parents. A large one is kept as a patch to its parent."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from featurestore.datasets.dataset import Dataset
from featurestore.errors import AccessError, DamageError, DataError, UsageError, unknown
from featurestore.feedback import note
from featurestore.storage.documents import as_json, digest_of
from featurestore.storage.root import Root, checked_name
from featurestore.storage.version_file import VersionFile, columns_of

_SUFFIX = ".parquet"
_LEAST_PATCHED_ROWS = 100_000
"""Fewer take under 4 MB, which is not worth a format that the first release refuses."""
_MOST_PATCHES = 16
"""In a row. The next one starts again from the whole file, so that no history makes reading slow."""


class Datasets:
    def __init__(self, root: Root) -> None:
        self._root = root

    def names(self) -> list[str]:
        return [name for name in self._root.names("datasets") if self.versions(name)]

    def versions(self, name: str) -> list[str]:
        files = self._root.names(f"datasets/{checked_name('dataset', name)}")
        return [file.removesuffix(_SUFFIX) for file in files if file.endswith(_SUFFIX)]

    def head_versions(self, name: str) -> list[str]:
        """The versions that no other has replaced: one, unless two people added at the same time."""
        versions = self.versions(name)
        parents = self._root.map(lambda version: self._parents(name, version), versions)
        return sorted(set(versions).difference(*parents))

    def heads(self, name: str) -> list[Dataset]:
        return [self.read(name, version) for version in self.head_versions(name)]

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
        base: list[VersionFile] = []
        with suppress(DamageError):
            if self.is_sound(dataset.name, dataset.version):  # only its hints are new
                base = self._chain(dataset.name, dataset.version)[:-1]
            elif parents and len(dataset) >= _LEAST_PATCHED_ROWS:
                base = self._chain(dataset.name, parents[0])
        self._write(dataset, base if len(base) <= _MOST_PATCHES else base[:1])
        return dataset

    def read(self, name: str, version: str) -> Dataset:
        return _assembled(name, self._chain(name, version))

    def is_sound(self, name: str, version: str) -> bool:
        with suppress(DamageError):
            return bool(self._chain(name, version))
        return False

    def copy_from(self, source: "Datasets", name: str, version: str) -> None:
        """Take another store's version as it is, after those that it builds on."""
        chain = source._chain(name, version)
        for length, file in enumerate(chain, 1):
            if not self.is_sound(name, file.version) and not self._put(name, file):
                self._write(_assembled(name, chain[:length]))

    def remove(self, name: str, version: str) -> None:
        """The versions that build on it are first written again without it."""
        chain: list[VersionFile] = []
        with suppress(DamageError):
            chain = self._chain(name, version)
        self._detach(name, chain)
        self._root.delete(self.key(name, version))
        self._detach(name, chain)  # a patch that came meanwhile, whose writer still saw its base

    def lost_with(self, name: str, version: str) -> list[str]:
        """The versions that cannot be read because of this one's file, or because it has lost its base.

        A sound patch on a damaged base is refused while others need it, since mending that base would mend them all.
        """
        files, own = self._files(name), self._open(name, version)
        if own and (not own.origin.base or own.origin.base in self.versions(name)):
            if any(file.origin.base == version for file in files):
                self._chain(name, version)
            return []
        lost = [version]
        for base in lost:
            lost += [file.version for file in files if file.origin.base == base]
        return lost[1:]

    @staticmethod
    def key(name: str, version: str) -> str:
        return f"datasets/{checked_name('dataset', name)}/{version}{_SUFFIX}"

    def _open(self, name: str, version: str) -> VersionFile | None:
        file = VersionFile.parse(self._root.read(self.key(name, version)) or b"")
        return file if file and file.version == version else None

    def _files(self, name: str) -> list[VersionFile]:
        return list(filter(None, self._root.map(lambda version: self._open(name, version), self.versions(name))))

    def _parents(self, name: str, version: str) -> tuple[str, ...]:
        file = self._open(name, version)
        return file.origin.parents if file else ()  # if it is a head, reading it says that it is damaged

    def _chain(self, name: str, version: str, dependant: str = "") -> list[VersionFile]:
        """A whole file, and the patches that lead from it to the version."""
        if not (file := self._open(name, version)):
            is_there = version in self.versions(name)
            spoilt = version if is_there else dependant or version
            raise DamageError(
                f"{self.key(name, version)} {'fails its digest' if is_there else 'is missing'}",
                f"Sync it from another store, or add the images again after: fstore rm '{name}@{spoilt}'",
            )
        try:
            return [*self._chain(name, file.origin.base, version), file] if file.origin.base else [file]
        except DamageError:
            if self._open(name, version) == file:
                raise
            return self._chain(name, version, dependant)  # `remove` has just taken it off its base

    def _write(self, dataset: Dataset, base: Sequence[VersionFile] = ()) -> None:
        if not self._put(dataset.name, VersionFile.of(dataset, base)):
            self._put(dataset.name, VersionFile.of(dataset))

    def _put(self, name: str, file: VersionFile) -> bool:
        """False for a patch that this store cannot take, or whose base was removed meanwhile."""
        if file.origin.base:
            try:
                self._root.raise_format()
            except AccessError:  # in a sticky folder, only its owner can
                return False
        self._root.write(self.key(name, file.version), file.data)
        return not file.origin.base or file.origin.base in self.versions(name)

    def _detach(self, name: str, chain: list[VersionFile]) -> None:
        for file in self._files(name) if chain else ():
            if file.origin.base == chain[-1].version:
                self._write(_assembled(name, [*chain, file]), chain[:-1])


def _assembled(name: str, chain: Sequence[VersionFile]) -> Dataset:
    origin = chain[-1].origin
    return Dataset(name, columns_of(chain), origin.root, origin.options, origin.parents, chain[-1].version)


def images_of(datasets: Iterable[Dataset]) -> set[str]:
    return {image for dataset in datasets for image in dataset["hash"]}


def _version(dataset: Dataset, parents: tuple[str, ...]) -> str:
    columns = {name: values.tolist() for name, values in dataset.columns.items()}
    return digest_of(as_json({"columns": columns, "parents": parents}))[:16]
