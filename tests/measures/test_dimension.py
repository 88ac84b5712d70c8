import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import lidjax
from lidjax.experiments.beyond.manifolds import points_on
from lidjax.measures.dimension import dimension, sample

ROWS, COLUMNS = 1000, 16  # One shape, so that the search compiles once.


def cloud(name, d, seed=0):
    points = points_on(name, d, ROWS, seed)
    return np.pad(points, ((0, 0), (0, COLUMNS - points.shape[1])))


def topics(found):
    return [note.partition(":")[0] for note in found.notes]


def assert_same(found, expected, rtol=2e-3):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-3)


TORUS = cloud("torus", 4)


@pytest.mark.parametrize(
    ("name", "d"), [("helix", 1), ("torus", 4), ("sphere", 7), ("cube", 14), ("Gaussian", 15)]
)
def test_a_known_dimension_is_found(name, d):
    found = dimension(cloud(name, d))
    assert found.value == pytest.approx(d, rel=0.05)
    assert found.interval[0] <= d <= found.interval[1]
    assert found.interval[1] < 1.5 * found.interval[0]


def test_the_curve_is_the_harmonic_likelihood_estimate():
    distances = np.sort(cdist(TORUS, TORUS), axis=1)[:, 1:]
    found = dimension(TORUS)
    expected = [1 / np.log(distances[:, [k]] / distances[:, :k]).mean() for k in found.ks]
    np.testing.assert_allclose(found.curve, expected, rtol=1e-4)
    assert (found.k, found.level, found.rows, found.notes) == (4, True, ROWS, ())


# A torus's rows are all equally far from its centre, so rounding picks the central ones.
@pytest.mark.parametrize(("name", "rtol"), [("nonlinear", 2e-3), ("torus", 2e-2)])
def test_unit_position_and_rotation_do_not_matter(name, rtol):
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(COLUMNS, COLUMNS)))
    x = cloud(name, 4)
    assert_same(dimension(x @ rotation + 1e8), dimension(x), rtol)
    assert_same(dimension(x * np.float32(1e-25)), dimension(x), rtol)


def test_noise_is_looked_past_and_noted():
    x = cloud("sphere", 2) + np.random.default_rng(0).normal(0, 0.04, (ROWS, COLUMNS))
    found = dimension(np.float32(x))
    assert found.curve[2] > 4
    assert found.value == pytest.approx(2, rel=0.1)
    assert topics(found) == ["Noise or tight bends", "Several scales"]


def test_a_thin_direction_that_the_rows_resolve_is_no_noise():
    x = cloud("Gaussian", 3) * np.float32(0.45) ** np.arange(COLUMNS, dtype="f")
    assert dimension(x).value == pytest.approx(3, rel=0.1)


def test_far_outliers_and_far_groups_do_not_make_the_rest_look_like_noise():
    outliers, groups = TORUS.copy(), TORUS.copy()
    outliers[::100] += np.random.default_rng(0).normal(0, 1000, (10, COLUMNS))
    groups[::2, -1] += 1000
    assert dimension(outliers).value == pytest.approx(4, rel=0.1)
    assert dimension(groups).value == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("step", [10, 1e6])
def test_groups_along_a_line_are_not_a_noisy_line(step):
    x = cloud("Gaussian", 5) + step * (np.arange(ROWS) % 5)[:, None]
    assert dimension(x).value == pytest.approx(5, rel=0.05)


def test_an_index_brings_its_mask_and_metric():
    options = {"mask": np.arange(ROWS) < 300, "metric": "cosine"}
    assert_same(dimension(lidjax.index(TORUS, **options)), dimension(TORUS, **options), rtol=0)


def test_a_grid_is_measured_despite_its_ties_and_copies():
    x = cloud("grid 10", 3)
    found = dimension(x)
    assert found.value == pytest.approx(3, rel=0.05)
    assert found.rows == len(np.unique(x, axis=0)) < ROWS
    assert topics(found)[0] == "Ties"


def test_masking_rows_is_removing_them():
    mask = np.arange(ROWS + 50) % 21 > 0
    padded = np.full((ROWS + 50, COLUMNS), np.nan, "f")
    padded[mask] = TORUS
    assert_same(dimension(padded, mask=mask), dimension(TORUS), rtol=0)


def test_a_large_cloud_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", ROWS)
    monkeypatch.setattr("lidjax.measures.dimension.MAX_ROWS", ROWS)
    # Sorted by kind, so that the first rows alone would give 1.
    found = dimension(
        np.vstack([cloud("helix", 1) + 100, *(cloud("cube", 5, s) for s in range(19))])
    )
    assert (found.rows, found.sampled, topics(found)[-1]) == (ROWS, True, "Sample")
    assert found.value > 4


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_sparse_rows_and_a_table_of_distances_agree_with_dense_rows(metric):
    rng = np.random.default_rng(0)
    x = np.maximum(0.02 - cdist(rng.random((200, 2)), rng.random((400, 2)), "sqeuclidean"), 0)
    x[-1] = x[0]
    table = cdist(x > 0, x > 0, metric) if metric == "jaccard" else cdist(x, x, metric)
    table = np.sqrt(2 * table.round(12)) if metric == "cosine" else table
    # Rows that share no column tie, and the search may then pick other neighbours.
    rtol = 2e-3 if metric == "euclidean" else 0.05
    expected = dimension(table, metric="precomputed")
    for rows in (x, sparse.csr_array(x)):
        found = dimension(rows, metric=metric)
        assert found.rows == expected.rows < 200
        np.testing.assert_allclose(found.curve, expected.curve, rtol=1e-3)
        assert found.value == pytest.approx(float(expected.value), rel=rtol)


def test_jit_and_vmap_give_the_plain_result():
    clouds = np.stack([TORUS[:300], cloud("cube", 6)[:300]])
    clouds[0, 7] = clouds[0, 3]
    masks = np.arange(300) < np.array([[300], [40]])
    clouds[1, 40:] = np.nan
    together = jax.jit(jax.vmap(lambda x, mask: dimension(x, mask=mask)))(clouds, masks)
    for i in range(2):
        one = jax.tree.map(lambda field, i=i: field[i], together)
        assert_same(one, dimension(clouds[i], mask=masks[i]))
    assert topics(one)[0] == "Too few rows"
    with pytest.raises(lidjax.InputError, match="one finished result"):
        _ = together.notes
    assert jax.jit(lambda: dimension(TORUS).value)() == dimension(TORUS).value


@pytest.mark.parametrize(
    ("x", "metric", "reason"),
    [
        (np.ones((12, COLUMNS)), "euclidean", "found 1"),
        (np.zeros((12, COLUMNS)), "cosine", "found 0"),
        (np.eye(12, COLUMNS), "euclidean", "equally far"),
    ],
)
def test_rows_without_a_dimension_give_nan_and_the_reason(x, metric, reason):
    found = dimension(x, metric=metric)
    assert np.isnan([found.value, *found.interval, *found.curve]).all()
    assert reason in found.notes[0]


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (np.where(np.arange(ROWS)[:, None] == 17, np.nan, TORUS), {}),
        (np.where(np.arange(ROWS)[:, None] == 17, 9.97e36, TORUS), {}),
        (TORUS[0], {}),
        (TORUS + 1j, {}),
        (TORUS, {"mask": np.ones(3, bool)}),
        (TORUS, {"metric": "cosinus"}),
        (TORUS, {"metric": "precomputed"}),
        (-np.ones((9, 9)), {"metric": "precomputed"}),
    ],
)
def test_bad_input_gets_the_error_of_lid(x, options):
    with pytest.raises(lidjax.InputError) as expected:
        lidjax.lid(x, **options)
    with pytest.raises(lidjax.InputError) as found:
        dimension(x, **options)
    assert str(found.value) == str(expected.value)


def test_too_few_rows_are_refused():
    with pytest.raises(lidjax.InputError, match="at least 6 rows, but there are 5"):
        dimension(TORUS, mask=np.arange(ROWS) < 5)
