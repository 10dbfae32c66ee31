"""The JSON documents of a store, and the digest that guards every file."""

from typing import Any, Generic, Literal, TypeVar

import msgspec
from xxhash import xxh3_128_hexdigest

MARKER = "zarr.json"

_T = TypeVar("_T")


class _Group(msgspec.Struct, Generic[_T]):
    zarr_format: Literal[3]
    node_type: Literal["group"]
    attributes: _T


def as_json(value: object) -> bytes:
    """The same bytes for the same value, from every writer."""
    return msgspec.json.encode(value, order="sorted")


def group(attributes: object) -> bytes:
    """The `zarr.json` of a Zarr group."""
    return as_json(_Group(3, "group", attributes))


def attributes(marker: bytes, kind: type[_T]) -> _T | None:
    """The attributes in a group's `zarr.json`, or None where they are not of this kind."""
    try:
        parsed: Any = msgspec.json.decode(marker, type=_Group[kind])  # type: ignore[valid-type]
    except (msgspec.DecodeError, UnicodeError):
        return None
    found: _T = parsed.attributes
    return found


def digest_of(data: bytes) -> str:
    """XXH3-128, as 32 hexadecimal digits. SHA-256 would take several times longer than the reading itself.

    It guards against accidents. No digest could guard against a writer, who can replace the digest too.
    """
    return xxh3_128_hexdigest(data)
