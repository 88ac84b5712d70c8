"""safetensors files."""

from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors

from lidjax.data.disk.files import parsing, read_bytes
from lidjax.data.formats.named_arrays import choose_array
from lidjax.data.part import Part, Request
from lidjax.errors import InputError

# The library's own reader for NumPy lacks bfloat16 and float8, in which embeddings are saved too.
_DTYPES = {
    "BF16": jnp.bfloat16,
    "F8_E4M3": jnp.float8_e4m3fn,
    "F8_E5M2": jnp.float8_e5m2,
    "BOOL": np.bool_,
} | {
    f"{kind.upper()}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for kind in "fiu"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}


def read(path: Path, request: Request) -> Part:
    content = read_bytes(path)
    with parsing("safetensors"):
        arrays = {
            name: _as_array(name, tensor)
            for name, tensor in sorted(safetensors.deserialize(content))
        }
    return choose_array(arrays, request)


def _as_array(name: str, tensor: dict[str, Any]) -> np.ndarray:
    if tensor["dtype"] not in _DTYPES:
        raise InputError(
            f"{name!r} is of the type {tensor['dtype']}, which is not read. Save it as float32."
        )
    return np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
