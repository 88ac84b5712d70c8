"""Where the race is run: on a GPU if JAX has one, and then the peers are torch's on that card."""

import resource
import sys
from pathlib import Path
from typing import Any

import jax
import threadpoolctl

ON_GPU = jax.default_backend() == "gpu"
TORCH_DEVICE = "cuda" if ON_GPU else "cpu"

_GENERIC_KERNELS = {"Prescott", "Katmai"}  # What OpenBLAS runs on a CPU that it does not know.


def torch_tensor(array: Any) -> Any:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = True  # Its fastest setting, though it loses digits.
    return torch.as_tensor(array, device=TORCH_DEVICE)


def check_blas() -> None:
    """faiss brings an old OpenBLAS, which is slower by half or more on a CPU that is new to it."""
    pools = threadpoolctl.threadpool_info()
    kernels = {pool["architecture"] for pool in pools if pool["internal_api"] == "openblas"}
    tuned = kernels - _GENERIC_KERNELS
    if tuned and tuned != kernels:
        raise RuntimeError(
            "Its OpenBLAS does not know this CPU, so the race would be unfair. Set "
            "OPENBLAS_CORETYPE to SkylakeX if the CPU has AVX-512, and otherwise to Haswell"
        )


def peak_mb() -> float:
    return _peak_on_gpu() if ON_GPU else _peak_on_host()


def _peak_on_gpu() -> float:
    if torch := sys.modules.get("torch"):
        return torch.cuda.max_memory_allocated() / 1e6
    return jax.devices()[0].memory_stats()["peak_bytes_in_use"] / 1e6


def _peak_on_host() -> float:
    """Of this process or its children. Linux's rusage would count the parent's memory as ours."""
    unit = 1e6 if sys.platform == "darwin" else 1e3
    own, children = (
        resource.getrusage(who).ru_maxrss / unit
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    if sys.platform == "linux":
        own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / unit
    return max(own, children)
