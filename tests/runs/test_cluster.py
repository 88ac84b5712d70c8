"""Four virtual devices, and two processes over loopback, give the results of one device."""

import contextlib
import csv
import json
import os
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from lidjax.cli import main
from lidjax.cli.process import join_cluster

SCRIPT = str(Path(__file__).with_name("on_devices.py"))
SWEEP = ["run", "--config=train", "--config.model.hidden=8", "--config.train.rlid_every=0"]
SWEEP += ["--config.train.epochs=200", "--config.train.patience=0", "--config.seeds=3"]
SWEEP += ["--config.grid.train.learning_rate=0.01,0.03", "--config.run.checkpoint_seconds=0"]


@contextlib.contextmanager
def started(*commands, devices=1, own_variables=lambda index: {}):
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        processes = []
        for index, command in enumerate(commands):
            environment = variables | own_variables(index)
            process = subprocess.Popen([sys.executable, *command], env=environment, **pipes)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def output_of(process):
    printed, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return printed


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def sweeps_in_a_cluster(workdir):
    command = ["-m", "lidjax", *SWEEP, f"--workdir={workdir}", f"--coordinator={free_address()}"]
    return started(*([*command, f"--process={index}/2"] for index in range(2)))


def scores(workdir):
    columns = ("seed", "train.learning_rate", "best_epoch", "test_accuracy", "rlid")
    with (workdir / "results.csv").open(encoding="utf-8-sig") as file:
        return [[float(row[column]) for column in columns] for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def kernels_alone():
    return runpy.run_path(SCRIPT)["results"]()


@pytest.fixture(scope="module")
def sweep_alone(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    assert main([*SWEEP, "--config.run.checkpoint_seconds=60", f"--workdir={workdir}"]) == 0
    return scores(workdir)


@pytest.mark.parametrize(("count", "devices"), [(1, 4), (2, 1)], ids=["devices", "processes"])
def test_the_kernels(kernels_alone, count, devices):
    address = free_address()
    commands = [[SCRIPT, address, f"{i}/2"] for i in range(2)] if count == 2 else [[SCRIPT]]
    with started(*commands, devices=devices) as processes:
        for process in processes:
            found = json.loads(output_of(process).splitlines()[-1])
            assert found.pop("devices") == count * devices
            for name, expected in kernels_alone.items():
                np.testing.assert_allclose(found[name], expected, rtol=1e-5, err_msg=name)


def test_a_sweep_on_two_processes_has_one_writer(sweep_alone, tmp_path):
    with sweeps_in_a_cluster(tmp_path) as processes:
        assert ["Validation" in output_of(process) for process in processes] == [True, False]
    np.testing.assert_allclose(scores(tmp_path), sweep_alone, rtol=1e-4)


@pytest.mark.slow
def test_a_death_ends_the_cluster_and_four_devices_resume_the_sweep(sweep_alone, tmp_path):
    with sweeps_in_a_cluster(tmp_path) as (leader, follower):
        while leader.poll() is None and not list(tmp_path.glob("checkpoints/*/0*[2-9]0")):
            time.sleep(0.01)
        follower.kill()
        leader.communicate(timeout=240)
        assert leader.returncode != 0
    assert list(tmp_path.glob("checkpoints/*/0*0"))
    assert not (tmp_path / "results.csv").exists()

    resumed = ["-m", "lidjax", *SWEEP, "--config.run.checkpoint_seconds=60"]
    with started([*resumed, f"--workdir={tmp_path}"], devices=4) as [process]:
        output_of(process)
    np.testing.assert_allclose(scores(tmp_path), sweep_alone, rtol=1e-4)
    environments = json.loads((tmp_path / "config.json").read_text())["environments"]
    assert [environment["device"][0] for environment in environments] == ["2", "4"]


@pytest.mark.slow
def test_sigterm_to_one_process_stops_the_cluster_at_a_checkpoint(sweep_alone, tmp_path):
    with sweeps_in_a_cluster(tmp_path) as (leader, follower):
        while leader.poll() is None and not list(tmp_path.glob("checkpoints/*/0*[2-9]0")):
            time.sleep(0.01)
        follower.terminate()
        errors = [process.communicate(timeout=240)[1] for process in (leader, follower)]
        assert [leader.returncode, follower.returncode] == [143, 143], errors
    assert len(list(tmp_path.glob("checkpoints/*/*"))) == 1

    with sweeps_in_a_cluster(tmp_path) as processes:
        for process in processes:
            output_of(process)
    np.testing.assert_allclose(scores(tmp_path), sweep_alone, rtol=1e-4)


def test_the_tasks_of_an_srun_each_store_their_own_shard(sweep_alone, tmp_path):
    port = free_address().rpartition(":")[2]

    def slurm(index):
        counts = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "1"}
        ranks = {"SLURM_PROCID": str(index), "SLURM_LOCALID": str(index)}
        return counts | ranks | {"SLURM_STEP_NODELIST": "127.0.0.1", "JAX_COORDINATOR_PORT": port}

    command = ["-m", "lidjax", *SWEEP, "--config.run.checkpoint_seconds=60"]
    command += ["--config.run.group_size=3", f"--workdir={tmp_path}"]
    shards = [[*command, f"--shard={index}/2"] for index in range(2)]
    with started(*shards, own_variables=slurm) as processes:
        for process in processes:
            output_of(process)
    np.testing.assert_allclose(scores(tmp_path), sweep_alone, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--shard={}/2", "--config.first_seed={}"])
def test_a_cluster_whose_processes_have_different_jobs_is_refused(tmp_path, flag):
    command = ["-m", "lidjax", *SWEEP, "--config.run.group_size=3", f"--workdir={tmp_path}"]
    command.append(f"--coordinator={free_address()}")
    with started(*([*command, f"--process={i}/2", flag.format(i)] for i in range(2))) as processes:
        errors = [process.communicate(timeout=240)[1] for process in processes]
        assert all(process.returncode for process in processes)
    assert any("given different configs" in text for text in errors)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("variables", "joins"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4"}, True),
        ({"SLURM_NTASKS": "4"}, False),
        ({"TPU_ML_PLATFORM": "JAX", "TPU_WORKER_HOSTNAMES": "a,b"}, True),
    ],
)
def test_the_environment_decides_whether_to_join(monkeypatch, variables, joins):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    monkeypatch.setattr(os, "environ", variables)
    join_cluster(None, None)
    assert len(calls) == joins


@pytest.mark.parametrize("flags", [(None, None), ("127.0.0.1:1", "1/4")], ids=["srun", "flags"])
@pytest.mark.parametrize(
    ("tasks_by_node", "local_id", "visible", "more", "expected"),
    [
        ("4(x2)", 2, "0,1,2,3", {}, [2]),
        ("2(x2)", 1, "4,5,6,7", {}, [2, 3]),
        ("1(x2)", 0, "0,1,2,3", {}, [0, 1, 2, 3]),
        ("1(x2)", 0, "", {}, []),
        ("4", 3, "3", {"SLURM_GPUS_PER_TASK": "1"}, [0]),
        ("2", 1, "2,3", {"SLURM_GPUS_PER_TASK": "a100:2"}, [0, 1]),
        ("2", 1, "0,1", {"SLURM_TRES_PER_TASK": "cpu=8,gres/gpu:h100=2"}, [0, 1]),
        ("2", 1, "0,1", {"SLURM_TRES_PER_TASK": "cpu=8"}, [1]),
        ("4", 3, "GPU-5f0c", {}, [0]),  # --gpu-bind=single:1
        ("4", 3, "0,1,2,3", {"SLURM_GPUS_PER_TASK": "1"}, [3]),  # --gpu-bind=none
        ("4(x2),1", 0, "0,1", {"SLURM_NODEID": "2"}, [0, 1]),
        ("", 1, "0,1,2,3", {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "2"}, [2, 3]),
        ("4", 3, "", {}, None),
        ("4", 3, "0,1,2,3", {"JAX_LOCAL_DEVICE_IDS": "0"}, None),
    ],
)
def test_a_slurm_task_takes_the_gpus_that_it_was_given(
    monkeypatch, flags, tasks_by_node, local_id, visible, more, expected
):
    variables = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_TASKS_PER_NODE": tasks_by_node}
    variables |= {"SLURM_LOCALID": str(local_id), "CUDA_VISIBLE_DEVICES": visible}
    initialize = mock.Mock()
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(os, "environ", variables | more)
    join_cluster(*flags)
    assert initialize.call_args.kwargs["local_device_ids"] == expected


def test_half_of_the_flags_is_refused(capsys):
    assert main(["run", "--process=0/2"]) == 2
    assert "--coordinator HOST:PORT" in capsys.readouterr().err
