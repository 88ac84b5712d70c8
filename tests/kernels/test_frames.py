"""Data frames as rows and as queries."""

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import slow_references as slow

import lidjax

X, NEW = np.random.default_rng(0).normal(size=(2, 60, 4))
FRAME, NEW_FRAME = (pd.DataFrame(rows, columns=list("abcd")) for rows in (X, NEW))
TURNED = NEW_FRAME[list("bcda")]
MASK = np.arange(60) > 0

SEARCHES = {
    "knn": lambda x, q: lidjax.knn(x, 3, queries=q).distances,
    "index": lambda x, q: lidjax.knn(lidjax.index(x), 3, queries=q, mask=MASK).distances,
    "traced index": lambda x, q: jax.jit(lambda x: lidjax.knn(x, 3, queries=q).distances)(
        lidjax.index(x)
    ),
    "index of queries": lambda x, q: lidjax.knn(x, 3, queries=lidjax.index(q)).distances,
    "lid": lambda x, q: lidjax.lid(x, queries=q).per_node,
    "lid from coordinates": lambda x, q: lidjax.lid(x, 8, queries=q, estimator="tle").per_node,
    "outlier_scores": lambda x, q: lidjax.outlier_scores(x, queries=q, method="lof"),
}


@pytest.mark.parametrize("search", SEARCHES)
def test_columns_are_matched_by_name(search):
    np.testing.assert_allclose(SEARCHES[search](FRAME, TURNED), SEARCHES[search](X, NEW), 1e-5)


@pytest.mark.parametrize(
    ("rows", "queries"),
    [
        (FRAME, NEW),
        (X, NEW_FRAME),
        (FRAME, pd.DataFrame(NEW)),
        (pd.DataFrame(X), pd.DataFrame(NEW)[[1, 2, 3, 0]]),
        (pa.table(FRAME), TURNED),
    ],
    ids=["array of queries", "array of rows", "no names", "numbers as names", "arrow"],
)
def test_columns_go_by_position_only_where_one_side_has_no_names(rows, queries):
    found = lidjax.knn(rows, 3, queries=queries)
    np.testing.assert_allclose(found.distances, slow.nearest(X, 3, queries=NEW), rtol=1e-5)


@pytest.mark.parametrize(
    ("rows", "queries", "message"),
    [
        (FRAME, NEW_FRAME.rename(columns={"b": "e"}), "lacks 'b' and has 'e', which x lacks"),
        (FRAME, NEW_FRAME[list("abc")], "lacks 'd'"),
        (FRAME[list("aab")], NEW_FRAME[list("aba")], "repeats names"),
        (FRAME.assign(city="Oslo"), None, "Column 'city' of x holds"),
        (FRAME.assign(day=pd.Timestamp(0)), None, "Column 'day' of x holds datetime"),
        (FRAME.assign(e=pd.array([True, None] * 30)), None, "Row 1 of x holds a NaN"),
        (FRAME.astype(str).to_numpy(object), None, "real numbers"),
    ],
)
def test_bad_frames_are_explained(rows, queries, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.knn(rows, 3, queries=queries)


@pytest.mark.parametrize(
    "coded",
    [
        pd.get_dummies,
        lambda frame: pd.get_dummies(frame).to_numpy(),
        lambda frame: pd.get_dummies(frame, sparse=True),
        lambda frame: pd.get_dummies(frame).convert_dtypes(),
        lambda frame: pd.get_dummies(frame).convert_dtypes(dtype_backend="pyarrow"),
    ],
    ids=["bool", "objects", "sparse", "nullable", "arrow"],
)
def test_dummies_beside_floats_are_numbers(coded):
    rows = coded(FRAME.assign(colour=["red", "green", "blue"] * 20))
    expected = 1 / slow.mean_log_ratios(np.c_[X, np.tile(np.eye(3), (20, 1))], 4)
    np.testing.assert_allclose(lidjax.lid(rows).per_node, expected, rtol=1e-4)
    np.testing.assert_allclose(lidjax.by_layer(lidjax.lid, rows).per_node, expected, rtol=1e-4)
