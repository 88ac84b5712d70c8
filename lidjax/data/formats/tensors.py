"""safetensors files."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import safetensors

from lidjax.data.files import parsing, read_bytes
from lidjax.data.formats.named_arrays import choose_array
from lidjax.data.part import Part, Request

# The library's own reader for NumPy lacks bfloat16, in which many embeddings are saved.
_DTYPES = {"BF16": jnp.bfloat16, "BOOL": np.bool_} | {
    f"{kind.upper()}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for kind in "fiu"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}


def read(path: Path, request: Request) -> Part:
    content = read_bytes(path)
    with parsing("safetensors"):
        arrays = {
            name: np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])
            for name, tensor in sorted(safetensors.deserialize(content))
        }
    return choose_array(arrays, request, "safetensors")
