"""Chooses among the named arrays of a file that has no fixed layout."""

import dataclasses
from typing import Any

from scipy import sparse

from lidjax.data.limits import check_claimed_nodes
from lidjax.data.objects import from_object
from lidjax.data.part import Part, Request, listed
from lidjax.errors import InputError

_USUAL_NAMES = {
    "edges": ("a", "adj", "adjacency", "network", "edges", "edge_index"),
    "features": ("x", "features", "attributes", "fea", "embeddings"),
    "labels": ("y", "labels", "label", "group", "gnd"),
}


def choose_array(arrays: dict[str, Any], request: Request, title: str) -> Part:
    """Reads the only array, or else the one with a usual name for its role, in any letter case."""
    usual = _USUAL_NAMES[request.role]
    names = list(arrays) if len(arrays) == 1 else [name for name in arrays if name.lower() in usual]
    if len(names) != 1:
        raise InputError(
            f"It is not clear which of its arrays ({listed(list(arrays)) or 'none'}) holds the "
            f"{request.role}. Save that one alone, or name only it one of: {', '.join(usual)}."
        )
    array = arrays[names[0]]
    if sparse.issparse(array):
        check_claimed_nodes(array.shape[0], array.nnz)
    elif request.role == "labels" and array.ndim == 2 and len(array) == 1:
        array = array[0]  # MATLAB has no flat arrays, and stores one as a row.
    part = from_object(array, request)

    reading = f"the array {names[0]!r}, read as {title}"
    if others := [repr(name) for name in arrays if name != names[0]]:
        reading += f"; skipped {listed(others)}"
    return dataclasses.replace(part, dataset=dataclasses.replace(part.dataset, readings=(reading,)))
