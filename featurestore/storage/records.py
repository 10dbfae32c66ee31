"""Immutable records, such as runs and trained networks: a few files, committed by a marker."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from featurestore.errors import AccessError, DamageError, UsageError, unknown
from featurestore.feedback import note
from featurestore.machine import cache_folder
from featurestore.storage.documents import MARKER, as_json, attributes, digest_of, group
from featurestore.storage.folder import Folder
from featurestore.storage.root import Root, checked_name


class _Contents(msgspec.Struct):
    meta: dict[str, Any]
    folder: str
    """Where this writer put the files, apart from those of any other who saves the same id."""
    files: dict[str, str]
    """The digest of each."""
    seal: str = ""
    """The digest of the rest."""

    def sealed(self) -> "_Contents":
        seal = digest_of(as_json([self.meta, self.folder, self.files]))
        return msgspec.structs.replace(self, seal=seal)


@dataclass(frozen=True)
class Record:
    id: str
    meta: Mapping[str, Any]
    digests: Mapping[str, str]
    """The digest of each file, by name."""
    root: Root
    key: str
    folder: str

    @property
    def dataset(self) -> str:
        """The name of the dataset that it was made from, without a version."""
        return re.sub(r"@[0-9a-f]+$", "", str(self.meta.get("dataset", "")))

    def read(self, name: str) -> bytes:
        if name not in self.digests:
            raise UsageError(unknown(f"file of {self.id}", name, self.digests))
        try:
            return self.root.read_checked(f"{self.folder}/{name}", self.digests[name])
        except DamageError as error:
            raise _damaged(self.key, error.problem) from None


class Records:
    def __init__(self, root: Root, kind: str) -> None:
        self.root, self._kind, self._area = root, kind, f"{kind}s"

    def save(self, id: str, meta: Mapping[str, Any], files: Mapping[str, bytes]) -> Record:
        """Commit a record, unless one has this id already. Returns the one that every reader will see."""
        key, folder = self.key(id), secrets.token_hex(8)
        for name, data in files.items():
            self.root.write(f"{key}/{folder}/{checked_name('file', name)}", data)
        digests = {name: digest_of(data) for name, data in files.items()}
        contents = _Contents(msgspec.json.decode(as_json(dict(meta))), folder, digests)
        self.root.create(f"{key}/{MARKER}", group(contents.sealed()))
        # The marker says who won: a request that succeeded but was sent again reports a failure.
        record = self.load(id)
        if record.folder != f"{key}/{folder}":
            self.root.delete(f"{key}/{folder}")
        return record

    def ids(self, prefix: str = "") -> list[str]:
        """The committed records whose ids start with `prefix`, in order."""
        keys = (key.removeprefix(f"{self._area}/") for key in self.root.walk(self._area))
        ids = (key.removesuffix(f"/{MARKER}") for key in keys if key.endswith(f"/{MARKER}"))
        return sorted(id for id in ids if id.startswith(prefix))

    def load(self, id: str) -> Record:
        key = self.key(id)
        if (marker := self.root.read(f"{key}/{MARKER}")) is None:
            raise UsageError(unknown(self._kind, id, self.ids()))
        contents = attributes(marker, _Contents)
        if contents is None or contents != contents.sealed():
            raise _damaged(key, f"{key}/{MARKER} fails its digest")
        return Record(id, contents.meta, contents.files, self.root, key, f"{key}/{contents.folder}")

    def sound(self, ids: Sequence[str]) -> list[Record]:
        """The records, less any that were removed meanwhile or whose marker is damaged."""

        def attempt(id: str) -> Record | None:
            try:
                return self.load(id)
            except DamageError as error:
                note(str(error))
            except UsageError:
                pass
            return None

        return list(filter(None, self.root.map(attempt, ids)))

    def key(self, id: str) -> str:
        return "/".join([self._area, *(checked_name(self._kind, part) for part in id.split("/"))])


def _damaged(key: str, cause: str) -> DamageError:
    return DamageError(cause, f"Make it again, or sync it from another store, after: fstore rm {key}")


class Runs:
    def __init__(self, root: Root) -> None:
        self._home: Path = cache_folder("runs") / digest_of(root.location.encode(errors="replace"))[:16]
        self.shared = Records(root, "run")
        self.private = Records(Root(str(self._home / "store")), "run")
        """In this user's cache, for a store that they may only read."""

    def save(self, id: str, meta: Mapping[str, Any], files: Mapping[str, bytes]) -> Record:
        try:
            record = self.shared.save(id, meta, files)
        except AccessError:
            record = self.private.save(id, meta, files)
            note("You may not write to the store, so this run is kept in your own cache.")
        Folder(self._home).write("last", id.encode())
        return record

    def ids(self, prefix: str = "") -> list[str]:
        return sorted({*self.shared.ids(prefix), *self.private.ids(prefix)})

    def sound(self) -> list[Record]:
        """Every run whose marker can be read."""
        return [run for home in (self.shared, self.private) for run in home.sound(home.ids())]

    def load(self, id: str) -> Record:
        """The run with this id or unique start of one; `last` is this user's latest."""
        records, id = self.resolve(id)
        return records.load(id)

    def resolve(self, text: str) -> tuple[Records, str]:
        """Where a run is kept, and its whole id."""
        homes = {id: records for records in (self.private, self.shared) for id in records.ids()}
        if text == "last":
            text = (Folder(self._home).read("last") or b"").decode()
            if text not in homes:
                raise UsageError("You have no latest run in this store. Name a run that `fstore ls` shows.")
        matches = [text] if text in homes else sorted(id for id in homes if text and id.startswith(text))
        if len(matches) > 1:
            raise UsageError(f"{text!r} starts several runs: {', '.join(matches)}. Give more of the id.")
        if not matches:
            raise UsageError(unknown("run", text, homes))
        return homes[matches[0]], matches[0]
