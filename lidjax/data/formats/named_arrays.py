"""Chooses among the named arrays of a file that has no fixed layout."""

from typing import Any

import numpy as np
from scipy import sparse

from lidjax.data.limits import check_claimed_nodes
from lidjax.data.objects import from_object, is_edge_array
from lidjax.data.part import Part, Request, listed
from lidjax.errors import InputError, check_choice

_USUAL_NAMES = {
    "edges": ("a", "adj", "adjacency", "network", "edges", "edge_index", "connectivities"),
    "features": ("x", "features", "attributes", "fea", "embeddings"),
    "labels": ("y", "labels", "label", "group", "gnd"),
}


def choose_array(arrays: dict[str, Any], request: Request) -> Part:
    """Reads the array that is meant for the request's role."""
    if request.role == "labels" and request.options.label_columns in [(name,) for name in arrays]:
        (name,) = request.options.label_columns  # That is an array, and no column of one.
        request = request.with_options(arrays={"labels": name}, label_columns=())
    name = choose_name(list(arrays), request)
    array = arrays[name]
    check_claimed_size(array, request)
    if request.role == "labels" and isinstance(array, np.ndarray) and array.shape[:-1] == (1,):
        array = array[0]  # MATLAB has no flat arrays, and stores one as a row.
    part = from_object(array, request).reading(f"the array {name!r}")
    others = [repr(other) for other in arrays if other != name]
    return part.reading(f"skipped {listed(others)}") if others else part


def choose_name(names: list[str], request: Request) -> str:
    """The array that the user names, else the only one, else the one with a usual name."""
    role = request.role
    if wanted := request.options.arrays.get(role):
        check_choice("array", wanted, names)
        return wanted
    if not names:
        raise InputError("It holds no array of numbers. Save it again with one.")
    fitting = names if len(names) == 1 else [n for n in names if n.lower() in _USUAL_NAMES[role]]
    unusual = [n for n in names if not any(n.lower() in usual for usual in _USUAL_NAMES.values())]
    if not fitting and role == "labels" and request.options.label_columns:
        fitting = unusual  # A table of the nodes' attributes, as Facebook100's local_info.
    if len(fitting) != 1:
        raise InputError(
            f"It is not clear which of its arrays ({listed(names)}) holds the {role}. Say which "
            f"with --arrays, as in --arrays {role}={(fitting or unusual or names)[0]}."
        )
    return fitting[0]


def check_claimed_size(content: Any, request: Request) -> None:
    """A sparse matrix states its size, and a list of edges implies one by its largest id."""
    if sparse.issparse(content):
        check_claimed_nodes(content.shape[0], content.nnz)
    elif request.role == "edges" and is_edge_array(content) and content.dtype.kind in "iuf":
        largest = content.max(initial=0, where=np.isfinite(content))
        check_claimed_nodes(int(largest) + 1, content.size)
