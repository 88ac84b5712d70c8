"""Joins the other processes of a cluster, through `jax.distributed`."""

import os
import re

import jax

from lidjax.errors import InputError

_HEARTBEAT_SECONDS = 60  # A process that is silent for so long is dead, and the others end.


def join(coordinator: str | None, process: str | None) -> None:
    """From the flags, or else from Slurm's or a Cloud TPU's environment. Otherwise, nothing."""
    if coordinator is None and process is None:
        if _is_in_cluster():
            jax.distributed.initialize(heartbeat_timeout_seconds=_HEARTBEAT_SECONDS)
        return
    if not re.fullmatch(r".+:\d{1,5}", coordinator or "") or process is None:
        raise InputError(
            "To join a cluster, give every process the same --coordinator HOST:PORT, which is "
            "where process 0 runs, and its own --process I/N."
        )
    index, count = share_of("--process", process)
    jax.distributed.initialize(
        coordinator, count, index, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS
    )


def share_of(flag: str, text: str) -> tuple[int, int]:
    share = re.fullmatch(r"(\d+)/(\d+)", text)
    if not share or int(share[1]) >= int(share[2]):
        raise InputError(f"{flag} takes I/N, with I from 0 to N - 1, not {text}.")
    return int(share[1]), int(share[2])


def _is_in_cluster() -> bool:
    # Only a step of srun has this count. A batch script's own shell is a single process.
    slurm = os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"
    # JAX sets the first on any TPU, and only one in Google's cloud can ask for its peers.
    tpu = "TPU_ML_PLATFORM" in os.environ and (
        "," in os.environ.get("TPU_WORKER_HOSTNAMES", "") or "TPU_SKIP_MDS_QUERY" not in os.environ
    )
    return slurm or tpu
