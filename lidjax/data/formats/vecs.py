"""The .fvecs, .ivecs and .bvecs files of search benchmarks: each row is its length, then itself."""

from pathlib import Path

import numpy as np

from lidjax.data.disk.files import read_bytes, suffix
from lidjax.data.part import Request
from lidjax.errors import InputError

_DTYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}


def read(path: Path, request: Request) -> np.ndarray:
    content = read_bytes(path)
    dtype = np.dtype(_DTYPES.get(suffix(path), "<f4"))
    length = int.from_bytes(content[:4], "little")
    if length > 0 and len(content) % (4 + length * dtype.itemsize) == 0:
        rows = np.frombuffer(content, [("length", "<i4"), ("values", dtype, (length,))])
        if (rows["length"] == length).all():
            return rows["values"].copy()
    raise InputError(
        f"Its first vector has {length:,} values, but the file is not a whole number of such "
        "vectors. It may be cut off, or in another format: save or copy it again."
    )
