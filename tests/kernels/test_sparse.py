import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats

from lidjax.kernels import sparse as kernels
from lidjax.kernels.random import uniform_at


@pytest.mark.parametrize("transpose", [False, True])
def test_products_and_their_gradients_match_dense_ones_under_vmap(transpose):
    rng = np.random.default_rng(0)
    matrix = kernels.from_scipy(
        sparse.random_array((9, 7), density=0.3, rng=rng), transpose=transpose
    )
    values, left, right = (
        rng.normal(size=(2, *shape)).astype("f") for shape in [matrix.values.shape, (9, 3), (7, 3)]
    )

    def fast(values, left, right):
        weighted = matrix.with_values(values * matrix.inner_products(left, right))
        return jnp.sin(weighted @ right).sum()

    def dense(values, left, right):
        full = jnp.zeros(matrix.shape).at[matrix.rows, matrix.columns].set(values)
        return jnp.sin((full * (left @ right.T)) @ right).sum()

    found, expected = (
        jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1, 2))))(values, left, right)
        for f in (fast, dense)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)


def test_the_product_for_accelerators_matches_scipy():
    matrix = sparse.random_array((9, 7), density=0.3, rng=0)
    dense = np.random.default_rng(0).normal(size=(7, 3)).astype("f")
    found = jax.jit(kernels._scatter_product)(kernels.from_scipy(matrix), dense)
    np.testing.assert_allclose(found, matrix @ dense, atol=1e-5)


def test_dropout_noise_is_uniform_and_uncorrelated():
    count = 200_000
    first, second = (np.array(uniform_at(jax.random.key(s), jnp.arange(count))) for s in (0, 1))
    assert stats.kstest(first, "uniform").pvalue > 0.001
    for other in (second, np.roll(first, 1), np.roll(first, 64)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / count**0.5
