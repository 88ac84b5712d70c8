"""MATLAB's .mat files, up to version 7."""

import io
from pathlib import Path

import scipy.io
from scipy import sparse

from lidjax.data.files import parsing, read_bytes
from lidjax.data.formats.named_arrays import choose_array
from lidjax.data.formats.numpy_files import checked_sparse
from lidjax.data.part import Part, Request
from lidjax.errors import InputError


def read(path: Path, request: Request) -> Part:
    content = read_bytes(path)
    if content.startswith(b"MATLAB 7.3"):
        raise InputError("MATLAB's version 7.3 is not read. Save it again with save(..., '-v7').")
    arrays = {}
    with parsing("a .mat file"):
        variables = scipy.io.loadmat(io.BytesIO(content), spmatrix=False)
        for name, value in variables.items():
            # The SuiteSparse collection keeps each matrix in a struct, as Problem.A.
            if name == "Problem" and "A" in (value.dtype.names or ()):
                name, value = "A", value["A"].item()
            if sparse.issparse(value):
                arrays[name] = checked_sparse(value)
            elif hasattr(value, "dtype") and value.dtype.kind in "biuf":
                arrays[name] = value
    return choose_array(arrays, request, "MATLAB's format")
