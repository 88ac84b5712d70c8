"""The file formats, each in a module of its own, and the table that lists them."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

from lidjax.data.disk.files import parsing, suffix
from lidjax.data.formats.named_arrays import check_claimed_size
from lidjax.data.formats.unread import refuse_by_suffix
from lidjax.data.objects import from_object
from lidjax.data.part import Part, Request
from lidjax.errors import InputError, check_choice


@dataclasses.dataclass(frozen=True)
class Format:
    """One file format.

    Attributes:
        module: The module in this package whose `read(path, request)` reads it. That returns a
            table if `is_table`, and otherwise an array, a NetworkX graph, a dataset or a part.
        title: What `Dataset.readings` calls it. What may be a table describes itself.
        suffixes: The suffixes that stand for it.
        is_table: Whether it has columns, among which the options can choose.
        has_attributes: Whether its nodes have attributes, among which the options can choose.
        has_arrays: Whether it may hold several arrays by name.
    """

    module: str
    title: str = ""
    suffixes: tuple[str, ...] = ()
    is_table: bool = False
    has_attributes: bool = False
    has_arrays: bool = False


FORMATS = {
    "text": Format("delimited", is_table=True),  # Any suffix that is not listed.
    "parquet": Format("parquet", suffixes=(".parquet", ".pq"), is_table=True),
    "xlsx": Format("excel", suffixes=(".xlsx", ".xlsm"), is_table=True),
    "numpy": Format("numpy_files", "NumPy's format", (".npy", ".npz"), has_arrays=True),
    "mtx": Format("matrix_market", "Matrix Market", (".mtx",)),
    "mat": Format("matlab", "MATLAB's format", (".mat",), has_arrays=True),
    "safetensors": Format("tensors", "safetensors", (".safetensors",), has_arrays=True),
    "fvecs": Format("vecs", "packed vectors", (".fvecs", ".ivecs", ".bvecs")),
    "graphml": Format("graphs.graphml", "GraphML", (".graphml",), has_attributes=True),
    "gml": Format("graphs.gml", "GML", (".gml",), has_attributes=True),
    "gexf": Format("graphs.gexf", "GEXF", (".gexf",), has_attributes=True),
    "pajek": Format("graphs.pajek", suffixes=(".net", ".paj"), has_attributes=True),
    "json": Format("json_files", "JSON", (".json",), has_attributes=True),
    "h5ad": Format("h5ad", "AnnData", (".h5ad",), has_attributes=True, has_arrays=True),
    "adjlist": Format("graphs.adjacency_list", "an adjacency list", (".adjlist",)),
    "sif": Format("graphs.sif", "Cytoscape's SIF", (".sif",)),
    "ogb": Format("ogb", "an Open Graph Benchmark folder"),
}
_TABLE_LAYOUTS = ("edges", "matrix")  # --graph-format takes these too, for any kind of table.


def format_of(path: Path, name: str | None = None) -> Format:
    """The format with this name, or else the one that the path suggests."""
    if name is not None:
        check_choice("--graph-format", name, [*_TABLE_LAYOUTS, *FORMATS])
    if name in FORMATS:
        return FORMATS[name]
    with parsing("a path"):
        ending = suffix(path)
        refuse_by_suffix(ending)
        if path.is_dir():
            is_ogb = any(path.glob("edge.csv*")) or any(path.glob("raw/edge.csv*"))
            return FORMATS["ogb" if is_ogb else "parquet"]
    return next((entry for entry in FORMATS.values() if ending in entry.suffixes), FORMATS["text"])


def read_file(path: Path, request: Request) -> Part:
    """Reads a file or a folder for its role, and records which files that took."""
    entry = format_of(path, request.options.graph_format if request.role == "edges" else None)
    if request.role in request.options.arrays and not entry.has_arrays:
        raise InputError(f"It has no named arrays. Leave the {request.role} out of --arrays.")
    content = _read(entry, path, request)
    if isinstance(content, Part):
        part = content
    elif entry.is_table:
        from lidjax.data.tables import read_table

        part = read_table(content, request)
    else:
        check_claimed_size(content, request)
        part = from_object(content, request)

    if part.form == "array" and not entry.is_table:
        part = part.reading("no ids, so the rows are the nodes in order")
    if entry.title:
        part = part.reading(f"read as {entry.title}")
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return part.with_dataset(files=tuple(file.resolve() for file in files))


def read_table_file(path: Path, request: Request) -> Any:
    """A file as a table, whose columns the caller interprets."""
    entry = format_of(path)
    if not entry.is_table:
        raise InputError("It is not a table. Save it as CSV, Parquet or .xlsx.")
    return _read(entry, path, request)


def _read(entry: Format, path: Path, request: Request) -> Any:
    """Each format's library is imported only when a file needs it."""
    return importlib.import_module(f"{__name__}.{entry.module}").read(path, request)
