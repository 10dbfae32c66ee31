import numpy as np
import pytest

from featurestore.learning import linalg

SIZES = [1, 7, linalg.PANEL, linalg.PANEL + 1, 2 * linalg.PANEL + 50]


def system(n, dtype=np.float64):
    random = np.random.default_rng(0)
    rows = random.normal(size=(n, 20))
    return (rows @ rows.T + 30 * np.eye(n)).astype(dtype), random.normal(size=(n, 3))


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_a_system_is_solved_from_its_upper_triangle_or_its_panels(n, dtype, tolerance):
    matrix, targets = system(n, dtype)
    panels = [each.copy() for each in linalg.panels_of(matrix)]
    np.testing.assert_allclose(matrix @ linalg.solve_positive(np.triu(matrix), targets), targets, atol=tolerance)
    np.testing.assert_allclose(matrix @ linalg.solver(panels)(targets[:, :1]), targets[:, :1], atol=tolerance)


@pytest.mark.parametrize("n", SIZES[:-1])
def test_the_inverse_root_whitens(n):
    matrix, _ = system(n)
    root = linalg.inverse_root(np.triu(matrix))
    np.testing.assert_allclose(root.T @ linalg.times_triangle(matrix, root), np.eye(n), atol=1e-12)


def test_only_the_symmetric_solver_takes_an_indefinite_system():
    matrix, targets = system(linalg.PANEL + 5)
    matrix[-1, -1] *= -1
    np.testing.assert_allclose(matrix @ linalg.solve_symmetric(np.triu(matrix), targets), targets, atol=1e-11)
    with pytest.raises(np.linalg.LinAlgError, match="regularise"):
        linalg.solve_positive(matrix, targets)


def test_large_symmetric_products_are_the_plain_ones():
    rows = np.random.default_rng(0).integers(-9, 9, (8 * linalg.PANEL + 3, 4)).astype(np.float32)
    assert np.array_equal(linalg.gram(rows)[::7], rows[::7] @ rows.T)
    assert np.array_equal(linalg.squares(rows[:2100].T), np.triu(rows[:2100] @ rows[:2100].T))
