"""Predictions keep the digits of their targets, and their ids."""

import jax
import numpy as np
import pandas as pd
import pytest

from lidjax import models, training
from lidjax.cli import main

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3))
TARGETS = np.round(X @ [30, 10, 0] + RNG.normal(size=100))


@pytest.mark.parametrize("offset", [1.7e9, np.int64(10**12)])
def test_an_offset_of_the_targets_changes_no_error(offset):
    model, split = models.LogisticRegression(num_classes=1), training.random_split([0] * 100, 0)
    errors = []
    for targets in (TARGETS, TARGETS.astype(type(offset)) + offset):
        task = training.make_task(None, X, targets, kind="regression")
        result = training.fit(model, task, split, jax.random.key(0))
        predicted = training.predict(model, result.variables, task, split).logits[:, 0]
        errors += [result.test["mae"], abs(predicted - targets)[split.test].mean()]
    assert errors[0] < 2
    np.testing.assert_allclose(errors, errors[0], rtol=1e-2)


def test_the_reported_error_is_that_of_the_written_predictions(project):
    ids = ["007", "7", "-a", "=1+1", *(f"n{node}" for node in range(96))]
    project.write(
        "features.csv", ["id", "a", "b", "c"], [(i, *x) for i, x in zip(ids, X, strict=True)]
    )
    times = pd.Series(TARGETS + 1.7e9, ids)
    project.write("labels.csv", ["id", "time"], times.items())
    flags = ["--config=train:logistic", "--config.data.source=", "--config.data.task=regression"]
    assert project.run(*flags, "--config.train.epochs=150") == 0
    for name in ("out.parquet", "out.csv"):
        assert main(["predict", "runs/a", "--out", name, "--embeddings", f"h-{name}"]) == 0

    written = pd.read_parquet("out.parquet").set_index("id")["prediction"]
    assert sorted(written.index) == sorted(pd.read_parquet("h-out.parquet")["id"]) == sorted(ids)
    [row], run = project.read("runs/a/results.csv"), training.load_run("runs/a")
    error = abs(written - times)[run.dataset.node_ids[run.split.test].tolist()].mean()
    assert error == pytest.approx(float(row["test_mae"]), rel=1e-4)
    assert error < 2

    in_csv = project.read("out.csv")
    assert [float(row["prediction"]) for row in in_csv] == written.tolist()
    assert {"'-a", "'=1+1"} < {row["id"] for row in in_csv}
