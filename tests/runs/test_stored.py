"""A work folder of each released format must open, whole, in every later release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lidjax import training
from lidjax.cli import main
from lidjax.experiments import train

FOLDERS = sorted(Path(__file__).with_name("stored").iterdir())
COMMAND = "run --config train:logistic --config.seeds=1 --config.train.epochs=5"


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda path: path.name)
def test_a_stored_folder_resumes_without_training_and_predicts(stored, tmp_path, monkeypatch):
    workdir = shutil.copytree(stored, tmp_path / "run")
    [row] = json.loads(next(stored.glob("jobs/*.json")).read_text())["rows"]
    monkeypatch.delattr(train, "run")
    assert main([*COMMAND.split(), "--config.train.rlid_every=0", "--workdir", str(workdir)]) == 0
    assert str(row["rlid"]) in (workdir / "results.csv").read_text()

    run = training.load_run(workdir)
    correct = np.asarray(run.predict().logits.argmax(axis=1) == run.task.labels)
    assert correct[run.split.test].mean() == pytest.approx(row["test_accuracy"])
