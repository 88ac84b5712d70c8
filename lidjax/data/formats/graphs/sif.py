"""Cytoscape's simple interaction format: a node, a relation and its targets on each line."""

from pathlib import Path

from lidjax.data.dataset import Dataset
from lidjax.data.disk.files import read_text
from lidjax.data.formats.graphs.adjacency_list import from_lists
from lidjax.data.part import Request
from lidjax.data.tables.text import split_lines, split_rows
from lidjax.errors import InputError


def read(path: Path, request: Request) -> Dataset:
    text = read_text(path)
    rows = split_rows(
        split_lines(text), "\t" if "\t" in text else " "
    )  # With tabs, names have spaces.
    if (lacks_a_target := rows.lengths == 2).any():
        raise InputError(
            f"{rows.quote(int(lacks_a_target.argmax()))} has a relation but no target. Complete "
            "it, or give --graph-format text if each line is a pair of nodes."
        )
    return from_lists(rows, first_neighbor=2)
