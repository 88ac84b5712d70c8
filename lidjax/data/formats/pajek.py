"""Pajek's .net files."""

import re
from pathlib import Path

import networkx as nx

from lidjax.data.files import parsing, read_text
from lidjax.data.formats import delimited
from lidjax.data.part import Part, Request
from lidjax.data.tables import read_table
from lidjax.errors import InputError


def read(path: Path, request: Request) -> nx.Graph | Part:
    """The nodes go by their names."""
    lines = [line.strip() for line in read_text(path).split("\n")]
    lines = [line for line in lines if line and not line.startswith("%")]
    if not lines or not lines[0].startswith("*"):  # Plain edge lists have this suffix too.
        return read_table(delimited.read(path, request), request)

    text = "\n".join(lines)
    # NetworkX reads all lines after the first heading of edges as edges of that one kind.
    sections = re.findall(r"(?m)^\*(\w+).*\n(?=[^*])", text.lower())
    edge_sections = set(sections) - {"network", "vertices"}
    if len(edge_sections) > 1 or not edge_sections <= {"edges", "arcs", "matrix"}:
        raise InputError(
            f"It has the sections {', '.join(sorted(edge_sections))}, but only one of *Edges, "
            "*Arcs and *Matrix can be read. Save it with one of these, or as GraphML."
        )
    without_empty_sections = re.sub(r"(?im)^\*(arcs|edges)\w*.*\n(?=\*)", "", text)
    with parsing("Pajek's format"):
        graph = nx.parse_pajek(without_empty_sections)
    stated = re.search(r"(?im)^\*vertices\s+(\d{1,12})", text)
    if stated and int(stated[1]) != len(graph):
        raise InputError(
            f"It announces {int(stated[1]):,} vertices, but has {len(graph):,} different ones. "
            "List each vertex once, with a name of its own."
        )
    return graph
