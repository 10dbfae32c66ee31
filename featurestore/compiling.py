"""Python functions as machine code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(fastmath: bool = False) -> Callable[[_Function], _Function]:
    """Compile at the first call, keep the result on disk, and let other threads run meanwhile."""
    import numba

    jit = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=fastmath)
    return cast("Callable[[_Function], _Function]", jit)
