"""Factoring symmetric matrices while other threads run. Each is read from its upper triangle, and overwritten."""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from featurestore.arrays import Array, Mask, Matrix, Vector


def solve_positive(matrix: Matrix, targets: Matrix) -> Matrix:
    """A⁻¹ T, from a positive definite A (n, n) and T (n, k)."""
    return solver(matrix)(targets)


def solver(matrix: Matrix) -> Callable[[Matrix], Matrix]:
    """The function from T (n, k) to A⁻¹ T, for a positive definite A (n, n)."""
    factor, n = np.ascontiguousarray(matrix), len(matrix)
    _call("potrf", factor, _UPPER, n, factor, n)

    def solve(targets: Matrix) -> Matrix:
        solution = np.array(targets, factor.dtype, order="F")
        _call("potrs", factor, _UPPER, n, solution.shape[1], factor, n, solution, n)
        return solution

    return solve


def solve_ridged(matrix: Matrix, ridges: Vector, targets: Matrix) -> Matrix:
    """(A + ridges_j I)⁻¹ T_j for each column j, by one factoring. It is quick where the ridges (k,) are alike."""
    matrix[np.diag_indices(len(matrix))] += ridges.max()
    solve, excess = solver(matrix), ridges.max() - ridges
    solution = step = solve(targets)
    for _ in range(1000 if excess.any() else 0):
        solution = solution + (step := solve(step * excess))
        if (np.abs(step).max(axis=0) <= 1e-5 * np.abs(solution).max(axis=0)).all():
            break
    return solution


def inverse_root(matrix: Matrix) -> Matrix:
    """The upper triangular U for which U Uᵀ = A⁻¹, from a positive definite A (n, n)."""
    root, n = np.ascontiguousarray(matrix), len(matrix)
    _call("potrf", root, _UPPER, n, root, n)
    _call("trtri", root, _UPPER, b"N", n, root, n)
    root *= _upper_triangle(n)
    return root


@lru_cache(maxsize=2)
def _upper_triangle(n: int) -> Mask:
    return np.ascontiguousarray(np.tri(n, dtype=bool).T)


_UPPER = b"L"
"""Our upper triangle is Fortran's lower one."""


def _call(name: str, like: Matrix, *arguments: bytes | int | Array) -> None:
    def pointer(each: bytes | int | Array) -> object:
        if isinstance(each, np.ndarray):
            return each.ctypes.data
        return each if isinstance(each, bytes) else ctypes.byref(ctypes.c_int(each))

    status = ctypes.c_int()
    routine = _lapack(("s" if like.dtype == np.float32 else "d") + name, len(arguments) + 1)
    routine(*map(pointer, arguments), ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("the system is singular at this precision; regularise it more")


@cache
def _lapack(name: str, arguments: int) -> Callable[..., None]:
    """SciPy's own wrappers hold the interpreter lock, which would make folds take turns. ctypes lets it go."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_lapack

    routine = LowLevelCallable.from_cython(cython_lapack, name)
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(routine.function, routine.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
