"""SIGTERM saves a checkpoint, from which the same command goes on to the same results."""

import signal
from unittest import mock

import pytest

from lidjax.cli import main
from lidjax.runs.train import group

COMMAND = ["run", "--config=train", "--config.model.hidden=8", "--config.train.rlid_every=0"]
COMMAND += ["--config.train.epochs=40", "--config.train.patience=0", "--config.seeds=2"]

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def own_handler():
    """Keeps pytest alive if the command should set none."""
    handler = mock.Mock()
    former = signal.signal(signal.SIGTERM, handler)
    yield handler
    signal.signal(signal.SIGTERM, former)


def records(workdir):
    return {path.name: path.read_text() for path in workdir.glob("jobs/*.json")}


@pytest.mark.parametrize(("epoch", "seconds"), [(20, 3600), (20, 0), (40, 0)])
def test_the_same_command_resumes_after_sigterm(
    epoch, seconds, tmp_path, monkeypatch, capsys, own_handler
):
    assert main([*COMMAND, f"--workdir={tmp_path / 'whole'}"]) == 0
    stopped, advance, targets = tmp_path / "stopped", group._advance, []

    def advance_and_signal(*arguments):
        targets.append(arguments[-1])
        if arguments[-1] == epoch:
            signal.raise_signal(signal.SIGTERM)
        return advance(*arguments)

    monkeypatch.setattr(group, "_advance", mock.Mock(wraps=advance_and_signal, lower=advance.lower))
    command = [*COMMAND, f"--config.run.checkpoint_seconds={seconds}", f"--workdir={stopped}"]
    assert main(command) == 143
    assert "the same command resumes" in capsys.readouterr().err
    assert [int(path.name) for path in stopped.glob("checkpoints/*/*")] == [epoch]
    assert not records(stopped)
    assert signal.getsignal(signal.SIGTERM) is own_handler

    targets.clear()
    assert main(command) == 0
    assert set(targets) == set(range(epoch + 10, 41, 10))
    assert records(stopped) == records(tmp_path / "whole") != {}
