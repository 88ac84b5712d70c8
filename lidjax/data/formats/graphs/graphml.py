"""GraphML."""

import copy
import warnings
from pathlib import Path
from xml.etree.ElementTree import Element

import networkx as nx

from lidjax.data.disk.files import parsing
from lidjax.data.formats.graphs.xml_graphs import as_stream, of_one_kind, read_xml
from lidjax.data.objects import from_object
from lidjax.data.part import Part, Request
from lidjax.errors import InputError

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"


def read(path: Path, request: Request) -> Part:
    with parsing("GraphML"), warnings.catch_warnings(action="ignore"):  # On ports, and key types.
        root = read_xml(path, _NAMESPACE)
        num_graphs = len(root.findall("{*}graph"))
        _spell_out_shared_defaults(root)
        _merge_graphs(root)
        graph = nx.read_graphml(as_stream(root))
    part = from_object(graph, request)
    return part.noting(f"Its {num_graphs:,} graphs were read as one.") if num_graphs > 1 else part


def _spell_out_shared_defaults(root: Element) -> None:
    """NetworkX passes over the default of a key that is for nodes and edges alike."""
    for key in root.findall("{*}key[{*}default]"):
        if key.get("for", "all") == "all":
            for_edges = copy.deepcopy(key)
            for_edges.attrib.update({"for": "edge", "id": f"{key.get('id')} for edges"})
            key.set("for", "node")
            root.append(for_edges)


def _merge_graphs(root: Element) -> None:
    """NetworkX reads only the first graph, and none of those inside a node."""
    graphs = root.findall(".//{*}graph")
    if not graphs:
        raise InputError("It holds no <graph>. Save it again as GraphML.")
    nodes, hyperedges = root.findall(".//{*}node"), root.findall(".//{*}hyperedge")
    if len(graphs) > 1 and len({node.get("id") for node in nodes}) < len(nodes):
        raise InputError(
            f"Its {len(graphs):,} graphs use the same ids for their nodes, so they are not the "
            "parts of one graph. Save each in a file of its own."
        )
    edges, are_directed = [], []
    for graph in graphs:
        default = str(graph.get("edgedefault") == "directed")
        for edge in graph.findall("{*}edge"):
            edges.append(edge)
            are_directed.append(edge.attrib.pop("directed", default).lower() in ("true", "1"))
    for graph in graphs:
        graph.clear()
    graphs[0].set("edgedefault", "directed" if any(are_directed) else "undirected")
    graphs[0].extend([*nodes, *of_one_kind(edges, are_directed), *hyperedges])
    for node in nodes:
        node.attrib.pop("yfiles.foldertype", None)  # It sends NetworkX to look for an inner graph.
