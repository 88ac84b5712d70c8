"""The methods of the search, and the one place that picks among them.

A method is a module with two functions. `build(problem)` lays the rows out, and
`search(state, request, progress)` answers from what that returned.
"""

import contextlib
import enum
import math
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import issparse

from lidjax.errors import InputError
from lidjax.kernels import threads
from lidjax.kernels.backend import blocks, is_traced
from lidjax.kernels.neighbors.compiled import all_pairs as compiled
from lidjax.kernels.neighbors.compiled import tiles as compiled_tiles
from lidjax.kernels.neighbors.host import all_pairs, forest, scan, sparse, table, tiles, tree
from lidjax.kernels.neighbors.host.parts.problem import Problem
from lidjax.kernels.neighbors.request import Answer, Request
from lidjax.kernels.sharding import count_shards

_SMALL_SEARCH = 4e7  # Pairs × columns that a tree gets through before a kernel could be started.
_MANY_NEIGHBORS = 32
_FEW_COLUMNS = 6  # Up to so many, a tree always wins.
_MOST_TREE_COLUMNS = 16  # Up to so many, it wins if the dimension is below the next figure.
_MOST_TREE_DIMENSION = 6.5
_COST_OF_A_VISITED_PAIR = 1.2  # Relative to that of a pair in `all_pairs`.
_MOST_PRUNED_K = 64  # The compiled tiles pick the best rows one at a time.

# Beyond these, an accelerator leaves host rows to the host.
_MOST_SPARSE_RATIO = 2**8  # Of the largest stored value to a small one, as with a date.
_MOST_INTEGER = 2**44  # Two float32 numbers keep 48 bits.
_MOST_FLOAT = 1e24  # A fill value would hide the distances of the other rows.


class Form(enum.Enum):
    """The kinds of input, as an error names them. The first three never become a `Cloud`."""

    ON_DEVICE = "rows that are traced, or stay on a device"
    OTHER_ON_DEVICE = "sparse rows, sets or distances that are traced, or stay on a device"
    TABLE = "precomputed distances"
    SPARSE = "sets, or sparse rows that are mostly zeros"
    DENSE = "dense rows, or sparse ones that are too full to stay so"
    LONG = "integers with more digits than float64"
    FAR = "queries whose squares are beyond float32"


class Method(NamedTuple):
    """A line of the table.

    Attributes:
        takes: The forms for which it is right.
        suits: Whether it should be faster than the methods after it. If not, it runs only by name.
        pays: The same, for what shows only once it is built.
        needs: What it needs to answer, if its `build` or `search` may return None instead.
    """

    module: ModuleType
    takes: tuple[Form, ...]
    suits: Callable[[Any], bool] = lambda problem: True
    pays: Callable[[Problem, Any], bool] = lambda problem, state: True
    needs: str = ""


def _suits_compiled_tiles(request: Request) -> bool:
    """The program tries whether pruning pays. Here it is only asked if that is worth compiling."""
    num_rows, num_queries = request.rows.shape[0], request.queries.shape[0]
    are_many = min(num_rows, num_queries) >= max(blocks().pruned_rows, num_rows / 8)
    return are_many and request.k <= _MOST_PRUNED_K


def _has_few_directions(problem: Problem) -> bool:
    columns = problem.rows.values.shape[1]
    if columns <= _FEW_COLUMNS:
        return True
    return columns <= _MOST_TREE_COLUMNS and problem.dimension < _MOST_TREE_DIMENSION


def _suits_a_forest(problem: Problem) -> bool:
    is_wanted = problem.recall < 1 and problem.num_queries >= forest.LEAST_QUERIES
    return is_wanted and not _has_few_directions(problem)


def _forest_pays(problem: Problem, design: forest.Design) -> bool:
    return design.most_trees >= 2 and problem.trial.share_blurred() <= 1 - problem.recall


def _suits_a_tree(problem: Problem) -> bool:
    rows, columns = problem.rows.values.shape
    # The other methods measure and merge several times k pairs for each query, and a tree only k.
    most_work = _SMALL_SEARCH * max(problem.k / _MANY_NEIGHBORS, 1)
    is_small = min(problem.num_queries, rows) * rows * columns < most_work and rows < 4096
    return is_small or _has_few_directions(problem)


def _is_for_an_index(problem: Problem) -> bool:
    return problem.num_queries == math.inf


def _suits_tiles(problem: Problem) -> bool:
    """Rows whose products would cancel about one origin need tiles, whatever those cost."""
    if not problem.allows_a_trial:
        return False
    is_cheap = problem.cost_of_tiling < problem.share_scored / 2
    prunes = problem.dimension < 2.5 * np.log2(problem.num_tiles)
    return (is_cheap and prunes) or problem.trial.share_blurred() > 0


def _tiles_pay(problem: Problem, index: tiles.TileIndex) -> bool:
    trial = problem.trial
    visited = index.share_in_reach(problem.rows.take(trial.queries), trial.radius)
    return _COST_OF_A_VISITED_PAIR * visited < problem.share_scored or trial.share_blurred() > 0


_DENSE = (Form.DENSE, Form.LONG)
_FOREST_NEEDS = "thousands of rows and queries, and a `recall` that it reaches sooner than 1"
_SCAN_NEEDS = "a few `queries`, far more rows than k, and no clusters that lie far apart"

METHODS: dict[str, Method] = {
    "compiled_tiles": Method(compiled_tiles, (Form.ON_DEVICE,), _suits_compiled_tiles),
    "compiled": Method(compiled, (Form.ON_DEVICE, Form.OTHER_ON_DEVICE)),
    "table": Method(table, (Form.TABLE,)),
    "sparse": Method(sparse, (Form.SPARSE,)),
    "forest": Method(forest, _DENSE, _suits_a_forest, _forest_pays, needs=_FOREST_NEEDS),
    "tree": Method(tree, (Form.DENSE, Form.FAR), _suits_a_tree),
    "scan": Method(scan, _DENSE, _is_for_an_index, needs=_SCAN_NEEDS),
    "tiles": Method(tiles, _DENSE, _suits_tiles, _tiles_pay),
    "all_pairs": Method(all_pairs, _DENSE),
}


def choose(
    problem: Any, form: Form, wanted: str, built: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """The names and states of the methods to try in turn, up to one that always answers.

    Args:
        problem: A `Problem`; on a device the `Request`, and for a table its `CheckedRows`.
        wanted: A method's name, or "auto".
        built: What an earlier choice gave for these rows, as an index keeps it.
    """
    names = [name for name, method in METHODS.items() if form in method.takes]
    if wanted in names:
        names = [wanted]
    elif wanted != "auto":
        others = ", ".join(dict.fromkeys(["auto", "compiled", *names]))
        raise InputError(f"The method {wanted} cannot search {form.value}. Choose from: {others}.")
    elif built.keys() & names:  # Only a shortcut for this request is still worth building.
        names = [name for name in names if name in built or METHODS[name].needs]

    for name in names:
        method = METHODS[name]
        state = built[name] if name in built else _built(method, problem, len(names) == 1)
        if state is not None:
            yield name, state
            if not method.needs:
                return


def search(
    problem: Any,
    form: Form,
    request: Request,
    progress: threads.Progress,
    built: Mapping[str, Any] | None = None,
) -> Answer:
    """The answer of the first chosen method that gives one."""
    for name, state in choose(problem, form, request.method, built or {}):
        answer = METHODS[name].module.search(state, request, progress)
        if answer is not None:
            return answer._replace(method=name)
    needs = METHODS[request.method].needs
    raise InputError(f"The method {request.method} needs {needs}. Leave out `method`.")


def search_on_device(request: Request, progress: threads.Progress) -> Answer:
    """For a request that holds `CheckedRows`."""
    is_dense = isinstance(request.rows.matrix, np.ndarray | jax.Array)
    has_coordinates = is_dense and request.rows.metric in ("euclidean", "cosine")
    form = Form.ON_DEVICE if has_coordinates else Form.OTHER_ON_DEVICE
    return search(request, form, request, progress)


def stays_on_device(arrays: list[Any], wanted: str = "auto") -> bool:
    """Whether these rows, masks and queries go to a compiled method, and not to the host's."""
    if is_traced(arrays) or count_shards() > 1:
        return True
    if not all(getattr(array, "is_fully_addressable", True) for array in arrays):
        return True
    if wanted != "auto":
        return Form.ON_DEVICE in METHODS[wanted].takes
    return not blocks().plans_on_host and not any(map(_spans_too_many_digits, arrays))


def _spans_too_many_digits(matrix: Any) -> bool:
    """Whether host rows have values so far apart that only the host's methods keep them exact."""
    if issparse(matrix):  # The compiled search rounds these to float32.
        sizes = abs(matrix.tocoo().data.astype(float))
        sizes = sizes[sizes > 0]  # Beside one-hot columns, half of these or more may be dates.
        return len(sizes) > 0 and sizes.max() > _MOST_SPARSE_RATIO * np.quantile(sizes, 0.1)
    if not isinstance(matrix, np.ndarray) or matrix.dtype == bool:
        return False
    limit = _MOST_FLOAT if jnp.issubdtype(matrix.dtype, jnp.floating) else _MOST_INTEGER
    return max(float(matrix.max()), -float(matrix.min())) > limit


def _built(method: Method, problem: Any, is_the_only_one: bool) -> Any:
    """None if the methods after it should be faster."""
    uses_blas = isinstance(problem, Problem)
    with threads.one_blas_thread() if uses_blas else contextlib.nullcontext():
        if is_the_only_one:
            return method.module.build(problem)
        state = method.module.build(problem) if method.suits(problem) else None
        return state if state is not None and method.pays(problem, state) else None
