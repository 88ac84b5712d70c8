"""The quick start has the relative penalty, and the first release's folders keep the absolute one.

`stored/quickstart` holds the records that the first release wrote for `COMMAND`.
"""

import json
import shutil
from pathlib import Path

import pytest

from lidjax.cli import main
from lidjax.experiments import quickstart
from lidjax.report.document import Page
from lidjax.runs import runner

RELEASED = Path(__file__).parent / "stored" / "quickstart"
FOLDER = Path("runs/quickstart-ef8c1ae7")
PENALIZED_JOB = "jobs/95d3a29cf301d5c6ce25.json"
COMMAND = ["run", "--config.seeds=1", "--config.train.epochs=4", "--config.train.rlid_every=0"]
COMMAND += ["--config.model.hidden=4"]


@pytest.fixture
def old_project(tmp_path, monkeypatch):
    """The released folder, as if it had been stopped before its run with the penalty."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED, FOLDER)
    (FOLDER / PENALIZED_JOB).unlink()
    monkeypatch.setattr(quickstart, "report", lambda config, rows: Page("", []))
    monkeypatch.setattr(runner, "write_page", lambda page, folder: None)


@pytest.mark.parametrize(
    ("flags", "penalties"),
    [
        ([], [(False, 0.01)]),
        ([f"--workdir={FOLDER}"], [(False, 0.01)]),
        (
            [f"--workdir={FOLDER}", "--config.grid.train.rlid_weight=0,0.01,0.1"],
            [(False, 0.01), (False, 0.1)],
        ),
        (["--workdir=new"], [(True, 0), (True, 0.5)]),
        (["--config.train.rlid_relative=true"], [(True, 0), (True, 0.5)]),
    ],
)
def test_only_a_released_folder_gets_the_absolute_penalty(
    flags, penalties, old_project, monkeypatch, capsys
):
    trained = []

    def run(config, jobs, context):
        trained.extend((j.spec["train.rlid_relative"], j.spec["train.rlid_weight"]) for j in jobs)
        return [[{"status": "ok"}]] * len(jobs)

    monkeypatch.setattr(quickstart, "run", run)
    assert main([*COMMAND, *flags]) == 0
    assert trained == penalties
    is_relative = penalties[0][0]
    assert ("keeps its stored" in capsys.readouterr().err) != is_relative


def test_the_relative_penalty_is_never_mixed_into_a_released_folder(old_project, capsys):
    assert main([*COMMAND, f"--workdir={FOLDER}", "--config.train.rlid_relative=true"]) == 2
    assert "train.rlid_relative: False there, True here" in capsys.readouterr().err


@pytest.mark.slow
def test_a_released_folder_resumes_to_the_result_that_its_release_gave(old_project):
    assert main(COMMAND) == 0
    [found], [released] = (
        json.loads((folder / PENALIZED_JOB).read_bytes())["rows"] for folder in (FOLDER, RELEASED)
    )
    assert found["curves"]["loss"] == pytest.approx(released["curves"]["loss"], rel=1e-3)
