"""`lidjax run`, as a user types it."""

import csv
import dataclasses
import errno
import json
import shutil
import subprocess
import sys
import time
from unittest import mock

import filelock
import jax
import numpy as np
import pytest

from lidjax import InputError, training
from lidjax.cli import main, process
from lidjax.data.disk import atomic
from lidjax.runs.train import experiment as train
from lidjax.runs.train import group, recipe

SMALL = ["--config=train", "--config.model.hidden=8", "--config.train.rlid_every=0"]
SMALL += ["--config.train.epochs=20", "--config.seeds=2"]
SWEEP = "--config.grid.train.learning_rate=0.01,0.03"
IN_PAIRS = "--config.run.group_size=2"

pytestmark = pytest.mark.usefixtures("no_report")


def run(workdir, *flags):
    return main(["run", *SMALL, SWEEP, IN_PAIRS, *flags, "--workdir", str(workdir)])


def results(workdir):
    with (workdir / "results.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("original")
    assert run(workdir) == 0
    return workdir


@pytest.fixture
def workdir(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_the_work_folder_holds_a_row_for_each_run(original):
    rows = results(original)
    runs = [(row["train.learning_rate"], row["seed"], row["status"]) for row in rows]
    assert runs == [(rate, seed, "ok") for rate in ("0.01", "0.03") for seed in "01"]
    assert {"dataset", "model", "val_accuracy", "test_accuracy", "best_epoch", "rlid"} < set(
        rows[0]
    )
    assert len({row["rlid"] for row in rows}) == 4
    manifest = json.loads((original / "config.json").read_text())
    assert (manifest["format"], manifest["config"]["model.hidden"]) == (3, 8)
    assert {"jax", "lidjax", "device"} < set(manifest["environments"][0])
    assert "Validation" in (original / "report.html").read_text()


def test_trained_parameters_load_again(original):
    loaded = training.load_run(original, seed=1, where={"train.learning_rate": 0.03})
    correct = loaded.predict().logits.argmax(axis=1) == loaded.task.labels
    expected = float(results(original)[3]["test_accuracy"])
    assert np.asarray(correct)[loaded.split.test].mean() == pytest.approx(expected)
    with pytest.raises(InputError, match="2 trained runs"):
        training.load_run(original, seed=1)


def test_a_wider_grid_only_adds_jobs_and_compiles_nothing(original, workdir, monkeypatch):
    ran, real = [], train.run
    monkeypatch.setattr(train, "run", lambda c, jobs, x: ran.extend(jobs) or real(c, jobs, x))
    programs = group._advance._cache_size()
    assert run(workdir, f"{SWEEP},0.1") == 0
    assert [job.spec["train.learning_rate"] for job in ran] == [0.1, 0.1]
    assert results(workdir)[:4] == results(original)
    assert group._advance._cache_size() == programs


def test_a_seed_gives_the_same_result_in_another_group(original, tmp_path):
    assert run(tmp_path, "--config.first_seed=1", "--config.seeds=1") == 0
    for found, expected in zip(results(tmp_path), results(original)[1::2], strict=True):
        assert found["test_accuracy"] == expected["test_accuracy"]
        assert float(found["rlid"]) == pytest.approx(float(expected["rlid"]), 1e-3)


@pytest.mark.parametrize(
    ("flag", "difference"),
    [("model.dropout=0.1", "model.dropout: 0.2 there, 0.1 here"), ("seeds=1", "seeds: 2 there")],
)
def test_a_changed_config_is_refused(original, workdir, capsys, flag, difference):
    assert run(workdir, f"--config.{flag}") == 2
    assert difference in capsys.readouterr().err
    assert results(workdir) == results(original)


def test_data_that_changed_behind_the_same_name_is_refused(workdir, monkeypatch, capsys):
    def relabelled(data, load=recipe.load_dataset):
        dataset = load(data)
        return dataclasses.replace(dataset, labels=np.roll(dataset.labels, 1))

    monkeypatch.setattr(recipe, "load_dataset", relabelled)  # As when a folder's files change.
    assert run(workdir, "--config.seeds=4") == 2
    assert "data files have changed" in capsys.readouterr().err


def test_a_newer_format_is_refused(workdir, capsys):
    manifest = workdir / "config.json"
    manifest.write_text(manifest.read_text().replace('"format": 3', '"format": 99'))
    assert run(workdir) == 2
    assert "newer lidjax" in capsys.readouterr().err


def test_shards_add_up_to_the_whole(original, tmp_path):
    assert run(tmp_path, "--shard", "1/2") == 0
    assert results(tmp_path) == results(original)[2:]
    assert run(tmp_path, "--shard", "0/2") == 0
    assert results(tmp_path) == results(original)


def test_jobs_that_another_process_holds_are_left_to_it(original, tmp_path, capsys):
    held = min(path.name for path in (original / "parameters").iterdir())
    with filelock.FileLock(tmp_path / "locks" / held):
        assert run(tmp_path) == 0
    assert len(results(tmp_path)) == 2
    assert "2 jobs are left" in capsys.readouterr().err


def test_a_full_disk_loses_no_finished_result(original, workdir, monkeypatch, capsys):
    def fill_the_disk(*arguments, real=train.run):
        def no_space(_):
            raise OSError(errno.ENOSPC, "No space left on device")

        rows = real(*arguments)
        patch.setattr(atomic.os, "fsync", no_space)
        return rows

    with monkeypatch.context() as patch:
        patch.setattr(train, "run", fill_the_disk)
        assert run(workdir, f"{SWEEP},0.1") == 1
    assert "No space left" in capsys.readouterr().err
    assert results(workdir) == results(original)
    assert run(workdir, f"{SWEEP},0.1") == 0
    assert len(results(workdir)) == 6


def test_diverged_and_failed_runs_are_named_and_cost_no_others(workdir, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(train, "run", lambda *_: 1 / 0)
        assert run(workdir, f"{SWEEP},1e30") == 1
    assert results(workdir)[-1]["status"].startswith("failed: ZeroDivisionError")
    assert run(workdir, f"{SWEEP},1e30") == 0
    assert [row["status"] for row in results(workdir)] == ["ok"] * 4 + ["diverged"] * 2
    assert "2 runs diverged" in capsys.readouterr().err


def test_a_limit_on_file_size_gives_its_remedy_and_loses_nothing(original, workdir, capsys):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for max_bytes in (1000, 2500):  # The first stops the manifest, and the second the parameters.
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            status = run(workdir, f"{SWEEP},0.1")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert status == 1
        assert "ulimit -f" in capsys.readouterr().err
    assert run(workdir, f"{SWEEP},0.1") == 0
    assert results(workdir)[:4] == results(original)


def test_running_out_of_memory_gives_its_remedy(workdir, monkeypatch, capsys):
    monkeypatch.setattr(train, "run", lambda *_: np.zeros(2**58))
    assert run(workdir, f"{SWEEP},0.1") == 1
    assert "2 jobs ran out of memory. Lower run.group_size" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["results.csv", "report.html", "figures/a.pdf", "config.json"])
def test_a_folder_with_other_results_is_left_as_it_is(tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format": 1}')
    before = sorted(tmp_path.rglob("*"))
    assert run(tmp_path) == 2
    assert "another --workdir" in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / name).read_text() == '{"format": 1}'


def test_a_killed_process_resumes_to_the_same_results(tmp_path, monkeypatch):
    long = [*SMALL, "--config.train.epochs=300", "--config.train.patience=0"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    assert main(["run", *long, "--workdir", str(whole)]) == 0
    flags = ["run", *long, "--config.run.checkpoint_seconds=0", "--workdir", str(killed)]
    with subprocess.Popen([sys.executable, "-m", "lidjax", *flags]) as process:
        while process.poll() is None and not list(killed.glob("checkpoints/*/0*[2-9]0")):
            time.sleep(0.01)
        process.kill()
    assert not (killed / "results.csv").exists()

    advance = mock.Mock(wraps=group._advance)
    monkeypatch.setattr(group, "_advance", advance)
    assert main(["run", *long, "--workdir", str(killed)]) == 0
    assert advance.call_args_list[0].args[-1] > 20
    assert results(killed) == results(whole)
    for record in whole.glob("jobs/*.json"):
        assert (killed / "jobs" / record.name).read_text() == record.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config.train.epoch=3"], "Did you mean 'train.epochs'"),
        (["--config.train.epochs=0.5"], "whole number"),
        (["--config.model.residual=maybe"], "true or false"),
        (["--config.model.name=gat"], "train:gat"),
        (["--config.seeds=0"], "at least 1"),
        (["--config.seeds=1000000000000"], "the limit is"),
        (["--config.data.source=corra"], "cora"),
        (["--config.data.split=own"], "no splits of its own"),
        (["--config.grid.model.dropout=0.5,1.5"], "[0, 1)"),
        (["--config.grid.model.dropuot=0.5"], "model.dropout"),
        (["--config.random.train.weight_decay=0,1,log"], "LOW above 0"),
        (["--config=train:gatt"], "Did you mean 'gat'"),
        (["--config=nowhere.py"], "no config file"),
        (["--config.model.hidden=1000000", "--config.model.layers=3"], "GB of memory"),
        (["--config.first_seed=4294967296"], "at most"),
        (["--shard=2/2"], "from 0"),
        (["--seeds=3"], "--config.FIELD"),
    ],
)
def test_bad_input_is_explained_before_anything_is_written(tmp_path, capsys, flags, message):
    assert run(tmp_path / "new", *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_a_mistyped_field_in_a_config_file_is_refused(tmp_path, capsys):
    lines = ["from lidjax.configs import train", "def get_config():", " c = train.get_config()"]
    (tmp_path / "mine.py").write_text("\n".join([*lines, " c.train.epoch = 3", " return c"]))
    assert main(["run", "--config", str(tmp_path / "mine.py"), "--workdir", str(tmp_path)]) == 2
    assert "Did you mean 'train.epochs'" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on memory maps is Linux's")
@pytest.mark.parametrize(("most", "times"), [(10, 2), (10**6, 0)])
def test_a_long_run_sheds_its_programs_between_groups(original, tmp_path, monkeypatch, most, times):
    cleared = []
    monkeypatch.setattr(process, "_MAX_MEMORY_MAPS", most)
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    assert run(tmp_path) == 0
    assert len(cleared) == times
