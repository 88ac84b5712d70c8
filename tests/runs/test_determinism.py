import os
import subprocess
import sys

import jax
import pytest

from lidjax import InputError
from lidjax.cli import main
from lidjax.runs import determinism, runner


@pytest.mark.parametrize("flag", ["--deterministic", "--config.run.deterministic=true"])
def test_the_flag_and_the_field_reach_xla_and_keep_its_other_flags(flag, tmp_path, monkeypatch):
    jax.devices()  # So that the flags below do not reach the other tests.
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=somewhere")
    seen = []

    def record(config, *_, **__):
        seen.append((config["run.deterministic"], os.environ["XLA_FLAGS"]))
        return runner.Outcome([], [], 0)

    monkeypatch.setattr(runner, "run_experiment", record)
    for flags in ([], [flag], [flag]):
        assert main(["run", "--config", "train", "--workdir", str(tmp_path), *flags]) == 0
    both = f"--xla_dump_to=somewhere {determinism.FLAG}"
    assert seen == [(False, "--xla_dump_to=somewhere"), (True, both), (True, both)]


def test_a_gpu_that_started_without_the_flag_is_refused_every_time(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(determinism, "_compiled_segment_sum", lambda: "f32[8] scatter(%a, %b, %c)")
    for _ in range(2):
        with pytest.raises(InputError, match="Set XLA_FLAGS=--xla_gpu_deterministic_ops=true"):
            determinism.require_deterministic_gpu()


@pytest.mark.slow
def test_no_shipped_config_starts_jax_before_the_flag_is_set():
    script = """
import jax
import lidjax.cli
from lidjax.runs import cluster
from lidjax.runs.config import configuration
from lidjax.runs import determinism
from lidjax.runs.store import manifest
from lidjax.runs import runner

for name in configuration.shipped_configs():
    configuration.load_config(name)
jax.config.update("jax_num_cpu_devices", 3)  # JAX refuses this once it has started.
"""
    subprocess.run([sys.executable, "-c", script], check=True)
