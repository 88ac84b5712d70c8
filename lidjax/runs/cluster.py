"""What the processes of a cluster must agree on."""

import jax
import numpy as np

from lidjax.errors import InputError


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
