"""The pruned search inside `jit`, and what stays on an accelerator, against float64."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import slow_references as slow
from awkward_clouds import SPOILERS, assert_exact, manifold, random_options
from scipy import sparse
from scipy.spatial import cKDTree

import lidjax
from lidjax.kernels import backend
from lidjax.kernels.neighbors import choose
from lidjax.kernels.neighbors.compiled import metrics, tiles, tiling
from lidjax.kernels.neighbors.compiled.candidates import Task, shortlist

pruned = functools.partial(lidjax.knn, method="compiled_tiles")


@pytest.fixture
def tiny_tiles(monkeypatch):
    """A few hundred rows then take several pages, and the search never gives up pruning."""
    monkeypatch.setattr(tiles, "_LEAST_TILE", 8)
    monkeypatch.setattr(tiles, "_MOST_SHARE_SCORED", 2.0)
    # Other settings make other programs, so that none is shared with a test of the true sizes.
    monkeypatch.setattr(backend, "_CPU", dataclasses.replace(backend._CPU, queries=32, met=2**10))


@jax.jit
def before_settling(x):
    """The share of the queries that the tiles leave to the search of all pairs."""
    points, blocks = metrics.Points(x, jnp.ones(len(x), bool)), backend.blocks()
    task = Task(metrics.euclidean(points, points, blocks), points, points, 5, 0, True, blocks)
    tiled = tiles._tiled(task.metric.points[0])
    return tiles._search_blocks(task, tiled, tiled)[1].mean()


def test_awkward_clouds_match_float64(tiny_tiles):
    for seed, spoil in enumerate(SPOILERS):
        rng = np.random.default_rng(seed)
        x = spoil(manifold(rng, 500), rng).astype("f")
        assert_exact(x, 5, search=pruned, skip_copies=True, mask=rng.random(500) < 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("side_by_side", [1, 4])
def test_awkward_clouds_match_float64_with_any_options(side_by_side, tiny_tiles, monkeypatch):
    monkeypatch.setattr(backend, "_CPU", dataclasses.replace(backend._CPU, met=side_by_side << 10))
    for seed in range(150):
        rng = np.random.default_rng(seed)
        x = SPOILERS[seed % len(SPOILERS)](manifold(rng, rng.integers(460, 512)), rng)
        k = int(rng.choice([1, 40])) if seed < 12 else 5
        assert_exact(x, k, search=pruned, **random_options(rng, x))


def test_pruning_settles_a_flat_cloud_and_gives_up_on_a_full_one():
    rng = np.random.default_rng(0)
    assert before_settling(manifold(rng, 8192, 2, 24).astype("f")) < 0.01
    assert before_settling(rng.normal(size=(8192, 24)).astype("f")) > 0.9


def test_no_row_of_a_tile_is_nearer_than_its_bound():
    rng = np.random.default_rng(0)
    x = (manifold(rng, 512, 3) + 1e3 * rng.integers(2, size=(512, 1))).astype("f")
    cut = tiling.cut(x, np.ones(512, bool), 5)
    assert sorted(cut.members.ravel()) == list(range(512))
    advances = jax.vmap(tiling.advances, (0, None))(cut, cut.centres)
    greatest = np.asarray(jax.vmap(tiling.Advances.greatest)(advances))
    bounds = advances.apart - greatest - greatest.T
    rows = np.float64(cut.rows)
    least = np.linalg.norm(rows[:, None, :, None] - rows[None, :, None], axis=-1).min(axis=(2, 3))
    assert (bounds <= least).all()
    assert np.median(bounds / np.maximum(least, 1e-9)) > 0.8


@pytest.mark.parametrize("count", [3, 40, 70])
def test_a_shortlist_knows_the_least_cost_that_it_left_out(count):
    costs = (1 + np.random.default_rng(0).integers(50, size=(60, 9)) * 2.0**-22).astype("f")
    picked, least_left = shortlist(costs, count)
    for of_query, items, least in zip(costs.T, np.asarray(picked), least_left, strict=True):
        assert len(set(items)) == count
        assert least == np.delete(of_query, items[items < 60]).min(initial=np.inf)


@pytest.mark.slow
def test_many_rows_are_pruned_under_jit_vmap_and_grad():
    rng = np.random.default_rng(0)
    clouds = np.stack([manifold(rng, 30_000, 3), rng.normal(size=(30_000, 10))]).astype("f")

    def total(x, method):
        found = lidjax.knn(x, 5, method=method)
        return found.distances.sum(), found

    gradients, found = jax.jit(jax.vmap(jax.grad(lambda x: total(x, "auto"), has_aux=True)))(clouds)
    assert found.method == "compiled_tiles"
    for x, distances in zip(clouds, found.distances, strict=True):
        np.testing.assert_allclose(distances, cKDTree(x).query(x, 6)[0][:, 1:], rtol=1e-4)
    expected, _ = jax.grad(total, has_aux=True)(clouds[0], "compiled")
    assert np.isclose(gradients[0], expected, atol=1e-4).mean() > 0.999  # Ties may differ.


def test_only_many_dense_rows_and_queries_compile_the_tiles():
    def method(rows, queries=None, **options):
        x, q = (n and jax.ShapeDtypeStruct((n, 3), "f") for n in (rows, queries))
        return jax.eval_shape(lambda x, q: lidjax.knn(x, 5, queries=q, **options), x, q).method

    assert method(50_000) == "compiled_tiles"
    assert method(5000) == method(50_000, 512) == method(50_000, metric="jaccard") == "compiled"
    with pytest.raises(lidjax.InputError, match=r"cannot search sparse rows.*compiled"):
        pruned(sparse.eye_array(50), 1)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_close_directions_keep_their_digits_under_jit(layout):
    from jax.experimental.sparse import BCOO

    rng = np.random.default_rng(0)
    directions = np.repeat(rng.random((40, 60)) * (rng.random((40, 60)) < 0.1), 5, axis=0)
    directions[:, 0] += 1
    noise = 1 + 1e-5 * rng.normal(size=directions.shape)
    x = (directions * noise * np.exp(5 * rng.normal(size=(200, 1)))).astype("f")
    search = jax.jit(lambda x: lidjax.knn(x, 3, metric="cosine").distances)
    expected = slow.nearest(x, 3, metric="cosine")
    assert np.median(expected) < 2e-5
    found = search(x if layout == "dense" else BCOO.fromdense(x))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-10)


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(backend, "_CPU", backend._ACCELERATOR)


def test_rows_on_an_accelerator_stay_there(accelerator):
    """A CPU's guard sees only copies to the device, which any plan on the host would make."""
    x = manifold(np.random.default_rng(0), 300).astype("f")
    rows = jax.device_put(x)
    with jax.transfer_guard("disallow"):
        found = lidjax.knn(rows, 5, recall=0.9)
    assert (found.method, found.recall) == ("compiled", 1)
    np.testing.assert_allclose(found.distances, slow.nearest(x, 5), rtol=1e-4)
    assert lidjax.lid(rows).value == pytest.approx(float(lidjax.lid(x).value), rel=1e-5)
    assert choose.stays_on_device([jnp.zeros((2**21, 1), bool)])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_index_on_an_accelerator_keeps_the_digits_of_its_queries(metric, accelerator):
    rng = np.random.default_rng(0)
    x = manifold(rng, 300).astype("f")
    queries = x[:50] + 1e-5 * rng.normal(size=(50, 10))
    index = lidjax.index(x, metric=metric)
    assert isinstance(index.matrix, jax.Array)
    expected = slow.nearest(x, 2, queries=queries, metric=metric)
    np.testing.assert_allclose(lidjax.knn(index, 2, queries=queries).distances, expected, 1e-4)
