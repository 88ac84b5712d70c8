import os
import subprocess
import sys

import jax
import pytest

from lidjax import InputError
from lidjax.cli import main, process
from lidjax.runs import runner


@pytest.mark.parametrize("flag", ["--deterministic", "--config.run.deterministic=true"])
def test_the_flag_and_the_field_reach_xla_and_keep_its_other_flags(flag, tmp_path, monkeypatch):
    jax.devices()  # So that the flags below do not reach the other tests.
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=somewhere")
    seen = []

    def record(experiment, config, *_, **__):
        seen.append((config["run.deterministic"], os.environ["XLA_FLAGS"]))
        return runner.Outcome([], [], 0)

    monkeypatch.setattr(runner, "run_experiment", record)
    for flags in ([], [flag], [flag]):
        assert main(["run", "--config", "train", "--workdir", str(tmp_path), *flags]) == 0
    both = f"--xla_dump_to=somewhere {process.DETERMINISTIC_FLAG}"
    assert seen == [(False, "--xla_dump_to=somewhere"), (True, both), (True, both)]


def test_a_gpu_that_started_without_the_flag_is_refused_every_time(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.devices()
    for _ in range(2):
        with pytest.raises(InputError, match="Set XLA_FLAGS=--xla_gpu_deterministic_ops=true"):
            process.require_deterministic_gpu()


def test_no_shipped_config_starts_jax_before_the_flag_is_set():
    script = """
import jax
from lidjax.cli import process
from lidjax.runs.config import configuration

for name in configuration.shipped_configs():
    configuration.load_config(name)
assert not process._jax_has_started()
assert jax.device_count("cpu") == 1 and process._jax_has_started()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
