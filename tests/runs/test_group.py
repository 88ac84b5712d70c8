import dataclasses

import jax
import numpy as np
import pytest

from lidjax import models, training
from lidjax.data.synthetic import manifold_graph
from lidjax.kernels import backend
from lidjax.runs.train import group

DATA = manifold_graph(200)
TASK = training.make_task(DATA.graph, DATA.features, DATA.labels)
SETTINGS = training.Settings(epochs=30, patience=4, stop_on="score")
PROGRAM = group.Program(models.GCN(num_classes=4, hidden=8), SETTINGS)
SPLITS = jax.tree.map(lambda mask: np.stack([mask] * 4), training.random_split(DATA.labels, 0))
RUNS = group.Runs(np.stack([jax.random.PRNGKey(seed) for seed in range(4)]), SPLITS, {}, {})


@pytest.mark.slow
def test_an_accelerator_holds_as_many_runs_as_fit_and_gets_the_same(monkeypatch, tmp_path):
    def fit(memory_gb):
        options = {"checkpoint_seconds": 1e9, "on_progress": lambda _: None, "final_rlid": False}
        return group.fit_group(PROGRAM, TASK, RUNS, folder=tmp_path, memory_gb=memory_gb, **options)

    in_turn = fit(1)
    needed = group.bytes_per_run(PROGRAM, TASK, RUNS)
    hidden_layer = 200 * 8 * 4
    assert hidden_layer < needed < 100 * hidden_layer

    accelerator = dataclasses.replace(backend.blocks(), side_by_side=True)
    monkeypatch.setattr(group, "blocks", lambda: accelerator)
    widths, start = [], group._start
    monkeypatch.setattr(
        group, "_start", lambda p, *a: widths.append(p.side_by_side) or start(p, *a)
    )
    side_by_side = fit(2.5e-9 * needed)
    assert widths[-1] == 2
    assert len(set(side_by_side.epochs)) > 1
    for name, curves in in_turn.curves.items():
        np.testing.assert_allclose(side_by_side.curves[name], curves, rtol=1e-3)


@pytest.mark.slow
def test_compiling_quickly_changes_only_the_rounding(tmp_path):
    def fit(program):
        options = {"memory_gb": 1, "checkpoint_seconds": 1e9, "on_progress": lambda _: None}
        return group.fit_group(program, TASK, RUNS, folder=tmp_path, **options)

    optimised, quick = fit(PROGRAM), fit(dataclasses.replace(PROGRAM, quick_compile=True))
    np.testing.assert_allclose(quick.rlid, optimised.rlid, rtol=1e-3)
    for name, curves in optimised.curves.items():
        np.testing.assert_allclose(quick.curves[name], curves, rtol=1e-3)
