"""A work folder of each released format must open, whole, and resume in every later release.

`stored/format-N` holds a logistic regression on the built-in graph. `stored/own-files` is a user's
project in format 1: CSV files, a CS-GNN in its default work folder, a GCN that was stopped at epoch
10 of 20, and a run whose table of labels is ambiguous. The results beside them are those that the
same release gave. `stored/regression` is a regression in format 2, with its predictions.
"""

import csv
import dataclasses
import json
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from lidjax import InputError, training
from lidjax.cli import main
from lidjax.report.document import Page
from lidjax.runs.store import checkpoints, workfolder
from lidjax.runs.train import experiment, group, preparation, recipe
from lidjax.trainer import settings

STORED = Path(__file__).with_name("stored")
LOGISTIC = "run --config train:logistic --config.seeds=1 --config.train.epochs=5"
LOGISTIC += " --config.train.rlid_every=0"
OWN_FILES = "run --config.data.source=edges.csv --config.data.features=features.csv"
OWN_FILES += " --config.data.labels=labels.csv --config.data.scaling=standard --config.seeds=2"
OWN_FILES += " --config.model.hidden=4 --config.train.rlid_every=0 --config.train.epochs=20"
CSGNN_FOLDER = "runs/train-a2f950df"

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def old_project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "own-files", tmp_path / "project"))
    return Path.cwd()


def table(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("version", range(1, workfolder.FORMAT + 1))
def test_a_stored_folder_resumes_without_training_and_predicts(version, tmp_path, monkeypatch):
    workdir = shutil.copytree(STORED / f"format-{version}", tmp_path / "run")
    record = json.loads(next(workdir.glob("jobs/*.json")).read_text())
    [row] = record["rows"]
    assert record["format"] == version
    monkeypatch.delattr(experiment, "run")
    assert main([*LOGISTIC.split(), "--workdir", str(workdir)]) == 0
    assert str(row["rlid"]) in (workdir / "results.csv").read_text()

    run = training.load_run(workdir)
    correct = np.asarray(run.predict().logits.argmax(axis=1) == run.task.labels)
    assert correct[run.split.test].mean() == pytest.approx(row["test_accuracy"])


def test_an_old_default_folder_is_found_and_predicts_from_any_directory(old_project, monkeypatch):
    monkeypatch.delattr(experiment, "run")
    monkeypatch.chdir(old_project.parent)
    run = training.load_run(old_project / CSGNN_FOLDER, seed=1)
    expected = np.loadtxt(old_project / "csgnn-logits.txt")
    np.testing.assert_allclose(run.predict(run.dataset).logits, expected, atol=2e-3)
    assert not run.notes

    monkeypatch.chdir(old_project)
    assert main([*OWN_FILES.split(), "--config=train:csgnn"]) == 0
    assert len(table(f"{CSGNN_FOLDER}/results.csv")) == 2


def test_an_old_run_whose_files_changed_is_refused_since_its_split_is_lost(old_project):
    labels = old_project / "labels.csv"
    labels.write_text(labels.read_text().replace("n0,ant", "n0,"))
    with pytest.raises(InputError, match="files have changed"):
        training.load_run(CSGNN_FOLDER)


def test_an_old_run_says_if_its_files_are_now_read_differently(old_project, monkeypatch):
    def with_other_classes(data, load=recipe.load_dataset, **options):
        dataset = load(data, **options)
        return dataclasses.replace(dataset, labels=(dataset.labels + 1) % 3)

    monkeypatch.setattr(recipe, "load_dataset", with_other_classes)
    with pytest.warns(UserWarning, match="no longer gives the validation accuracy"):
        training.load_run(CSGNN_FOLDER, seed=1)


def test_an_old_run_whose_labels_are_now_ambiguous_opens_once_their_column_is_named(
    old_project, monkeypatch, capsys
):
    """Format 1 took the column after the id, which in `id,year,topic` is the year."""
    monkeypatch.delattr(experiment, "run")
    command = [*LOGISTIC.split(), "--config.train.epochs=20", "--workdir=runs/year"]
    command += ["--config.data.source=edges.csv", "--config.data.features=features.csv"]
    command += ["--config.data.labels=year.csv"]
    with pytest.raises(InputError, match=r"earlier lidjax.*--config\.data\.label_column"):
        training.load_run("runs/year")
    assert main([*command, "--config.data.label_column=topic"]) == 2
    assert "another --workdir" in capsys.readouterr().err

    assert main([*command, "--config.data.label_column=2"]) == 0
    run = training.load_run("runs/year")
    assert run.dataset.class_names == ("2000", "2001", "2002")
    correct = np.asarray(run.predict().logits.argmax(axis=1) == run.task.labels)
    [stored] = table("runs/year/results.csv")
    assert correct[run.split.test].mean() == pytest.approx(float(stored["test_accuracy"]))
    assert not run.notes


@pytest.mark.optimised
def test_an_old_checkpoint_resumes_to_the_old_results(old_project, monkeypatch):
    advance = mock.Mock(wraps=group._advance)
    monkeypatch.setattr(group, "_advance", advance)
    assert main([*OWN_FILES.split(), "--config=train", "--workdir=runs/stopped"]) == 0
    assert {call.args[-1] for call in advance.call_args_list} == {20}
    resumed, whole = table("runs/stopped/results.csv"), table("stopped-results.csv")
    for found, expected in zip(resumed, whole, strict=True):
        for column in ("best_epoch", "test_accuracy", "val_roc_auc", "rlid"):
            assert float(found[column]) == pytest.approx(float(expected[column]), rel=1e-3)


def test_an_old_regression_predicts_what_it_did(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "regression", tmp_path / "project"))
    assert main(["predict", "run", "--out=again.csv"]) == 0
    found, expected = (
        [float(row["prediction"]) for row in table(name)]
        for name in ("again.csv", "predictions.csv")
    )
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("workdir", [[], ["--workdir=mine"]])
def test_a_folder_resumes_with_its_own_defaults_after_any_has_changed(
    workdir, tmp_path, monkeypatch, capsys
):
    trained = []

    def run(config, jobs, context):
        trained.extend((job.spec["seed"], job.spec["train.learning_rate"]) for job in jobs)
        return [[{"status": "ok"}]] * len(jobs)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(experiment, "run", run)
    monkeypatch.setattr(experiment, "report", lambda config, rows: Page("", []))
    assert main([*LOGISTIC.split(), *workdir]) == 0
    [record] = Path().glob("**/jobs/*.json")
    record.unlink()

    monkeypatch.setattr(settings, "Settings", partial(settings.Settings, learning_rate=0.5))
    assert main([*LOGISTIC.split(), *workdir]) == 0
    assert "keeps its stored train.learning_rate=0.01" in capsys.readouterr().err
    assert main([*LOGISTIC.split(), "--workdir=new"]) == 0
    assert trained == [(0, 0.01), (0, 0.01), (0, 0.5)]


def test_a_command_never_takes_the_default_folder_of_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(experiment, "run", lambda config, jobs, context: [[{"status": "ok"}]])
    monkeypatch.setattr(experiment, "report", lambda config, rows: Page("", []))
    assert main([*LOGISTIC.split(), "--config.train.learning_rate=0.3"]) == 0
    assert main(LOGISTIC.split()) == 0
    assert len(list(Path("runs").iterdir())) == 2


def test_a_flipped_bit_never_changes_what_is_restored(tmp_path):
    tree = {"kernel": np.random.default_rng(0).normal(size=(64, 64)).astype("f")}
    checkpoints.save(tmp_path / "saved", tree)
    largest = max((tmp_path / "saved").rglob("*"), key=lambda path: path.stat().st_size)
    content = largest.read_bytes()
    for place in np.linspace(0.1, 0.9, 6) * len(content):
        damaged = bytearray(content)
        damaged[int(place)] ^= 4
        largest.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            checkpoints.restore(tmp_path / "saved", tree)
    largest.write_bytes(content)
    jax.tree.map(np.testing.assert_array_equal, checkpoints.restore(tmp_path / "saved", tree), tree)


def test_a_changed_digit_in_a_result_is_noticed(tmp_path, capsys):
    workdir = shutil.copytree(STORED / "format-2", tmp_path / "run")
    [record] = workdir.glob("jobs/*.json")
    record.write_text(record.read_text().replace('"test_accuracy": 0.', '"test_accuracy": 1.'))
    assert main([*LOGISTIC.split(), "--workdir", str(workdir)]) == 2
    assert f"{record} is damaged" in capsys.readouterr().err


@pytest.mark.slow
def test_damaged_inputs_are_noticed_and_the_remedy_works(tmp_path):
    workdir = shutil.copytree(STORED / "format-2", tmp_path / "run")
    for path in workdir.glob("inputs/*"):
        path.write_bytes(path.read_bytes()[:-1])
    [record] = workdir.glob("jobs/*.json")
    with pytest.raises(InputError, match=f"damaged.*remove .*{record.name}"):
        training.load_run(workdir)
    record.unlink()
    assert main([*LOGISTIC.split(), "--workdir", str(workdir)]) == 0
    assert training.load_run(workdir).split.train.sum() == 600


def test_a_constant_column_keeps_its_old_value_and_does_not_blow_up_new_ones():
    x = np.full((1000, 1), 0.1, np.float32)
    assert x.std(axis=0) > 0  # By rounding alone.
    shift, spread = preparation._column_scale(x)
    np.testing.assert_allclose((x - shift) / spread, (x - x.mean(0)) / x.std(0), rtol=1e-5)
    assert abs((0.2 - shift) / spread) < 2


def test_a_column_that_differs_only_by_rounding_is_constant():
    _, spread = preparation._column_scale(np.array([[0.3, 1.7e9], [0.1 + 0.2, 1.7e9 + 1]]))
    assert spread.tolist() == [1, 0.5]
