"""AnnData's .h5ad files, in which each cell is a node."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lidjax.data import tables
from lidjax.data.disk.files import checked_size, open_bytes, parsing
from lidjax.data.formats.named_arrays import choose_name
from lidjax.data.formats.numpy_files import checked_sparse
from lidjax.data.nodes import Ids, as_text, build
from lidjax.data.objects import from_adjacency, from_object
from lidjax.data.part import Part, Request, listed
from lidjax.data.tables import names
from lidjax.errors import InputError


def read(path: Path, request: Request) -> Part:
    """The graph is in `obsp`, the features in `X`, `obsm` or `layers`, and the labels in `obs`."""
    cells = _open(path)
    if not cells.obs_names.is_unique:
        raise InputError("Two cells have the same name. Call obs_names_make_unique(), and save it.")
    ids = as_text(np.array(cells.obs_names, object))
    obs = tables.from_frame(cells.obs.rename_axis(None).reset_index(names="obs_names"))
    if request.role == "labels":
        return _labels(obs, request)
    part = _features(cells, ids, request)
    if request.role == "edges":
        part = _with_labels(_with_graph(part, cells, ids, request), obs, request)
    return tables.with_splits(part, obs, request)


def _open(path: Path) -> Any:
    try:
        import anndata
    except ImportError as error:
        raise InputError('Reading .h5ad files needs anndata: pip install "lidjax[h5ad]"') from error
    checked_size(path)
    # anndata warns of each old layout that it still reads.
    with parsing("AnnData"), warnings.catch_warnings(action="ignore"), open_bytes(path) as stream:
        return anndata.read_h5ad(stream)


def _features(cells: Any, ids: Ids, request: Request) -> Part:
    matrices = {**cells.layers, **cells.obsm, "X": cells.X}
    matrices = {name: matrix for name, matrix in matrices.items() if name and matrix is not None}
    if request.role == "edges" and not matrices:
        return Part(build(ids=ids), "whole")
    request = dataclasses.replace(request, role="features")
    name = choose_name(list(matrices), request)
    feature_names = () if name in cells.obsm else tuple(map(str, cells.var_names))
    part = from_object(_checked(matrices[name]), request)
    part = part.with_dataset(node_ids=ids, feature_names=feature_names).reading(
        f"features in {name!r}"
    )
    if others := [repr(other) for other in matrices if other != name]:
        part = part.reading(f"skipped {listed(others)}, which --arrays features=NAME reads")
    return dataclasses.replace(part, form="list")


def _with_graph(part: Part, cells: Any, ids: Ids, request: Request) -> Part:
    part = dataclasses.replace(part, form="whole")
    if not cells.obsp and "edges" not in request.options.arrays:
        return part.noting("It holds no graph: `obsp` is empty.")
    name = choose_name(list(cells.obsp), request)
    edges = from_adjacency(_checked(cells.obsp[name]), ids)
    part = part.with_dataset(graph=edges.graph, edge_weights=edges.edge_weights)
    return part.noting(*edges.notes).reading(f"edges in {name!r}")


def _with_labels(part: Part, obs: tables.Table, request: Request) -> Part:
    """Adds the labels if the user names their column, or its name leaves no doubt."""
    usual = [obs.names[column] for column in names.columns_named(names.EXACT_LABEL, obs.names)]
    if wanted := request.options.label_columns or tuple(usual[:1]):
        found = _labels(obs, request.with_options(label_columns=wanted)).dataset
        part = part.with_dataset(labels=found.labels, class_names=found.class_names)
        return part.noting(*found.notes).reading(f"labels in {listed(list(map(repr, wanted)))}")
    if obs.num_columns == 1:
        return part
    return part.reading(f"skipped {obs.titles(obs.others([0]))}, which --label-column reads")


def _labels(obs: tables.Table, request: Request) -> Part:
    """The ids are the cells' names, whatever other columns `obs` has."""
    request = dataclasses.replace(request, role="labels").with_options(id_column="1", no_ids=())
    return dataclasses.replace(tables.read_table(obs, request), has_id_column=False)


def _checked(matrix: Any) -> Any:
    with parsing("AnnData"):
        return checked_sparse(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
