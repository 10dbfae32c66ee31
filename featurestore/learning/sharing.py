"""Computing a statistic once, for every thread that asks for it."""

from collections.abc import Callable, Hashable
from functools import wraps
from threading import Lock
from typing import Any, Concatenate, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Owner = TypeVar("_Owner", bound="Sharing")


class Sharing:
    """An object whose `@shared` results live as long as it does, and are left behind when it is pickled."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}
        # Stands for this object in keys. The object itself would form cycles that keep large arrays alive.
        self._token = object()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_results": {}, "_locks": {}}


def shared(method: Callable[Concatenate[_Owner, _P], _T]) -> Callable[Concatenate[_Owner, _P], _T]:
    """Keep a method's result for its arguments. A second thread waits for the first instead of repeating it."""

    @wraps(method)
    def once(owner: _Owner, /, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        key = (method, *(getattr(each, "_token", each) for each in arguments), *keywords.items())
        with owner._locks.setdefault(key, Lock()):
            if key not in owner._results:
                owner._results[key] = method(owner, *arguments, **keywords)
            result: _T = owner._results[key]
            return result

    return once
