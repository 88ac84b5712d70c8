"""Reads where this process stands: from the command line, Slurm or a Cloud TPU."""

import math
import os
import re

import numpy as np

from lidjax.errors import InputError


def parse_share(flag: str, text: str) -> tuple[int, int]:
    """Reads "I/N" as an index and a count."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"{flag} takes I/N, with I from 0 to N - 1, not {text}.")
    return int(match[1]), int(match[2])


def gpus_of_slurm_task() -> list[int] | None:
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


def is_one_of_several_slurm_tasks() -> bool:
    # Only a step of srun has this count. A batch script's own shell is a single process.
    return os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"


def is_tpu_host() -> bool:
    # JAX sets TPU_ML_PLATFORM on any TPU, but only one in Google's cloud can look up its peers.
    has_peers = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    can_look_up_peers = "TPU_SKIP_MDS_QUERY" not in os.environ
    return "TPU_ML_PLATFORM" in os.environ and (has_peers or can_look_up_peers)
