import tracemalloc

import numpy as np
import pytest
import slow_references as reference

import lidjax


@pytest.mark.parametrize(("metric", "queried"), [("euclidean", False), ("cosine", True)])
def test_tiles_give_the_neighbours_of_the_whole(metric, queried):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(230, 6)).astype("f")
    x[200:] = x[:30]  # Copies in another tile.
    options = {"mask": rng.random(230) < 0.9, "metric": metric, "skip_copies": True}
    options["queries"] = x[::2] + 1 if queried else None
    found = lidjax.knn(x, 5, memory_gb=2e-5, **options)
    np.testing.assert_allclose(found.distances, reference.nearest(x, 5, **options), rtol=1e-4)
    missing = np.isinf(found.distances)
    assert (np.asarray(found.indices)[missing] == 230).all()
    if not queried:
        gaps = x[:, None] - x[np.minimum(found.indices, 229)]
        expected = np.where(missing, np.inf, np.linalg.norm(gaps, axis=2))
        np.testing.assert_allclose(found.distances, expected, rtol=1e-4)


def test_a_mapped_file_is_never_read_whole(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", 1e9 + rng.normal(size=(40_000, 64)))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    queries = x[:3] + 0.5
    lidjax.knn(x, 2, queries=queries, memory_gb=0.003)  # Compiles.
    tracemalloc.start()
    found = lidjax.knn(x, 2, queries=queries, memory_gb=0.003)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    np.testing.assert_allclose(found.distances, reference.nearest(x, 2, queries=queries), rtol=1e-4)
