"""GEXF, Gephi's format."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import networkx as nx

from lidjax.data.disk.files import parsing
from lidjax.data.formats.graphs.xml_graphs import as_stream, of_one_kind, read_xml
from lidjax.data.part import Request
from lidjax.errors import InputError

_NAMESPACE = "http://www.gexf.net/1.2draft"
# NetworkX overwrites an attribute titled "label" with the node's caption, unless it is renamed.
_OWN_LABEL = "the attribute titled label"


def read(path: Path, request: Request) -> nx.Graph:
    with parsing("GEXF"):
        root = read_xml(path, _NAMESPACE)
        own_labels = root.findall(".//{*}attributes[@class='node']/{*}attribute[@title='label']")
        for attribute in own_labels:
            attribute.set("title", _OWN_LABEL)
        _gather_edges(root)
        graph = nx.read_gexf(as_stream(root))
    for attributes in (graph.graph.get("node_default", {}), *graph.nodes.values()):
        caption = attributes.pop("label", None)
        label = attributes.pop(_OWN_LABEL, None) if own_labels else caption
        if label is not None:
            attributes["label"] = label
    return graph


def _gather_edges(root: Element) -> None:
    """NetworkX reads only the first list of edges, and none of those inside a node."""
    graph = root.find("{*}graph")
    if graph is None:
        raise InputError("It holds no <graph>. Save it again as GEXF.")
    edges = graph.findall(".//{*}edge")
    default = graph.get("defaultedgetype", "undirected")
    are_directed = [edge.attrib.pop("type", default) == "directed" for edge in edges]
    graph.set("defaultedgetype", "directed" if any(are_directed) else "undirected")
    for old_list in graph.findall("{*}edges"):
        graph.remove(old_list)
    SubElement(graph, f"{{{_NAMESPACE}}}edges").extend(of_one_kind(edges, are_directed))
