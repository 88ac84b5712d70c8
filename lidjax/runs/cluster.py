"""Joins the other processes of a cluster, through `jax.distributed`."""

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
            jax.distributed.initialize(heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
        return
    if not re.fullmatch(r".+:\d{1,5}", coordinator or "") or process is None:
        raise InputError(
            "To join a cluster, give every process the same --coordinator HOST:PORT, which is "
            "where process 0 runs, and its own --process I/N."
        )
    index, count = parse_share("--process", process)
    jax.distributed.initialize(
        coordinator, count, index, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS
    )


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


def parse_share(flag: str, text: str) -> tuple[int, int]:
    """Reads "I/N" as an index and a count."""
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"{flag} takes I/N, with I from 0 to N - 1, not {text}.")
    return int(match[1]), int(match[2])


def _is_one_of_several_slurm_tasks() -> bool:
    # Only a step of srun has this count. A batch script's own shell is a single process.
    return os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"


def _is_tpu_host() -> bool:
    # JAX sets TPU_ML_PLATFORM on any TPU, but only one in Google's cloud can look up its peers.
    has_peers = "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    can_look_up_peers = "TPU_SKIP_MDS_QUERY" not in os.environ
    return "TPU_ML_PLATFORM" in os.environ and (has_peers or can_look_up_peers)
