"""Finds the two columns that hold the ends of the edges, or asks."""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.part import Request
from lidjax.data.tables import names
from lidjax.data.tables.cells import distinct_values, holds_fractions, holds_words, is_text
from lidjax.data.tables.decimals import parse_numbers
from lidjax.data.tables.table import Table
from lidjax.errors import InputError

Pair = tuple[int, int]

_WHOLE_EDGE = r"^(?P<source>.+?) \([^()]*\) (?P<target>.+)$"  # Cytoscape's "ann (knows) bob".
_MOST_COLUMNS, _MOST_ROWS = 10, 200_000  # Of a larger table, the values of a sample are compared.
_FEWEST_ROWS_TO_JUDGE = 5  # With fewer, any column may differ in each row by chance.


class _Overlap(NamedTuple):
    """The different values that two columns have in common, as ends of edges do."""

    size: int
    share: float


def with_ends_apart(table: Table, request: Request) -> Table:
    """Splits a column of whole edges, which is all that Cytoscape's table says of their ends."""
    if request.options.edge_columns or names.named_ends(table.names):
        return table
    for column in names.columns_named("(shared)?name", table.names):
        if _holds_whole_edges(table, column):
            source, target = pc.extract_regex(table.columns[column], _WHOLE_EDGE).flatten()
            phrase = f"'source' and 'target' are the parts of column {table.title(column)}"
            return table.with_columns({"source": source, "target": target}, phrase)
    return table


def find_ends(table: Table, request: Request) -> Pair:
    """The columns that the user names, else those with the names of ends, else the first two."""
    if wanted := request.options.edge_columns:
        return _chosen_ends(table, wanted)
    if ends := names.named_ends(table.names):
        return ends
    if ends := names.named_ends(table.names, [names.LOOSE_ENDS]):
        _check_no_other_ends(table, ends)
        return ends

    free = _possible_ends(table, request)
    pairs = [
        (a, b)
        for a, b in itertools.permutations(free if table.names else [], 2)
        if names.are_a_pair(table.names[a], table.names[b]) and not holds_fractions(table, a)
    ]
    for pair in pairs:
        if all(names.fits(names.ID, table.names[j]) for j in free if j < min(pair)):
            return pair
    first_two = free[0], free[1]
    if len(free) > 2 and (rival := _rival(table, free, pairs)):
        raise _two_readings(table, first_two, rival)
    return first_two


def _chosen_ends(table: Table, wanted: tuple[str, ...]) -> Pair:
    first, second = (table.require("--edge-columns", name) for name in wanted)
    if first == second:
        raise InputError("--edge-columns names the same column twice. Name both ends.")
    for column in names.columns_named("(shared)?name", table.names):
        if column in (first, second) and _holds_whole_edges(table, column):
            raise InputError(
                f"Column {table.title(column)} holds whole edges, such as "
                f"{table.columns[column][0].as_py()!r}. Leave out --edge-columns to read those."
            )
    return first, second


def _holds_whole_edges(table: Table, column: int) -> bool:
    cells = table.columns[column]
    return is_text(cells) and bool(pc.all(pc.match_substring_regex(cells, _WHOLE_EDGE)).as_py())


def _possible_ends(table: Table, request: Request) -> list[int]:
    """The first columns, without those whose names say that they are about the edge itself."""
    weights = table.find(request.options.weight_column) if request.options.weight_column else None
    row_numbers = 0 if table.names[:1] in ([""], ["Unnamed: 0"]) else None
    about_the_edge = names.columns_named(names.NO_END, table.names)
    features = map(table.find, request.options.edge_features)
    free = table.others([row_numbers, weights, *features, *about_the_edge])
    if len(free) >= 2:
        return free[:_MOST_COLUMNS]
    if about_the_edge and table.num_columns > 2:
        raise InputError(
            f"By its name, column {table.title(about_the_edge[0])} holds no end of an edge, and "
            "too few columns are left. Add the missing end, or name both with --edge-columns A,B."
        )
    return [0, 1]


def _rival(table: Table, free: list[int], named_pairs: list[Pair]) -> Pair | None:
    """Two columns that may as well be the ends as the first two."""
    first, second, third = free[:3]
    if _is_relation(table, first, second, third):
        return first, third
    sample = table.take(np.arange(0, table.num_rows, 1 + table.num_rows // _MOST_ROWS))
    values = {column: distinct_values(sample, column) for column in free}
    whole = [column for column in free if not holds_fractions(table, column)]
    own = _overlap(values[first], values[second])
    if named_pairs and not own.size:
        return named_pairs[0]

    # A first column that differs in each row, beside one that does not, may number the edges.
    is_key = len(values[first]) == sample.num_rows >= _FEWEST_ROWS_TO_JUDGE
    is_key = is_key and (len(values[second]) < sample.num_rows or not own.size)
    for a, b in itertools.combinations(whole, 2):
        other = _overlap(values[a], values[b])
        is_no_chance = other.size > 1 and (other.share >= 0.1 or other.size >= 200)
        is_far_better = other.size > own.size and other.share > 2 * own.share
        is_as_good = is_key and a != first and other.share > min(own.share, 0.4)
        if is_no_chance and (is_far_better or is_as_good):
            return a, b

    # In a bipartite graph no two columns share values, so only a column's own form can tell.
    if is_key and _numbers_the_rows(table, first):
        whole = [column for column in whole if column != first]
    if not own.size and len(whole) >= 2 and whole[:2] != [first, second]:
        return whole[0], whole[1]
    return None


def _overlap(first: pa.Array, second: pa.Array) -> _Overlap:
    size = pc.sum(pc.is_in(first, second)).as_py() or 0
    return _Overlap(size, size / max(len(first) + len(second) - size, 1))


def _numbers_the_rows(table: Table, column: int) -> bool:
    """Whether a column is named as an id, or counts up from its first row."""
    if names.fits(names.ID, table.name(column)):
        return True
    numbers = parse_numbers(distinct_values(table.take(np.arange(table.num_rows)[:100]), column))
    return bool((np.diff(numbers) == 1).all())


def _check_no_other_ends(table: Table, ends: Pair) -> None:
    """Columns named start and end may be dates, if two others could as well be the ends."""
    weights = names.columns_named(names.WEIGHT, table.names)
    others = [j for j in table.others([*ends, *weights]) if table.names[j] not in names.INDEX_NAMES]
    if len(others) < 2 or holds_words(table, ends[0]):
        return
    first, second = others[:2]
    share_values = _overlap(distinct_values(table, first), distinct_values(table, second)).size
    are_words = holds_words(table, first) and holds_words(table, second)
    if second < ends[0] or are_words or share_values:
        raise _two_readings(table, ends, (first, second))


def _is_relation(table: Table, before: int, middle: int, after: int) -> bool:
    """Whether a column looks like the "knows" in "ann knows bob"."""
    if not holds_words(table, middle):
        return False
    left, relations, right = (distinct_values(table, j) for j in (before, middle, after))
    if _overlap(relations, left).size or _overlap(relations, right).size:
        return False
    has_few_values = holds_words(table, after) and len(relations) < len(right)
    return has_few_values or _overlap(right, left).size > 0


def _two_readings(table: Table, usual: Pair, rival: Pair) -> InputError:
    return InputError(
        f"The ends of the edges may be in {table.titles(rival)}, and not in {table.titles(usual)}. "
        f"Name the two that hold them, as in --edge-columns {table.as_option(rival)}."
    )
