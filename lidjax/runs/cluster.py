"""Joins the other processes of a cluster, through `jax.distributed`."""

import math
import os
import re

import jax
import numpy as np

from lidjax.errors import InputError

_HEARTBEAT_SECONDS = 60  # A process that is silent for so long is dead, and the others end.


def join(coordinator: str | None, process: str | None, *, is_shard: bool = False) -> None:
    """Joins the cluster that the flags name, or else the one that Slurm or a Cloud TPU started.

    Args:
        coordinator: HOST:PORT of process 0, or None.
        process: I/N, or None.
        is_shard: Whether this process was given its own share of the jobs. The tasks of an `srun`
            then work independently, and form no cluster.
    """
    if coordinator is None and process is None:
        if _is_tpu_host() or (_is_one_of_several_slurm_tasks() and not is_shard):
            _initialize()
        return
    if not re.fullmatch(r".+:\d{1,5}", coordinator or "") or process is None:
        raise InputError(
            "To join a cluster, give every process the same --coordinator HOST:PORT, which is "
            "where process 0 runs, and its own --process I/N."
        )
    index, count = parse_share("--process", process)
    _initialize(coordinator, count, index)


def check_same_work(work_hash: str) -> None:
    """Refuses a cluster whose processes were given different work. All must call this.

    They compute each group together, and only the leader names the results. With different jobs,
    one process's result would be stored under another's seed.
    """
    if jax.process_count() == 1:
        return
    from jax.experimental import multihost_utils

    own_hash = np.frombuffer(work_hash.encode(), np.uint8)
    if (multihost_utils.process_allgather(own_hash) != own_hash).any():
        raise InputError(
            "The processes of this cluster were given different configs, data or values of "
            "--shard, but a cluster computes every run together. Give them all the same. To let "
            "each work alone, give it --shard I/N, and neither --coordinator nor --process."
        )


def in_any_process(flag: bool) -> bool:
    """Whether any process of the cluster has the flag set. All must call this."""
    if jax.process_count() == 1:
        return flag
    from jax.experimental import multihost_utils

    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def parse_share(flag: str, text: str) -> tuple[int, int]:
    """Reads "I/N" as an index and a count."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"{flag} takes I/N, with I from 0 to N - 1, not {text}.")
    return int(match[1]), int(match[2])


def _initialize(
    coordinator: str | None = None, count: int | None = None, index: int | None = None
) -> None:
    jax.distributed.initialize(
        coordinator_address=coordinator,
        num_processes=count,
        process_id=index,
        local_device_ids=_gpus_of_slurm_task(),
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def _gpus_of_slurm_task() -> list[int] | None:
    """This task's places among the GPUs that it sees. None leaves it to JAX, and [] takes all.

    JAX would take the one numbered SLURM_LOCALID. That idles the others of a task that has several,
    and does not exist if each task sees only its own.
    """
    if "SLURM_LOCALID" not in os.environ or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    num_tasks = _count_slurm_tasks_on_node()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    if not listed:
        return [] if num_tasks == 1 else None
    visible = np.arange(len(listed.split(",")))
    sees_only_its_own = len(visible) < num_tasks or len(visible) <= _count_gpus_per_slurm_task()
    if sees_only_its_own:
        return visible.tolist()
    return np.array_split(visible, num_tasks)[int(os.environ["SLURM_LOCALID"])].tolist()


def _count_slurm_tasks_on_node() -> int:
    """Slurm writes "4(x2),3" for four tasks on each of two nodes, and three on a third."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    if by_node:
        return by_node[int(os.environ.get("SLURM_NODEID", "0"))]
    num_nodes = int(os.environ.get("SLURM_STEP_NUM_NODES", "1"))
    return math.ceil(int(os.environ.get("SLURM_NTASKS", "1")) / num_nodes)


def _count_gpus_per_slurm_task() -> int:
    """What --gpus-per-task ("2" or "a100:2") or --tres-per-task ("gres/gpu=2") asked for, or 0."""
    count = re.search(r"(\d+)$", os.environ.get("SLURM_GPUS_PER_TASK", ""))
    count = count or re.search(r"gpu[^,]*[:=](\d+)(,|$)", os.environ.get("SLURM_TRES_PER_TASK", ""))
    return int(count[1]) if count else 0


def _is_one_of_several_slurm_tasks() -> bool:
    # Only a step of srun has this count. A batch script's own shell is a single process.
    return os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"


def _is_tpu_host() -> bool:
    # JAX sets TPU_ML_PLATFORM on any TPU, but only one in Google's cloud can look up its peers.
    has_peers = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    can_look_up_peers = "TPU_SKIP_MDS_QUERY" not in os.environ
    return "TPU_ML_PLATFORM" in os.environ and (has_peers or can_look_up_peers)
