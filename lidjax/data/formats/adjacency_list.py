"""Adjacency lists: a node, and then its neighbours, on each line."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from lidjax.data.dataset import Dataset
from lidjax.data.files import read_text
from lidjax.data.part import Request
from lidjax.data.tables.edges import from_ends
from lidjax.data.tables.rows import Rows
from lidjax.data.tables.text import split_lines, split_rows


def read(path: Path, request: Request) -> Dataset:
    lines = split_lines(read_text(path))
    # A lone node has no separator at all, so the lines cannot vote on it.
    lines = pc.replace_substring_regex(lines, r"^\s*[#%].*|[,;]|:(\s|$)", " ")
    rows = split_rows(lines, " ")
    return from_lists(rows.after(0) if request.has_header else rows, first_neighbor=1)


def from_lists(rows: Rows, first_neighbor: int) -> Dataset:
    """An edge from each row's first cell to each of its cells from `first_neighbor` on."""
    degrees = np.maximum(rows.lengths - first_neighbor, 0)
    row_of_edge = np.repeat(np.arange(len(rows)), degrees)
    rank_in_row = np.arange(len(row_of_edge)) - (np.cumsum(degrees) - degrees)[row_of_edge]
    senders = rows.cells.take(rows.starts[row_of_edge])
    receivers = rows.cells.take(rows.starts[row_of_edge] + first_neighbor + rank_in_row)
    is_edge = pc.not_equal(receivers, "")
    return from_ends(senders.filter(is_edge), receivers.filter(is_edge), rows.column(0))
