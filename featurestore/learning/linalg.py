"""Solving a positive definite system while other threads run."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from featurestore.arrays import Matrix


def solve_positive(matrix: Matrix, targets: Matrix) -> Matrix:
    """A⁻¹ T, from the upper triangle of a positive definite A (n, n), which is overwritten, and T (n, k)."""
    matrix, solution = np.ascontiguousarray(matrix), np.array(targets, matrix.dtype, order="F")
    status = ctypes.c_int()
    n, k = (ctypes.byref(ctypes.c_int(size)) for size in solution.shape)
    posv = _lapack("sposv" if matrix.dtype == np.float32 else "dposv")
    # Our upper triangle is Fortran's lower one.
    posv(b"L", n, k, matrix.ctypes.data, n, solution.ctypes.data, n, ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError("the system is singular at this precision; regularise it more")
    return solution


@cache
def _lapack(name: str) -> Callable[..., None]:
    """SciPy's own wrappers hold the interpreter lock, which would make folds take turns. ctypes lets it go."""
    routine = LowLevelCallable.from_cython(cython_lapack, name)
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(routine.function, routine.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)
