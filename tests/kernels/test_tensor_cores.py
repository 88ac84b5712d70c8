"""The search with tensor cores, whose rounding is imitated on the CPU, against float64."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import slow_references as slow

import lidjax
from lidjax.kernels import backend
from lidjax.kernels.neighbors import rounding

K = 5
SMALL_GPU = dataclasses.replace(
    backend._CPU,
    group=4,
    ranked=16,
    page=1,
    tile=32,
    visitors=8,
    visited=2**11,
    met=2**12,
    tensor_cores=True,
)
CARRIES = {"truncated": 0, "nearest": 1 << 12}
# Kernels are compiled once for each shape, so each kind of rounding has a width of its own.
COLUMNS = {"truncated": 17, "nearest": 19}
TILED = ("tiles", "compiled_tiles")
MODES = ["truncated", pytest.param("nearest", marks=pytest.mark.slow)]


def to_tf32(x, mode):
    """Drops the last 13 bits of float32 numbers, in NumPy or JAX."""
    return ((x.view(np.uint32) + np.uint32(CARRIES[mode])) >> 13 << 13).view(np.float32)


def truncating_sum(terms, per_step):
    """A step cuts its terms and the running sum at the last place of the largest, then its sum."""

    def cut(values, like):
        last_place = np.ldexp(1.0, np.frexp(like)[1] - 24)
        return np.trunc(values / last_place) * last_place

    total = np.zeros((len(terms), 1))
    for start in range(0, terms.shape[1], per_step):
        step = np.hstack([total, terms[:, start : start + per_step]])
        total = cut(step, abs(step).max(axis=1, keepdims=True)).sum(axis=1, keepdims=True)
        total = cut(total, total)
    return total[:, 0]


@pytest.fixture
def imitate(monkeypatch):
    """Makes products round as tensor cores do, and their sums lose the most that they can."""

    def switch_on(mode):
        def product(subscripts, left, right):
            left, right = to_tf32(left, mode), to_tf32(right, mode)
            most_lost = 2 * left.shape[-1] * rounding.EPSILON
            magnitudes = jnp.einsum(subscripts, abs(left), abs(right))
            return jnp.einsum(subscripts, left, right) - most_lost * magnitudes

        monkeypatch.setattr(backend, "_CPU", SMALL_GPU)
        monkeypatch.setattr(rounding, "tf32_product", product)

    return switch_on


def clusters(seed, columns, spread, rows=400):
    """The tighter they are, the more of a neighbour's distance the rounding hides."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(16, columns))[rng.integers(16, size=rows)]
    return (centres + spread * rng.normal(size=(rows, columns))).astype("f")


def near_ties(columns, rows=400):
    """Groups of rows at the tips of a cross, all nearly as far from each other."""
    rng = np.random.default_rng(0)
    tips = np.vstack([np.eye(columns), -np.eye(columns)])
    crosses = rng.normal(size=(rows // len(tips) + 1, 1, columns)) + 0.5 * tips
    return (crosses.reshape(-1, columns)[:rows] + 1e-4 * rng.normal(size=(rows, columns))).astype(
        "f"
    )


def share_wrong(x, method):
    found, expected = lidjax.knn(x, K, method=method).distances, slow.nearest(x, K)
    return np.mean(~np.isclose(found, expected, rtol=1e-4, atol=0))


@pytest.mark.parametrize("mode", CARRIES)
@pytest.mark.parametrize("columns", [1, 7, 4096])
@pytest.mark.parametrize("per_step", [4, 16])
def test_no_score_loses_more_than_is_allowed_for(mode, columns, per_step, monkeypatch):
    monkeypatch.setattr(backend, "_CPU", SMALL_GPU)
    rng = np.random.default_rng(0)
    # Just below the next TF32 number, truncation loses the most. Equal terms lose it together.
    worst = np.full((1, columns), 1 + rounding.TF32_EPSILON - rounding.EPSILON)
    a = np.vstack([worst, rng.normal(size=(20, columns)), 1 + rng.random((20, columns))])
    a, b = a.astype("f"), np.vstack([a[:31], -a[31:] * 3]).astype("f")
    true_half_squares = np.square(a.astype(float) - b).sum(axis=1) / 2

    a_half, b_half = (rounding.least_half_squares((v * v).sum(1), columns + 1) for v in (a, b))
    left, right = np.c_[a, np.ones(len(a), "f")], np.c_[b, -b_half]
    terms = to_tf32(left, mode).astype(float) * to_tf32(right, mode)
    assert (a_half - truncating_sum(terms, per_step) <= true_half_squares).all()

    a, b = to_tf32(a, mode).astype(float), to_tf32(b, mode).astype(float)
    lost = abs(truncating_sum(a * b, per_step) - (a * b).sum(axis=1))
    assert (lost <= rounding.tf32_sum_error(columns) * (a * a + b * b).sum(axis=1) / 2).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "method", ["all_pairs", "compiled", *(pytest.param(m, marks=pytest.mark.slow) for m in TILED)]
)
def test_answers_stay_exact(method, mode, imitate):
    imitate(mode)
    assert share_wrong(near_ties(COLUMNS[mode]), method) == 0
    for seed, spread in enumerate([1, 0.1, 1e-2, 1e-3, 1e-4]):
        x = clusters(seed, COLUMNS[mode], spread)
        assert share_wrong(x, method) == 0
        assert share_wrong(x * 1e15, method) == 0
        assert share_wrong(np.round(3 * x), method) == 0


def test_a_scan_of_an_index_stays_exact(imitate):
    imitate("truncated")
    for seed, spread in enumerate([1, 0.1, 1e-2]):
        x = clusters(seed, COLUMNS["truncated"], spread)
        queries = x[:20] + np.float32(spread / 4)
        found = lidjax.knn(x, K, queries=queries, method="scan")
        np.testing.assert_allclose(found.distances, slow.nearest(x, K, queries=queries), rtol=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_float32s_allowance_would_miss_neighbours_on_the_host(mode, imitate, monkeypatch):
    imitate(mode)
    monkeypatch.setattr(rounding, "screening_error", rounding.product_error)
    assert share_wrong(clusters(2, COLUMNS[mode], spread=1e-2), "all_pairs") > 0.05


def test_float32s_allowance_would_miss_neighbours_in_the_compiled_search(imitate, monkeypatch):
    imitate("truncated")
    monkeypatch.setattr(rounding, "least_distance_before_tf32", lambda distances, _: distances)
    assert share_wrong(near_ties(columns=21), "compiled") > 0.01


def test_tensor_cores_are_used_from_compute_capability_8_on(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for capability, expected in {"7.5": False, "8.0": True, "12.0": True, "gfx942": False}.items():
        card = type("Card", (), {"compute_capability": capability})
        monkeypatch.setattr(jax, "local_devices", lambda card=card: [card])
        assert backend.blocks().tensor_cores == expected
