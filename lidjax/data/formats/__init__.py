"""The file formats, each in a module of its own, and the table that lists them."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lidjax.data.files import parsing, suffix
from lidjax.data.limits import check_claimed_nodes
from lidjax.data.objects import from_object, is_edge_array
from lidjax.data.part import Part, Request
from lidjax.errors import InputError, check_choice


@dataclasses.dataclass(frozen=True)
class Format:
    """One file format.

    Attributes:
        module: The module in this package whose `read(path, request)` reads it. That returns a
            table if `is_table`, and otherwise an array, a NetworkX graph or a dataset.
        title: What `Dataset.readings` calls it. A table describes itself.
        suffixes: The suffixes that stand for it.
        is_table: Whether it has columns, among which the options can choose.
        has_attributes: Whether its nodes have attributes, among which the options can choose.
    """

    module: str
    title: str = ""
    suffixes: tuple[str, ...] = ()
    is_table: bool = False
    has_attributes: bool = False


FORMATS = {
    "text": Format("delimited", is_table=True),  # Any suffix that is not listed.
    "parquet": Format("parquet", suffixes=(".parquet", ".pq"), is_table=True),
    "xlsx": Format("excel", suffixes=(".xlsx", ".xlsm"), is_table=True),
    "numpy": Format("numpy_files", "NumPy's format", (".npy", ".npz")),
    "mtx": Format("matrix_market", "Matrix Market", (".mtx",)),
    "mat": Format("matlab", "MATLAB's format", (".mat",)),
    "safetensors": Format("tensors", "safetensors", (".safetensors",)),
    "fvecs": Format("vecs", "packed vectors", (".fvecs", ".ivecs", ".bvecs")),
    "graphml": Format("graphml", "GraphML", (".graphml",), has_attributes=True),
    "gml": Format("gml", "GML", (".gml",), has_attributes=True),
    "gexf": Format("gexf", "GEXF", (".gexf",), has_attributes=True),
    "pajek": Format("pajek", "Pajek's format", (".net", ".paj"), has_attributes=True),
    "adjlist": Format("adjacency_list", "an adjacency list", (".adjlist",)),
    "sif": Format("sif", "Cytoscape's SIF", (".sif",)),
    "ogb": Format("ogb", "an Open Graph Benchmark folder"),
}
_TABLE_LAYOUTS = ("edges", "matrix")  # --graph-format takes these too, for any kind of table.
_PICKLES = (".pkl", ".pickle", ".gpickle", ".pt", ".pth", ".joblib")
_NOT_READ = (".xls", ".ods", ".json", ".jsonl", ".tar", ".tgz", ".7z", ".h5", ".hdf5", ".h5ad")


def format_of(path: Path, name: str | None = None) -> Format:
    """The format with this name, or else the one that the path suggests."""
    if name is not None:
        check_choice("--graph-format", name, [*_TABLE_LAYOUTS, *FORMATS])
    if name in FORMATS:
        return FORMATS[name]
    with parsing("a path"):
        if path.is_dir():
            is_ogb = any(path.glob("edge.csv*")) or any(path.glob("raw/edge.csv*"))
            return FORMATS["ogb" if is_ogb else "parquet"]
        ending = suffix(path)
    if ending in _PICKLES:
        raise InputError(
            "A pickle can run code, and is never opened. If you trust it, open it in Python and "
            "pass the result to lidjax.load, or save it as .npy or CSV."
        )
    if ending in _NOT_READ:
        raise InputError(f"{ending} files are not read. Save the data as CSV or Parquet.")
    return next((entry for entry in FORMATS.values() if ending in entry.suffixes), FORMATS["text"])


def read_file(path: Path, request: Request) -> Part:
    """Reads a file or a folder for its role, and records which files that took."""
    entry = format_of(path, request.options.graph_format if request.role == "edges" else None)
    # Each format's library is imported only when a file needs it.
    content = importlib.import_module(f"{__name__}.{entry.module}").read(path, request)
    if isinstance(content, Part):
        part = content
    elif entry.is_table:
        from lidjax.data.tables import read_table

        part = read_table(content, request)
    else:
        _check_claimed_size(content, request)
        part = from_object(content, request)

    readings = part.dataset.readings
    if part.form == "array" and not entry.is_table:
        readings += ("no ids, so the rows are the nodes in order",)
    if entry.title and not isinstance(content, Part):
        readings += (f"read as {entry.title}",)
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    dataset = dataclasses.replace(
        part.dataset, readings=readings, files=tuple(file.resolve() for file in files)
    )
    return dataclasses.replace(part, dataset=dataset)


def _check_claimed_size(content: Any, request: Request) -> None:
    """A sparse matrix states its size, and a list of edges implies one by its largest id."""
    if sparse.issparse(content):
        check_claimed_nodes(content.shape[0], content.nnz)
    elif request.role == "edges" and is_edge_array(content) and content.dtype.kind in "iuf":
        largest = content.max(initial=0, where=np.isfinite(content))
        check_claimed_nodes(int(largest) + 1, content.size)
