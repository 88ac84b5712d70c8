import jax
import networkx as nx
import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from scipy import linalg

from lidjax.kernels import wavelets
from lidjax.kernels.sparse import from_scipy


@pytest.mark.parametrize("time", [0.01, 1, 22, 520])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-5])
def test_the_series_is_the_shortest_within_its_tolerance(time, tolerance):
    x = np.linspace(-1, 1, 2001)
    coefficients = wavelets.heat_coefficients(time, tolerance).astype(np.float64)

    def error(terms):
        return abs(chebval(x, terms) - np.exp(-time * (1 - x))).max()

    assert error(coefficients) <= tolerance < error(coefficients[:-1])


@pytest.mark.parametrize("time", [1e-9, 0.5, 30])
def test_chebyshev_gives_the_matrix_exponential(time):
    rng = np.random.default_rng(0)
    basis = linalg.qr(rng.normal(size=(12, 12)))[0]
    matrix, z = basis * np.linspace(-1, 1, 12) @ basis.T, rng.normal(size=(12, 3))
    coefficients = wavelets.heat_coefficients(time, 1e-7)
    found = wavelets.chebyshev(lambda z: matrix.astype("float32") @ z, coefficients, z)
    np.testing.assert_allclose(found, linalg.expm(time * (matrix - np.eye(12))) @ z, atol=2e-5)


def test_lanczos_finds_the_top_of_each_column_even_when_it_runs_out_of_directions():
    rng = np.random.default_rng(0)
    spectra = np.zeros((200, 4), np.float32)
    spectra[:, 0] = np.append(rng.random(199), 1.3)
    spectra[:3, 1] = 1, 2, 5
    spectra[:, 2] = 7
    start = (spectra > 0).astype(np.float32)
    found = wavelets.largest_eigenvalues(lambda z: spectra * z, start)
    np.testing.assert_allclose(found, [1.3, 5, 7, 0], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("scale", [3, 1000])
def test_masks_give_the_wavelets_of_explicit_subgraphs(scale):
    adjacency = nx.to_numpy_array(nx.karate_club_graph(), weight=None)
    inside = (np.random.default_rng(0).random((34, 34)) < 0.6) | np.eye(34, dtype=bool)
    expected = np.zeros((34, 34))
    for source, mask in enumerate(inside.T):
        part = adjacency[mask][:, mask]
        laplacian = np.diag(part.sum(axis=1)) - part
        kernel = linalg.expm(-scale * laplacian / linalg.eigvalsh(laplacian)[-1])
        expected[mask, source] = kernel[mask[:source].sum()]
    compiled = jax.jit(wavelets.subgraph_wavelets, static_argnames="scale")
    found = compiled(from_scipy(adjacency), inside, np.eye(34, dtype=np.float32), scale)
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_the_characteristic_function_ignores_padding():
    psi = np.random.default_rng(0).dirichlet(np.full(40, 0.3), size=3).astype(np.float32)
    phi = np.exp(1j * 20 * np.arange(32)[:, None, None] * psi.astype(float)).mean(axis=2).T
    found = wavelets.characteristic(np.pad(psi.T, ((0, 9), (0, 0))), np.full(3, 40), 20.0, 32)
    np.testing.assert_allclose(found, np.hstack([phi.real, phi.imag]), atol=1e-5)
