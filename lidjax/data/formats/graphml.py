"""GraphML."""

import copy
import io
import re
import warnings
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx

from lidjax.data.files import parsing, read_bytes
from lidjax.data.part import Request


def read(path: Path, request: Request) -> nx.Graph:
    content = read_bytes(path).lstrip()
    with parsing("GraphML"), warnings.catch_warnings(action="ignore"):  # On ports, and key types.
        if re.search(rb"\sdirected\s*=", content):
            content = _without_mixed_edges(content)
        return nx.read_graphml(io.BytesIO(content))


def _without_mixed_edges(content: bytes) -> bytes:
    """NetworkX refuses a mix of directed and undirected edges. Here the latter go both ways."""
    root = ElementTree.fromstring(content)
    for graph in root.findall(".//{*}graph"):
        default = graph.get("edgedefault") == "directed"
        edges = graph.findall("{*}edge")
        stated = [edge.attrib.pop("directed", str(default)) for edge in edges]
        are_directed = [value.lower() in ("true", "1") for value in stated]
        if all(is_directed == default for is_directed in are_directed):
            continue
        graph.set("edgedefault", "directed")
        for edge, is_directed in zip(edges, are_directed, strict=True):
            sender, receiver = edge.attrib["source"], edge.attrib["target"]
            if not is_directed and sender != receiver:
                reverse = copy.deepcopy(edge)
                reverse.attrib.update(source=receiver, target=sender)
                graph.append(reverse)
    return ElementTree.tostring(root)
