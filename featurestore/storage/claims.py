"""Advisory claims, by which people who start the same job share it. A wrong claim only ever costs time."""

import os
import socket
import time
from contextlib import suppress

import msgspec
import psutil

from featurestore.errors import AccessError
from featurestore.storage.documents import as_json, digest_of
from featurestore.storage.root import Root

LEASE_SECONDS = 90


class _Claim(msgspec.Struct):
    host: str
    """A digest of its name."""
    process: int
    time: float

    @classmethod
    def ours(cls) -> "_Claim":
        return cls(digest_of(socket.gethostname().encode())[:16], os.getpid(), time.time())

    def is_ours(self) -> bool:
        ours = self.ours()
        return (self.host, self.process) == (ours.host, ours.process)

    def is_live(self) -> bool:
        ours = self.ours()
        if abs(ours.time - self.time) > LEASE_SECONDS:  # either way, as its clock may run ahead of ours
            return False
        try:
            return self.host != ours.host or psutil.Process(self.process).status() != psutil.STATUS_ZOMBIE
        except (psutil.Error, ValueError):
            return False


class Claims:
    """A claim belongs to a process, and lapses unless it is refreshed within LEASE_SECONDS."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._written: dict[str, float] = {}
        self._refused: set[str] = set()
        """Those who wait for a claim only read it, as a write costs more."""

    def take(self, key: str) -> bool:
        """False while another live process has the claim."""
        ours = _Claim.ours()
        is_free = key not in self._refused or self._root.read(_file(key)) is None
        if is_free and self._root.create(_file(key), as_json(ours)):
            self._written[key] = ours.time
            return True
        claim = self._read(key)
        if claim and claim.is_live() and not claim.is_ours():
            self._refused.add(key)
            return False
        self.refresh(key)
        return True

    def refresh(self, key: str) -> None:
        ours = _Claim.ours()
        with suppress(AccessError):  # in a sticky folder, a lapsed claim of another user cannot be replaced
            self._root.write(_file(key), as_json(ours))
            self._written[key] = ours.time

    def release(self, *keys: str) -> None:
        """Only a claim that may have lapsed, and so passed to another, is read first."""
        fresh = {key for key in keys if time.time() - self._written.pop(key, 0) < LEASE_SECONDS}
        ours = [key for key in keys if key in fresh or ((claim := self._read(key)) and claim.is_ours())]
        self._root.discard(list(map(_file, ours)))

    def _read(self, key: str) -> _Claim | None:
        try:
            return msgspec.json.decode(self._root.read(_file(key)) or b"", type=_Claim)
        except (msgspec.DecodeError, UnicodeError):
            return None


def _file(key: str) -> str:
    return f"claims/{digest_of(key.encode())}"
