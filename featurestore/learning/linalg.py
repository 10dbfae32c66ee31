"""Making and factoring symmetric matrices while other threads run.

Each is read from its upper triangle, and overwritten. On several threads, OpenBLAS's symmetric product and its Cholesky
factoring crash from about 15,000 rows, so both are done here a panel at a time.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np

from featurestore.arrays import Array, Mask, Matrix, Vector

PANEL = 1024
Panels: TypeAlias = list[Matrix]
"""An upper triangle as its `bands` of rows, each from the diagonal on. On their own they take half the room."""


def bands(n: int, size: int = PANEL) -> list[slice]:
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def panels_of(matrix: Matrix) -> Panels:
    return [matrix[band, band.start :] for band in bands(len(matrix))]


def whole(panel: Callable[[slice], Matrix], n: int, dtype: np.dtype | type) -> Matrix:
    """The symmetric matrix (n, n) that has the given panel for each band."""
    matrix = np.empty((n, n), dtype)
    for band in bands(n):
        matrix[band, band.start :] = panel(band)
        for later in bands(n)[band.start // PANEL + 1 :]:
            matrix[later, band] = matrix[band, later].T
    return matrix


def gram(rows: Matrix) -> Matrix:
    """X Xᵀ (n, n), from X (n, p) of any size."""
    if len(rows) <= 8 * PANEL:
        return rows @ rows.T
    return whole(lambda band: rows[band] @ rows[band.start :].T, len(rows), rows.dtype)


def columns_products(first: Matrix, second: Matrix) -> Matrix:
    """Xᵀ X' (p, p'), from X (n, p) and X' (n, p'), which may be X itself."""
    return gram(first.T) if second is first else first.T @ second


def squares(rows: Matrix) -> Matrix:
    """The upper triangle of Xᵀ X (p, p), from X (n, p) of any size."""
    total = np.zeros((rows.shape[1], rows.shape[1]), rows.dtype)
    _add_squares(panels_of(total), np.ascontiguousarray(rows), 1.0)
    return total


def solve_positive(matrix: Matrix, targets: Matrix) -> Matrix:
    """A⁻¹ T, from a positive definite A (n, n) and T (n, k)."""
    return solver(matrix)(targets)


def solver(matrix: Matrix | Panels) -> Callable[[Matrix], Matrix]:
    """The function from T (n, k) to A⁻¹ T, for a positive definite A (n, n)."""
    panels = matrix if isinstance(matrix, list) else panels_of(np.ascontiguousarray(matrix))
    _factor(panels)

    def solve(targets: Matrix) -> Matrix:
        solution = np.array(targets, panels[0].dtype, order="C")
        steps = list(zip(bands(len(solution)), panels, strict=True))
        for band, panel in steps:
            _divide(solution[band], panel, transposed=True)
            solution[band.stop :] -= panel[:, len(panel) :].T @ solution[band]
        for band, panel in reversed(steps):
            solution[band] -= panel[:, len(panel) :] @ solution[band.stop :]
            _divide(solution[band], panel, transposed=False)
        return solution

    return solve


def solve_symmetric(matrix: Matrix, targets: Matrix) -> Matrix:
    """A⁻¹ T, from an A (n, n) that need not be definite and T (n, k)."""
    n, turned = len(matrix), np.array(targets.T, matrix.dtype, order="C")
    pivots, work = np.empty(n, np.intc), np.empty(64 * n, matrix.dtype)
    _lapack("sysv", _UPPER, n, len(turned), matrix, pivots, turned, work, len(work))
    return turned.T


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
    _factor(panels_of(root))
    _lapack("trtri", _UPPER, b"N", n, root)
    root *= _upper_triangle(n)
    return root


def times_triangle(rows: Matrix, upper: Matrix) -> Matrix:
    """X U, from X (n, p), which is overwritten, and an upper triangular U (p, p): half the work of a product."""
    rows = np.ascontiguousarray(rows, upper.dtype)
    _call("trmm", b"L", _UPPER, b"N", b"N", len(upper), len(rows), 1.0, np.ascontiguousarray(upper), rows)
    return rows


def _factor(panels: Panels) -> None:
    """Turn A into the upper triangular U for which Uᵀ U = A."""
    for place, panel in enumerate(panels):
        _lapack("potrf", _UPPER, len(panel), panel)
        _divide(rest := panel[:, len(panel) :], panel, transposed=True)
        _add_squares(panels[place + 1 :], rest, -1.0)


def _divide(rows: Matrix, panel: Matrix, transposed: bool) -> None:
    """Turn X into U⁻¹ X or U⁻ᵀ X, for the triangle U with which the panel starts."""
    if rows.size:
        _call("trsm", b"R", _UPPER, b"T" if transposed else b"N", b"N", rows.shape[1], len(rows), 1.0, panel, rows)


def _add_squares(panels: Panels, rows: Matrix, sign: float) -> None:
    """Turn A (p, p) into A ± Xᵀ X, for X (n, p)."""
    for band, panel in zip(bands(rows.shape[1]), panels, strict=True):
        own, later, size = rows[:, band], rows[:, band.stop :], len(panel)
        _call("syrk", _UPPER, b"N", size, len(rows), sign, own, 1.0, panel)
        if later.size:
            _call("gemm", b"N", b"T", later.shape[1], size, len(rows), sign, later, own, 1.0, panel[:, size:])


@lru_cache(maxsize=2)
def _upper_triangle(n: int) -> Mask:
    return np.ascontiguousarray(np.tri(n, dtype=bool).T)


_UPPER = b"L"
"""Fortran sees each matrix transposed, so our upper triangle is its lower one."""


def _lapack(name: str, *arguments: bytes | int | Array) -> None:
    _call(name, *arguments, status := np.zeros(1, np.intc))
    if status[0]:
        raise np.linalg.LinAlgError("the system is singular at this precision; regularise it more")


def _call(name: str, *arguments: bytes | float | Array) -> None:
    """The first array sets the precision. A matrix stands for its address and the step between its rows."""
    dtype = next(each.dtype for each in arguments if isinstance(each, np.ndarray))
    letter, real = ("s", ctypes.c_float) if dtype == np.float32 else ("d", ctypes.c_double)
    pointers: list[object] = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            pointers.append(each.ctypes.data)
            if each.ndim == 2:
                pointers.append(ctypes.byref(ctypes.c_int(max(each.strides[0] // each.itemsize, each.shape[1]))))
        elif isinstance(each, bytes):
            pointers.append(each)
        else:
            pointers.append(ctypes.byref(ctypes.c_int(each) if isinstance(each, int) else real(each)))
    _routine(letter + name, len(pointers))(*pointers)


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    """SciPy's own wrappers hold the interpreter lock, which would make folds take turns. ctypes lets it go."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    routine = LowLevelCallable.from_cython(cython_blas if name in cython_blas.__pyx_capi__ else cython_lapack, name)
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(routine.function, routine.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
