"""Results that the first release stored for its studies are still found."""

import csv
import hashlib
import importlib
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lidjax.cli import main
from lidjax.experiments import papers
from lidjax.experiments.studies import registry
from lidjax.experiments.studies.lab import Lab, Runs, Values
from lidjax.runs.config.configuration import flatten, load_config
from lidjax.runs.store.resuming import config_and_workdir

STORED = Path(__file__).parent / "stored"
# Written by the first release: each study's measurements, and a digest of its training runs.
RELEASED_IDS = json.loads((STORED / "job-ids.json").read_text("utf-8"))


@pytest.mark.parametrize("config_name", RELEASED_IDS)
def test_every_released_job_keeps_its_id(config_name):
    config = flatten(load_config(config_name))
    experiment = importlib.import_module(f"lidjax.experiments.{config['experiment']}")
    for study, released in RELEASED_IDS[config_name].items():
        of_study = config | {"studies": [study]}
        jobs = list(itertools.chain(*experiment.groups(of_study)))
        if study == "lid.dropedge":  # It has gained seeds, which only adds jobs.
            all_ids = {job.id for job in jobs}
            jobs = list(itertools.chain(*experiment.groups(of_study | {"budget.close_seeds": 1})))
            assert {job.id for job in jobs} <= all_ids
        measurements = {job.id for job in jobs if "function" in job.spec}
        assert set(released["measurements"].split()) <= measurements, study

        training_runs = sorted(job.id for job in jobs if "function" not in job.spec)
        digest = hashlib.sha256(" ".join(training_runs).encode()).hexdigest()[:20]
        assert len(training_runs) == released["training_runs"], study
        assert digest == released["training_digest"], study


def test_a_released_folder_opens_whole_and_reruns_nothing(tmp_path, monkeypatch):
    workdir = shutil.copytree(STORED / "format-1", tmp_path / "study")
    rerun = []
    monkeypatch.setattr(papers, "run", lambda config, jobs, context: rerun.extend(jobs))

    studies = "--config.studies=lid.powers,smoothness.ablation"
    assert main(["run", "--config=papers:smoke", studies, f"--workdir={workdir}"]) == 0

    assert not rerun
    with (workdir / "results.csv").open(encoding="utf-8-sig") as file:
        rows = {row["job"]: row for row in csv.DictReader(file)}
    records = list((STORED / "format-1" / "jobs").iterdir())
    assert len(rows) == len(records) == 16
    for record in records:
        assert (workdir / "jobs" / record.name).read_bytes() == record.read_bytes()
        [stored] = json.loads(record.read_bytes())["rows"]
        assert rows[record.stem]["status"] == "ok"
        if "test" in stored:
            assert float(rows[record.stem]["test"]) == stored["test"]
    assert "not judged" not in (workdir / "report.html").read_text("utf-8")


def test_a_released_default_folder_is_found_although_the_budget_has_grown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released = shutil.copytree(STORED / "format-1", Path("runs") / "papers-0123abcd")
    config = flatten(load_config("papers:smoke"))
    config["studies"] = ["lid.powers", "smoothness.ablation"]
    assert config_and_workdir(config, (), None, print)[1] == released


def test_a_job_keeps_its_id_when_its_function_is_moved_and_renamed(monkeypatch):
    monkeypatch.setattr(registry, "_FUNCTIONS", {})

    @registry.job("lid.graphs:structure")
    def under_another_name(dataset):
        return {}

    lab = Lab({"tiny": False}, {})
    lab.measure(under_another_name, "cora")
    [job_id] = lab.jobs
    assert job_id in RELEASED_IDS["papers:cpu"]["lid.powers"]["measurements"]
    assert registry.function_named(lab.jobs[job_id].spec["function"]) is under_another_name


def test_a_function_without_a_job_name_is_refused():
    with pytest.raises(TypeError, match="Decorate it"):
        Lab({"tiny": False}, {}).measure(len, "cora")


def test_two_functions_cannot_share_a_job_name():
    with pytest.raises(ValueError, match="Two functions"):
        registry.job("lid.graphs:structure")(lambda dataset: {})


@pytest.mark.parametrize("status", ["ok", "diverged"])
def test_a_mistyped_key_of_a_result_raises(status):
    row = {"rlid": 3.0, "status": status}
    with pytest.raises(KeyError, match=r"no 'rild'\. Did you mean 'rlid'"):
        Values(row).get("rild")
    with pytest.raises(KeyError, match="no 'rild'"):
        Runs([{}, row]).get("rild")


@pytest.mark.parametrize("row", [{}, {"status": "failed: no room"}, {"rlid": None, "status": "ok"}])
def test_a_missing_or_undefined_result_reads_as_nan(row):
    np.testing.assert_array_equal(Values(row).get("rlid", 2), [np.nan, np.nan])
