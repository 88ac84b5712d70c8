"""Data frames as matrices: columns of mixed types, and columns that are matched by name."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from lidjax.data.arrays import as_host_array
from lidjax.errors import InputError

Names = tuple[Hashable, ...]

_MOST_LISTED = 5


def as_host_matrix(x: Any, name: str = "x") -> Any:
    """`as_host_array`, with numbers where NumPy would make objects, as of bools beside floats."""
    if hasattr(type(x), "iloc") and x.ndim == 2 and x.size > 0:
        return _from_pandas(x, name)
    return _as_numbers(as_host_array(x))


def column_names(x: Any) -> Names | None:
    """Those of a pandas, Polars or Arrow table or of its `index`, and None for anything else."""
    for attribute in ("column_names", "columns"):
        if hasattr(type(x), attribute):
            names = getattr(x, attribute)
            return None if names is None else tuple(names)
    return None


def matching_order(names: Names | None, query_names: Names | None) -> list[int] | None:
    """The place of each of x's columns among those of the queries, or None to go by position."""
    if names is None or query_names is None or names == query_names:
        return None
    places = {name: place for place, name in enumerate(query_names)}
    known = set(names)
    if known == places.keys() and len(known) == len(names) == len(query_names):
        return [places[name] for name in names]
    if _are_positions(names) or _are_positions(query_names):
        return None

    problems = []
    if missing := [name for name in names if name not in places]:
        problems.append(f"lacks {_listed(missing)}")
    if extra := [name for name in query_names if name not in known]:
        problems.append(f"has {_listed(extra)}, which x lacks")
    problem = " and ".join(problems) or "repeats names, in another way than x"
    raise InputError(
        f"Columns are matched by name, but queries {problem}. Give both the same columns, or "
        "pass np.asarray(queries) to match them by position."
    )


def _from_pandas(frame: Any, name: str) -> np.ndarray:
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    # Such columns are nullable, sparse or categorical, or hold objects.
    columns = []
    for title, cells in frame.items():
        column = _as_numbers(np.asarray(cells))
        if column.dtype == object and cells.dtype.kind in "biuf":
            column = cells.to_numpy(np.float64, na_value=np.nan)
        if column.dtype.kind not in "biuf":
            raise InputError(
                f"Column {title!r} of {name} holds {cells.dtype}, not real numbers. Drop it, or "
                "convert it, as pd.get_dummies does with categories."
            )
        columns.append(column)
    return np.column_stack(columns)


def _as_numbers(array: Any) -> Any:
    """An array of objects that are all numbers, in float64. Any other is returned as it is."""
    if array.dtype != object:
        return array
    are_numbers = all(issubclass(kind, Real | np.bool_) for kind in set(map(type, array.flat)))
    return array.astype(np.float64) if are_numbers else array


def _are_positions(names: Names) -> bool:
    """pandas numbers the columns of a frame that was given no names."""
    return names == tuple(range(len(names)))


def _listed(names: list[Hashable]) -> str:
    listed = ", ".join(map(repr, names[:_MOST_LISTED]))
    more = len(names) - _MOST_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed
