import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats

from lidjax.kernels import backend, products
from lidjax.kernels import sparse as kernels
from lidjax.kernels.random import uniform_at


def sparse_and_dense_losses(transpose):
    """One function of all three products, computed both ways, and a batch of two inputs."""
    rng = np.random.default_rng(0)
    stored = sparse.random_array((9, 7), density=0.3, rng=rng)
    matrix = kernels.from_scipy(stored, transpose=transpose)
    shapes = [matrix.values.shape, (9, 3), (7, 3)]
    inputs = [rng.normal(size=(2, *shape)).astype("f") / 2 for shape in shapes]

    def sparse_loss(values, left, right):
        weighted = matrix.with_values(values * matrix.inner_products(left, right))
        return jnp.sin(weighted @ right).sum()

    def dense_loss(values, left, right):
        full = jnp.zeros(matrix.shape).at[matrix.rows, matrix.columns].set(values)
        return jnp.sin((full * (left @ right.T)) @ right).sum()

    return sparse_loss, dense_loss, inputs


def assert_trees_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


@pytest.mark.parametrize("transpose", [False, True])
def test_products_and_their_gradients_match_dense_ones_under_vmap(transpose):
    *losses, inputs = sparse_and_dense_losses(transpose)
    assert_trees_close(
        *(jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1, 2))))(*inputs) for loss in losses)
    )


def forward_over_reverse(loss):
    return jax.hessian(loss, (0, 2))


def reverse_over_reverse(loss):
    def squared_gradient(*inputs):
        return sum(jnp.square(part).sum() for part in jax.grad(loss, (0, 1, 2))(*inputs))

    return jax.grad(squared_gradient, (0, 1, 2))


def gradient_of_nested_batches(loss):
    def total(values, left, right):
        over_values = jax.vmap(loss, (1, None, None))
        over_both = jax.vmap(over_values, (None, None, 0))
        rights = jnp.stack([right, 2 * right, -right])
        return over_both(jnp.stack([values, values**2], axis=1), left, rights).sum()

    return jax.grad(total, (0, 1, 2))


@pytest.mark.parametrize(
    "derivative",
    [jax.jacfwd, forward_over_reverse, reverse_over_reverse, gradient_of_nested_batches],
)
def test_derivatives_of_any_mode_and_order_match_dense_ones(derivative):
    *losses, inputs = sparse_and_dense_losses(transpose=True)
    first = [batch[0] for batch in inputs]
    assert_trees_close(*(jax.jit(derivative(loss))(*first) for loss in losses))


def test_the_plain_product_and_the_one_for_accelerators_match_scipy():
    stored = sparse.random_array((9, 7), density=0.3, rng=0)
    matrix, dense = kernels.from_scipy(stored), np.random.default_rng(0).normal(size=(7, 3))
    scattered = jax.jit(products._scatter_matmul)(matrix.pattern, matrix.values, dense)
    np.testing.assert_allclose(scattered, stored @ dense, atol=1e-5)
    np.testing.assert_allclose(matrix @ dense, stored @ dense, atol=1e-5)


def test_the_transposed_matrix_multiplies_like_scipy_s_and_has_its_gradient():
    stored = sparse.random_array((9, 7), density=0.3, rng=0)
    transposed = kernels.from_scipy(stored, transpose=True).transposed()
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(9, 3)).astype("f"), rng.normal(size=(7, 3)).astype("f")
    product, pull_back = jax.vjp(transposed.__matmul__, left)
    assert_trees_close((product, *pull_back(right)), (stored.T @ left, stored @ right))


@pytest.mark.parametrize("width", [3, 20])
def test_each_head_has_its_own_product_and_gradients_in_uneven_batches(width, monkeypatch):
    small = dataclasses.replace(backend.blocks(), gathered=4 * 2 * width)  # Four entries a batch.
    monkeypatch.setattr(products, "blocks", lambda: small)
    matrix = kernels.from_scipy(sparse.random_array((9, 7), density=0.3, rng=0), transpose=True)
    assert len(matrix.values) == 19
    rng = np.random.default_rng(0)
    shapes = [(19, 2), (9, 2, width), (7, 2, width)]
    values, left, right = (rng.normal(size=shape).astype("f") for shape in shapes)

    @jax.jit
    def product_and_gradients(values, right):
        product, pull_back = jax.vjp(lambda *a: products.matmul(matrix.pattern, *a), values, right)
        return product, *pull_back(left)

    full = np.zeros((9, 7, 2))
    full[matrix.rows, matrix.columns] = values
    expected = (
        np.einsum("rch,chw->rhw", full, right),
        np.einsum("rhw,chw->rch", left, right)[matrix.rows, matrix.columns],
        np.einsum("rch,rhw->chw", full, left),
    )
    assert_trees_close(product_and_gradients(values, right), expected)


def test_padding_entries_change_no_product():
    stored = sparse.random_array((9, 7), density=0.3, rng=0)
    padded = kernels.with_even_entries(kernels.from_scipy(stored, transpose=True))
    assert len(padded.values) % 64 == 0
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(9, 3)).astype("f"), rng.normal(size=(7, 3)).astype("f")
    product, pull_back = jax.vjp(padded.__matmul__, right)
    assert_trees_close((product, *pull_back(left)), (stored @ right, stored.T @ left))


def test_dropout_noise_is_uniform_and_uncorrelated():
    count = 200_000
    first, second = (np.array(uniform_at(jax.random.key(s), jnp.arange(count))) for s in (0, 1))
    assert stats.kstest(first, "uniform").pvalue > 0.001
    for other in (second, np.roll(first, 1), np.roll(first, 64)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / count**0.5
