"""CKA, against the papers' formula with whole Gram matrices in float64."""

import jax
import numpy as np
import pytest
from scipy import sparse

import lidjax

RNG = np.random.default_rng(0)
MASK = np.arange(40) % 4 > 0


def related(num_rows, width_a, width_b):
    shared = RNG.normal(size=(num_rows, 2))
    parts = (shared @ RNG.normal(size=(2, width)) for width in (width_a, width_b))
    return tuple(np.float32(part + RNG.normal(size=part.shape)) for part in parts)


A, B = TALL = related(40, 6, 3)
WIDE = related(40, 90, 3)
both_shapes = pytest.mark.parametrize(("a", "b"), [TALL, WIDE], ids=["tall", "wide"])


def hsic(x, y):
    """Equation 5 of Song et al. (2012)."""
    n, ones = len(x), np.ones(len(x))
    k, m = (np.float64(z) @ np.float64(z).T * (1 - np.eye(n)) for z in (x, y))
    middle = (ones @ k @ ones) * (ones @ m @ ones) / ((n - 1) * (n - 2))
    return (np.trace(k @ m) + middle - 2 / (n - 2) * ones @ k @ m @ ones) / (n * (n - 3))


def expected(a, b):
    return hsic(a, b) / np.sqrt(hsic(a, a) * hsic(b, b))


@both_shapes
def test_it_follows_the_formula_in_any_unit_and_at_any_offset(a, b):
    value = pytest.approx(expected(a, b), abs=1e-5)
    for unit in np.float32([1, 1e-20, 1e20]):
        assert lidjax.cka(unit * a, b / unit) == value
    assert lidjax.cka(np.float64(a) + 1e9, b) == value
    moved = a + np.float32(1e6)
    assert lidjax.cka(moved, b) == pytest.approx(expected(moved - 1e6, b), abs=1e-5)


def test_unrelated_wide_rows_give_about_zero():
    values = [lidjax.cka(related(40, 90, 3)[0], B) for _ in range(200)]
    assert abs(np.mean(values)) < 3 * np.std(values) / np.sqrt(len(values)) < 0.02


@both_shapes
def test_a_fill_value_costs_no_digits(a, b):
    a, b = a.copy(), b.copy()
    a[0, 0], a[7, 1], b[0, 2] = -1e7, 1e7, 1e6
    assert lidjax.cka(a, b) == pytest.approx(expected(a, b), abs=1e-5)


@pytest.mark.slow
def test_unrelated_small_samples_give_zero_where_the_biased_estimate_is_near_one():
    a, b = np.float32(RNG.normal(size=(2, 400, 10, 200)))
    values = np.asarray(jax.vmap(lidjax.cka)(a, b))
    assert abs(values.mean()) < 3 * values.std() / np.sqrt(len(values)) < 0.03
    k, m = (np.cov(x[0]) for x in (a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)))
    assert (k * m).sum() / np.linalg.norm(k) / np.linalg.norm(m) > 0.9


@pytest.mark.parametrize(("a", "b"), [TALL, pytest.param(*WIDE, marks=pytest.mark.slow)])
def test_the_gradient_is_right_beside_padding_and_finite_on_collapsed_rows(a, b):
    one_differs = np.ones_like(a)
    one_differs[5] = a[5]
    line = np.outer(a[:, 0], a[0])
    layers = np.stack([a, line, 0 * a, np.tile(a[0], (40, 1)), one_differs, a, a])
    masks = np.stack([MASK] * 5 + [np.arange(40) < 4, np.arange(40) < 3])
    layers[~masks] = np.nan
    with_gradient = jax.value_and_grad(lambda a, mask: lidjax.cka(a, b, mask=mask))
    values, gradients = jax.jit(jax.vmap(with_gradient))(layers, masks)

    full, rank_one = expected(a[MASK], b[MASK]), expected(line[MASK], b[MASK])
    of_four = expected(a[:4], b[:4])
    np.testing.assert_allclose(values, [full, rank_one, 0, 0, 0, of_four, np.nan], atol=1e-4)
    assert np.isfinite(gradients).all() and not gradients[0, ~MASK].any()
    for step in 1e-6 * RNG.normal(size=(3, *a.shape)):
        change = expected((a + step)[MASK], b[MASK]) - expected((a - step)[MASK], b[MASK])
        assert (np.asarray(gradients[0]) * step).sum() == pytest.approx(change / 2, rel=1e-3)


@pytest.mark.parametrize("pool", [pytest.param(None, marks=pytest.mark.slow), "mean"])
def test_layers_of_padded_tokens_are_compared_with_a_reference(pool):
    shape = (10, 4) if pool is None else (40, 3)
    mask = np.arange(shape[1]) < RNG.integers(1, 4, (shape[0], 1))
    first, last = (x.reshape(*shape, -1) for x in related(mask.size, 6, 3))
    first[~mask] = last[~mask] = np.nan
    rows = [x[mask] if pool is None else np.nanmean(x, axis=1) for x in (first, last)]
    values = pytest.approx([expected(*rows)] * 2, abs=1e-5)
    assert lidjax.cka([first, -first], last, mask=mask, pool=pool) == values
    assert lidjax.by_layer(lidjax.cka, [first, -first], b=last, mask=mask, pool=pool) == values


def test_sparse_rows_lose_their_empty_columns_and_too_many_are_refused():
    entries = sparse.coo_array(A)
    spread = sparse.coo_array((entries.data, (entries.row, entries.col << 21)), (40, 2**24))
    assert lidjax.cka(spread, B) == pytest.approx(expected(A, B), abs=1e-5)
    with pytest.raises(lidjax.InputError, match=r"sparse a is made dense.*Use fewer rows"):
        lidjax.cka(sparse.eye_array(20_000), np.ones((20_000, 1)))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(100_000, 16), (16, 100_000)])
def test_the_memory_follows_the_input(shape):
    x = jax.ShapeDtypeStruct(shape, np.float32)
    memory = jax.jit(lidjax.cka).lower(x, x).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 8 * memory.argument_size_in_bytes


@pytest.mark.slow
def test_wide_rows_in_several_blocks_follow_the_formula():
    a, b = related(600, 700, 900)
    assert lidjax.cka(a, b) == pytest.approx(expected(a, b), abs=1e-5)


@pytest.mark.parametrize(
    ("a", "b", "mask", "message"),
    [
        (A[:3], B[:3], None, "at least 4 rows besides any padding, but has 3"),
        (A, B, np.arange(40) < 2, "at least 4 rows besides any padding, but has 2"),
        (A[1:], B, None, "a has 39 rows, but b has 40"),
        (A, [B, B], None, "b must be one array"),
        (np.where(MASK[:, None], A, np.nan), B, None, "Row 0 of a holds a NaN"),
    ],
)
def test_bad_input_is_refused(a, b, mask, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.cka(a, b, mask=mask)
