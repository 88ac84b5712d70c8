"""Clouds that spoil a careless search, and the check of a search against float64."""

import numpy as np
import slow_references as slow

import lidjax

COLUMNS = 10


def manifold(rng, rows, dimension=2, columns=COLUMNS):
    weights = rng.normal(size=(dimension, columns)) * 2 / dimension**0.5
    return np.sin(rng.random((rows, dimension)) @ weights + rng.uniform(0, 7, columns))


def with_twins(x, rng):
    """A third of the rows repeat one of ten others, half of those only up to the last place."""
    x = x.astype(np.float32)
    x[::3] = x[rng.choice(30, len(x[::3])) // 3 * 3 + 1]
    x[::6] = np.nextafter(x[::6], np.where(rng.random(x[::6].shape) < 0.5, -9, 9).astype("f"))
    return x


SPOILERS = [
    lambda x, rng: x.astype("f"),
    lambda x, rng: x,
    with_twins,
    lambda x, rng: np.round(2 * x).astype(np.int64),
    lambda x, rng: x + 1e6 * rng.integers(5, size=(len(x), 1)),
    lambda x, rng: (x + 1e3 * rng.integers(2, size=(len(x), 1))).astype("f"),
    lambda x, rng: np.where(rng.random(x.shape) < np.r_[0.05, [0] * 9], -99999, x).astype("f"),
    lambda x, rng: (x * np.exp(3 * rng.normal(size=(len(x), 1)))).astype("f"),
    lambda x, rng: (x * np.r_[1e20, np.ones(len(x) - 1)][:, None]).astype("f"),
    lambda x, rng: (x * 1e-25).astype("f"),
    lambda x, rng: rng.normal(size=x.shape).astype("f"),
]


def random_options(rng, x):
    options = {"skip_copies": bool(rng.integers(2)), "mask": rng.random(len(x)) < 0.9}
    if rng.random() < 0.4:
        options["queries"] = np.vstack([x[5:20], x[rng.choice(len(x), 45)] * 3 // 2])
    return options


def assert_exact(x, k, layout=np.asarray, search=lidjax.knn, **options):
    """The distances are the true ones, and they are those of the rows that are named."""
    given = options | {"queries": layout(options["queries"])} if "queries" in options else options
    found = search(layout(x), k, **given)
    indices, distances = np.asarray(found.indices), np.asarray(found.distances)
    np.testing.assert_allclose(distances, slow.nearest(x, k, **options), rtol=1e-4, atol=1e-37)
    assert ((indices == len(x)) == np.isinf(distances)).all()
    for query, row in enumerate(indices):
        named = row[row < len(x)]
        assert len(set(named)) == len(named)
        assert "queries" in options or query not in named
        assert options["mask"][named].all()
    if "metric" not in options:
        asked = np.float64(options.get("queries", x))
        gaps = asked[:, None] - x[np.minimum(indices, len(x) - 1)]
        named_distances = np.where(indices < len(x), np.linalg.norm(gaps, axis=2), np.inf)
        np.testing.assert_allclose(distances, named_distances, rtol=1e-4, atol=1e-37)
