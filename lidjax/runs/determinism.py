"""Makes a GPU repeat its results bit for bit, as a CPU always does.

By default a GPU's threads add the terms of a sparse product in whatever order they arrive, and XLA
picks among kernels by timing them. One flag of XLA ends both.
"""

import os

import jax

from lidjax.errors import InputError

FLAG = "--xla_gpu_deterministic_ops=true"


def require_deterministic_gpu() -> None:
    """Adds `FLAG` to `XLA_FLAGS`, which XLA reads once, when JAX first uses a device.

    Raises:
        InputError: If JAX had already started on a GPU without the flag.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if FLAG in flags.split():
        return
    os.environ["XLA_FLAGS"] = f"{flags} {FLAG}".strip()
    if jax.default_backend() == "gpu" and adds_in_any_order(_compiled_segment_sum()):
        os.environ["XLA_FLAGS"] = flags
        raise InputError(
            "run.deterministic came too late: JAX had already started, perhaps because the config "
            f"file makes an array. Set XLA_FLAGS={FLAG} before Python starts."
        )


def adds_in_any_order(program: str) -> bool:
    """Whether a compiled scatter is as by default. Under `FLAG` it gets a sort, or a loop."""
    return " scatter(" in program and " sort(" not in program


def _compiled_segment_sum() -> str:
    values = jax.ShapeDtypeStruct((64,), "float32")
    segments = jax.ShapeDtypeStruct((64,), "int32")
    segment_sum = jax.jit(jax.ops.segment_sum, static_argnames="num_segments")
    return segment_sum.lower(values, segments, num_segments=8).compile().as_text() or ""
