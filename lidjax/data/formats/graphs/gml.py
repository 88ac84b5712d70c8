"""GML, the Graph Modelling Language."""

import re
from pathlib import Path

import networkx as nx

from lidjax.data.disk.files import parsing, read_text
from lidjax.data.part import Request

# NetworkX needs the point in 1.0e-05, and would read igraph's 1e-05 as 1. Strings are left alone.
_EXPONENT = re.compile(r'"[^"]*"|(?<![\w.])(\d+)(?=[eE][-+]?\d)')


def read(path: Path, request: Request) -> nx.Graph:
    """The nodes go by their labels if each has its own, and otherwise by their numbers."""
    text = _EXPONENT.sub(lambda found: f"{found[1]}.0" if found[1] else found[0], read_text(path))
    if "multigraph" not in text:  # Published files repeat edges, which NetworkX would refuse.
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    with parsing("GML"):
        graph = nx.parse_gml(text, label=None)
        labels = nx.get_node_attributes(graph, "label")
        if request.options.id_column == "id":
            nx.set_node_attributes(graph, {node: node for node in graph}, "id")
        elif len(set(map(str, labels.values()))) == len(graph) and not request.options.id_column:
            for attributes in graph.nodes.values():
                del attributes["label"]
            return nx.relabel_nodes(graph, {node: str(label) for node, label in labels.items()})
    return graph
