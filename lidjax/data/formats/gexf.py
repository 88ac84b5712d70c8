"""GEXF, Gephi's format."""

import io
from pathlib import Path

import networkx as nx

from lidjax.data.files import parsing, read_bytes
from lidjax.data.part import Request


def read(path: Path, request: Request) -> nx.Graph:
    content = read_bytes(path).lstrip()
    with parsing("GEXF"):
        graph = nx.read_gexf(io.BytesIO(content))
    for attributes in graph.nodes.values():
        if attributes.get("label") is None:  # NetworkX gives every node this attribute.
            attributes.pop("label", None)
    return graph
