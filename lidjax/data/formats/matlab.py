"""MATLAB's .mat files, up to version 7."""

import dataclasses
import io
from pathlib import Path

import scipy.io
from scipy import sparse

from lidjax.data.disk.files import parsing, read_bytes
from lidjax.data.formats.named_arrays import choose_array
from lidjax.data.formats.numpy_files import checked_sparse
from lidjax.data.graph import as_graph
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
    part = choose_array(arrays, request)
    return _from_one(part) if request.role == "edges" and part.form == "list" else part


def _from_one(edges: Part) -> Part:
    """MATLAB counts from 1, so a list of edges that never mentions 0 has no node 0."""
    graph = edges.dataset.graph
    assert graph is not None
    if (graph.senders == 0).any() or (graph.receivers == 0).any():
        return edges
    lowered = as_graph((graph.senders - 1, graph.receivers - 1))
    edges = edges.with_dataset(graph=lowered, node_ids=edges.dataset.node_ids[1:], notes=())
    return dataclasses.replace(edges, counts_from_one=True).reading("the nodes count from 1")
