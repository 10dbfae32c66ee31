"""Compiled loops over some rows of a band, each of which reads them once."""

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.compiling import compiled


@compiled(fastmath=True)
def moved(values: Matrix, index: Indices, cells: Indices, shifts: Matrix, gains: Matrix) -> Matrix:
    """(m, p): each of the rows `index`, less its cell's shift and times its cell's gain."""
    out = np.empty((len(index), values.shape[1]), values.dtype)
    for i in range(len(index)):
        row, shift, gain, own = values[index[i]], shifts[cells[i]], gains[cells[i]], out[i]
        for r in range(len(row)):
            own[r] = (row[r] - shift[r]) * gain[r]
    return out


@compiled()
def cell_moments(values: Matrix, index: Indices, cells: Indices, count: int) -> tuple[Vector, Matrix, Matrix]:
    """Each cell's number of rows, its means and its sums of squares about them, in float64.

    The sums are taken about the cell's first row, so that a constant column leaves exactly nothing.
    """
    p = values.shape[1]
    sizes, means, sums, squares = np.zeros(count), np.zeros((count, p)), np.zeros((count, p)), np.zeros((count, p))
    for i in range(len(index)):
        row, first, total, square = values[index[i]], means[cells[i]], sums[cells[i]], squares[cells[i]]
        for r in range(0 if sizes[cells[i]] else p):
            first[r] = row[r]
        sizes[cells[i]] += 1
        for r in range(p):
            gap = row[r] - first[r]
            total[r] += gap
            square[r] += gap * gap
    for cell in range(count):
        for r in range(p if sizes[cell] else 0):
            means[cell, r] += sums[cell, r] / sizes[cell]
            squares[cell, r] = max(squares[cell, r] - sums[cell, r] ** 2 / sizes[cell], 0)
    return sizes, means, squares
