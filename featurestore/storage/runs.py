"""A store's runs, with those that this user could not write there."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from featurestore.errors import AccessError, UsageError, unknown
from featurestore.feedback import note
from featurestore.machine import cache_folder

from .documents import digest_of
from .folder import Folder
from .records import Record, Records
from .root import Root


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
