"""NetworkX's own list of edges, in which each line ends in a dict: a b {'weight': 2}."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lidjax.data.tables.table import Table

_EDGE = re.compile(r"[^#{]+([ \t,;|])\{('.*)?\}")
_KEY = re.compile(r"[{ ]'([^']+)': ")


def as_networkx_edges(lines: pa.Array) -> Table | None:
    """The ends and a column for each attribute, or None if the lines are not in this form."""
    first = pc.index(pc.match_substring_regex(lines[:1000], r"^\s*[^#\s]"), True).as_py()
    if first < 0 or not (edge := _EDGE.fullmatch(lines[first].as_py().strip())):
        return None
    lines = pc.utf8_trim_whitespace(lines)
    rows = np.flatnonzero(pc.match_substring_regex(lines, "^[^#]"))
    end, separator = f"[^{edge[1]}]+", f"[{edge[1]}]+"
    pattern = rf"^(?P<u>{end}){separator}(?P<v>{end}){separator}(?P<attributes>\{{.*\}})$"
    fields = pc.extract_regex(lines.take(rows), pattern)
    if fields.null_count:
        return None  # The reader of tables names the line.

    senders, receivers, attributes = fields.flatten()
    keys = dict.fromkeys(
        key for cell in pc.unique(attributes) for key in _KEY.findall(cell.as_py())
    )
    names = sorted(keys, key=lambda key: key != "weight")  # So that the weights are column 3.
    columns = [senders, receivers, *(_values(attributes, name) for name in names)]
    layout = ("NetworkX's list of edges",)
    return Table(columns, ["source", "target", *names], rows + 1, edge[1], layout=layout)


def _values(attributes: pa.Array, key: str) -> pa.Array:
    """One attribute of each edge, as text. As in NetworkX, an edge without a weight has 1."""
    pattern = rf"[{{ ]'\Q{key}\E': (?:np\.\w+\()?'?(?P<value>[^,}})']*)"
    (values,) = pc.extract_regex(attributes, pattern).flatten()
    return values.fill_null("1" if key == "weight" else "")
