"""From a file or a data frame to a table, and which of its columns is what.

This package imports pyarrow, so other modules import it only once they have a table to read.
"""

from lidjax.data.part import Part, Request
from lidjax.data.tables.edges import read_edges
from lidjax.data.tables.features import read_features
from lidjax.data.tables.labels import read_labels
from lidjax.data.tables.splits import with_splits
from lidjax.data.tables.table import Table, from_frame

__all__ = ["Table", "from_frame", "read_table", "with_splits"]

_READERS = {"edges": read_edges, "features": read_features, "labels": read_labels}


def read_table(table: Table, request: Request) -> Part:
    """Reads a table as edges, as features or as labels."""
    return _READERS[request.role](table, request)
