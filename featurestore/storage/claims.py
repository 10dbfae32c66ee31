"""Advisory claims, by which people who start the same job share it. A wrong claim only ever costs time."""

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
        return cls(digest_of(socket.gethostname().encode())[:16], psutil.Process().pid, time.time())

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

    def take(self, key: str) -> bool:
        """False while another live process has the claim."""
        if self._root.read(_file(key)) is None:
            return self._root.create(_file(key), as_json(_Claim.ours()))
        claim = self._read(key)
        if claim and claim.is_live() and not claim.is_ours():
            return False
        self.refresh(key)
        return True

    def refresh(self, key: str) -> None:
        with suppress(AccessError):  # in a sticky folder, a lapsed claim of another user cannot be replaced
            self._root.write(_file(key), as_json(_Claim.ours()))

    def release(self, key: str) -> None:
        if (claim := self._read(key)) and claim.is_ours():
            self._root.delete(_file(key))

    def _read(self, key: str) -> _Claim | None:
        try:
            return msgspec.json.decode(self._root.read(_file(key)) or b"", type=_Claim)
        except (msgspec.DecodeError, UnicodeError):
            return None


def _file(key: str) -> str:
    return f"claims/{digest_of(key.encode())}"
