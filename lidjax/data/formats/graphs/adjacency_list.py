"""Adjacency lists: a node, and then its neighbours, on each line."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from lidjax.data.dataset import Dataset
from lidjax.data.disk.files import read_text, suffix
from lidjax.data.formats.unread import refuse_by_content
from lidjax.data.part import Request
from lidjax.data.tables.edges import from_ends
from lidjax.data.tables.rows import Rows
from lidjax.data.tables.text import split_lines, split_rows
from lidjax.errors import InputError


def read(path: Path, request: Request) -> Dataset:
    text = read_text(path)
    refuse_by_content(text, suffix(path))
    # As in NetworkX, # starts a comment anywhere, though not inside quotes.
    lines = pc.replace_substring_regex(split_lines(text), r'^((?:[^"#]|"[^"]*")*)#.*', r"\1")
    # A lone node has no separator at all, so the lines cannot vote on it.
    lines = pc.replace_substring_regex(lines, r"^\s*%.*|[,;]|:(\s|$)", " ")
    rows = split_rows(lines, " ")
    if request.has_header is None:
        _check_first_row_is_no_count(rows)
    return from_lists(rows.after(0) if request.has_header else rows, first_neighbor=1)


def _check_first_row_is_no_count(rows: Rows) -> None:
    """A first line such as "6 7", above six lines, may give the numbers of nodes and edges."""
    first, num_below = rows.row(0), len(rows) - 1
    num_neighbors = int((rows.lengths[1:] - 1).sum())
    edge_counts = ([str(num_neighbors)], [str(num_neighbors // 2)])
    if first[0] == str(num_below) and first[1:] in edge_counts and num_below > 2:
        raise InputError(
            f"{rows.quote(0)} may be a node's line, or count the nodes and edges. "
            "Skip it with --header edges, or keep it with --no-header edges."
        )


def from_lists(rows: Rows, first_neighbor: int) -> Dataset:
    """An edge from each row's first cell to each of its cells from `first_neighbor` on."""
    degrees = np.maximum(rows.lengths - first_neighbor, 0)
    row_of_edge = np.repeat(np.arange(len(rows)), degrees)
    rank_in_row = np.arange(len(row_of_edge)) - (np.cumsum(degrees) - degrees)[row_of_edge]
    senders = rows.cells.take(rows.starts[row_of_edge])
    receivers = rows.cells.take(rows.starts[row_of_edge] + first_neighbor + rank_in_row)
    is_edge = pc.not_equal(receivers, "")
    return from_ends(senders.filter(is_edge), receivers.filter(is_edge), rows.column(0))
