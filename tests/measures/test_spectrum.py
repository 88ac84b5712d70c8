"""The signs of collapse, against their formulas in float64."""

import jax
import numpy as np
import pytest
import slow_references as reference
from scipy import sparse, stats

import lidjax

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(40, 6)) / np.arange(1, 7) + 0.5).astype("f")
MASK = np.arange(40) % 4 > 0
EDGES = RNG.integers(0, 39, (2, 90))  # With loops, repeats and an isolated node.
GRAPH = lidjax.prepare(lidjax.as_graph(EDGES, num_nodes=40))


def expected_spectrum(x):
    x = np.float64(x)
    variances = np.linalg.eigvalsh(np.cov(x.T))[::-1]
    variances = variances[variances > 1e-10 * variances[0]]
    places = np.arange(1, len(variances) + 1)
    fitted = slice(3, 100) if len(variances) >= 10 else slice(None)
    line = np.polyfit(*np.log([places, variances])[:, fitted], 1, w=places[fitted] ** -0.5)
    return {
        "effective_rank": np.exp(stats.entropy(np.linalg.svd(x)[1])),
        "numerical_rank": np.linalg.matrix_rank(np.float32(x)),
        "anisotropy": variances[0] / variances.sum(),
        "alpha": -line[0],
    }


def expected_energy(x, mask=slice(None)):
    adjacency, x = reference.adjacency(*EDGES, 40)[mask][:, mask], np.float64(x)[mask]
    looped = adjacency + np.eye(len(x))
    laplacian = np.eye(len(x)) - looped / np.sqrt(np.outer(looped.sum(0), looped.sum(0)))
    return np.trace(x.T @ laplacian @ x) / np.sum(x**2)


def finite_differences(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + step) - function(x - step)) / 2e-6 for step in steps], x.shape)


@pytest.mark.parametrize("x", [X, X[:, :3] @ X[:3]], ids=["full", "rank 3"])
@pytest.mark.parametrize("unit", [1, 1e-30, 1e30])
def test_the_spectrum_follows_its_formulas_in_any_unit(x, unit):
    found = lidjax.spectrum(np.float32(unit) * x)
    assert vars(found) == pytest.approx(expected_spectrum(x), rel=1e-4)


def test_the_exponent_is_fitted_from_the_fourth_value_to_the_hundredth():
    rng = np.random.default_rng(1)
    variances = np.arange(1, 131) ** -1.5
    variances[:3] *= 10
    variances[100:] /= 10
    noise = rng.normal(size=(140, 130))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0]
    assert lidjax.spectrum(np.float32(white * variances**0.5)).alpha == pytest.approx(1.5, 1e-4)
    noise = np.float32(noise)
    assert lidjax.spectrum(noise).alpha == pytest.approx(expected_spectrum(noise)["alpha"], 1e-4)


def test_an_offset_changes_only_the_measures_that_are_not_centred():
    found, expected = lidjax.spectrum(np.float64(X) + 1e8), expected_spectrum(X)
    assert (found.alpha, found.anisotropy) == pytest.approx(
        (expected["alpha"], expected["anisotropy"]), rel=1e-4
    )
    assert found.numerical_rank == 1


def test_masked_rows_do_not_count_under_vmap_or_by_layer():
    padded, masks = np.where(MASK[:, None], X, np.nan), np.stack([MASK, MASK | True])
    found = jax.vmap(lambda x, mask: lidjax.spectrum(x, mask=mask))(np.stack([padded, X]), masks)
    for index, kept in enumerate((X[MASK], X)):
        values = {name: value[index] for name, value in vars(found).items()}
        assert values == pytest.approx(expected_spectrum(kept), rel=1e-4)
    layers = lidjax.by_layer(lidjax.spectrum, [padded.reshape(10, 4, 6)], mask=MASK.reshape(10, 4))
    assert vars(layers[0]) == pytest.approx(expected_spectrum(X[MASK]), rel=1e-4)


def test_the_effective_rank_has_its_gradient_and_a_finite_one_on_collapsed_rows():
    collapsed = [0 * X, np.ones_like(X), X * np.float32([1, 0, 0, 0, 0, 0])]
    with_gradient = jax.value_and_grad(lambda x: lidjax.spectrum(x).effective_rank)
    ranks, gradients = jax.jit(jax.vmap(with_gradient))(np.stack([X, *collapsed]))
    expected = finite_differences(lambda x: np.exp(stats.entropy(np.linalg.svd(x)[1])), X)
    np.testing.assert_allclose(gradients[0], expected, atol=1e-5)
    np.testing.assert_allclose(ranks[1:], [0, 1, 1], atol=1e-4)
    assert np.isfinite(gradients).all()


def test_equal_rows_have_no_anisotropy_and_no_exponent():
    found = lidjax.spectrum(np.tile(X[0], (40, 1)))
    assert found.numerical_rank == 1 and np.isnan([found.anisotropy, found.alpha]).all()


def test_the_energy_follows_its_formula_in_any_unit_and_without_masked_nodes():
    for unit in (1, 1e-30):
        energy = lidjax.dirichlet_energy(GRAPH, np.float32(unit) * X)
        assert energy == pytest.approx(expected_energy(X), rel=1e-5)
    energy = lidjax.dirichlet_energy(GRAPH, np.where(MASK[:, None], X, np.nan), mask=MASK)
    assert energy == pytest.approx(expected_energy(X, MASK), rel=1e-5)
    with pytest.raises(lidjax.InputError, match="40 nodes, but x has 39 rows"):
        lidjax.dirichlet_energy(GRAPH, X[1:])


def test_a_tiny_energy_is_not_lost_to_rounding():
    degrees = reference.adjacency(*EDGES, 40).sum(axis=1)
    x = np.float32(np.sqrt(degrees + 1)[:, None] + 1e-4 * X)
    assert expected_energy(x) < 1e-9
    assert lidjax.dirichlet_energy(GRAPH, x) == pytest.approx(expected_energy(x), rel=0.01, abs=0)


@pytest.mark.slow
def test_the_energy_has_its_gradient_on_traced_edges():
    def energy(x, edges):
        return lidjax.dirichlet_energy(lidjax.as_graph(edges, num_nodes=40), x)

    gradient = jax.jit(jax.grad(energy))(X, EDGES)
    np.testing.assert_allclose(gradient, finite_differences(expected_energy, X), atol=1e-6)


@pytest.mark.slow
def test_sparse_and_wide_rows_give_what_dense_ones_do():
    x = sparse.random_array((40, 60), density=0.1, dtype="f", rng=0)
    assert vars(lidjax.spectrum(x)) == pytest.approx(expected_spectrum(x.toarray()), rel=1e-3)
    assert lidjax.dirichlet_energy(GRAPH, x) == pytest.approx(expected_energy(x.toarray()), 1e-5)
