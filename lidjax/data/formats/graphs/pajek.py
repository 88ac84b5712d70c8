"""Pajek's .net files."""

import re
from pathlib import Path

import networkx as nx

from lidjax.data.disk.files import parsing, read_text
from lidjax.data.formats import delimited
from lidjax.data.limits import check_claimed_nodes
from lidjax.data.objects import from_object
from lidjax.data.part import Part, Request
from lidjax.data.tables import read_table
from lidjax.errors import InputError

_VERTICES = re.compile(
    r"(?im)^\*vertices[ \t]+(?P<count>\d{1,12})(?P<first_mode>[ \t]+\d+)?.*(?P<lines>(\n[^*].*)*)"
)


def read(path: Path, request: Request) -> Part:
    """The nodes go by their names, and those that have none by their numbers."""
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
    if sections.count("vertices") > 1:
        raise InputError("It holds several networks. Save each in a file of its own.")
    text = re.sub(r"(?im)^\*(arcs|edges)\w*.*\n(?=\*)", "", text)  # Drops the empty sections.
    vertices = _VERTICES.search(text)
    if vertices and vertices["first_mode"] and "matrix" in edge_sections:
        raise InputError("A *Matrix of two modes is not read. Save it with *Edges, or as GraphML.")
    if vertices:
        check_claimed_nodes(int(vertices["count"]), len(lines))
        text = text[: vertices.start()] + _all_vertices(vertices) + text[vertices.end() :]
    with parsing("Pajek's format"):
        graph = nx.parse_pajek(text)
    if vertices and int(vertices["count"]) != len(graph):
        raise InputError(
            f"It announces {int(vertices['count']):,} vertices, but has {len(graph):,} different "
            "ones. List each vertex once, with a name of its own."
        )
    return from_object(graph, request).reading("read as Pajek's format")


def _all_vertices(section: re.Match[str]) -> str:
    """The section as NetworkX needs it: one count, and a line with a name for every vertex."""
    lines = section["lines"].split("\n")[1:]
    named = {line.split()[0]: line for line in lines if len(line.split()) > 1}
    numbers = [str(number + 1) for number in range(int(section["count"]))]
    if len(lines) == len(named) == int(section["count"]):
        numbers = list(named)  # Some programs count from 0.
    complete = [named.get(number, f"{number} {number}") for number in numbers]
    return "\n".join([f"*Vertices {section['count']}", *complete])
