"""What GraphML and GEXF allow and NetworkX does not, mended before NetworkX reads them."""

import copy
import io
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from lidjax.data.disk.files import read_bytes


def read_xml(path: Path, namespace: str) -> Element:
    """The document, with `namespace` in place of whichever one its writer used, if any."""
    root = ElementTree.fromstring(read_bytes(path).lstrip())
    own_namespace = root.tag.rpartition("}")[0]
    for element in root.iter():
        prefix, _, name = element.tag.rpartition("}")
        if prefix == own_namespace:
            element.tag = f"{{{namespace}}}{name}"
    return root


def as_stream(root: Element) -> io.BytesIO:
    return io.BytesIO(ElementTree.tostring(root))


def of_one_kind(edges: list[Element], are_directed: Sequence[bool]) -> list[Element]:
    """NetworkX refuses a mix. So beside directed edges, an undirected one gets its reverse."""
    if not any(are_directed):
        return edges
    reverses = []
    for edge, is_directed in zip(edges, are_directed, strict=True):
        sender, receiver = edge.attrib["source"], edge.attrib["target"]
        if not is_directed and sender != receiver:
            reverse = copy.deepcopy(edge)
            reverse.attrib.update(source=receiver, target=sender)
            reverses.append(reverse)
    return edges + reverses
