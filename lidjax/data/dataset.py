"""What `lidjax.load` returns."""

import dataclasses
from pathlib import Path
from typing import Any, TypeAlias

import jax
import jraph
import numpy as np
from jaxtyping import Bool, Float, Shaped
from scipy import sparse

Features: TypeAlias = Float[np.ndarray, "nodes columns"] | sparse.csr_array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Split:
    """Three disjoint masks over the nodes. `load` and the trainer also take arrays of indices.

    Attributes:
        train: The nodes whose labels a model may learn from.
        val: The nodes on which settings and the best epoch are chosen.
        test: The nodes on which the result is reported.

    >>> import numpy as np, lidjax
    >>> node = np.arange(10)
    >>> split = lidjax.Split(train=node < 6, val=(node >= 6) & (node < 8), test=node >= 8)
    >>> int(split.val.sum())
    2
    """

    train: Bool[np.ndarray | jax.Array, "nodes"]
    val: Bool[np.ndarray | jax.Array, "nodes"]
    test: Bool[np.ndarray | jax.Array, "nodes"]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """A graph with its features and labels, on the host. A part that the source lacks is None.

    Attributes:
        name: The published name, or that of the file.
        node_ids: The source's own id for each row, as text.
        graph: The edges as stored, with their direction and self-loops. Its `edges` holds the
            `edge_features`, if there are any.
        features: A row for each node, dense or sparse.
        labels: For each node an index into `class_names`, or -1 if its class is unknown. For
            regression they are [nodes, targets] floats with NaN for unknown, and for a multi-label
            task [nodes, targets] of 0 and 1 with -1 for unknown.
        class_names: The name of each class, or of each target.
        splits: The publisher's own splits, or those that were given to `load`.
        split_columns: The names of the columns of the nodes' tables that held them.
        notes: What a reader of any result should know about the data.
        edge_weights: A weight for each edge of `graph`, if the source has weights.
        feature_names: The name of each column of `features`. Empty if the source names none.
        feature_coding: The categories of the one-hot columns and the medians that fill gaps, as
            plain values. Pass it to `load` to code new files in the same way.
        readings: A sentence for each file or table, which says how it was read.
        files: The absolute path of every file that was read.
        edge_feature_names: The name of each column of `edge_features`, if the source names them.

    >>> import lidjax
    >>> data = lidjax.load(([0, 1], [1, 2]), labels=["cat", "dog", "cat"])
    >>> data.num_nodes, data.class_names, data.labels.tolist()
    (3, ('cat', 'dog'), [0, 1, 0])
    """

    name: str
    node_ids: Shaped[np.ndarray, "nodes"]
    graph: jraph.GraphsTuple | None = None
    features: Features | None = None
    labels: Shaped[np.ndarray, "nodes ..."] | None = None
    class_names: tuple[str, ...] = ()
    splits: tuple[Split, ...] = ()
    split_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    edge_weights: Float[np.ndarray, "edges"] | None = None
    feature_names: tuple[str, ...] = ()
    feature_coding: dict[str, Any] = dataclasses.field(default_factory=dict)
    readings: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    edge_feature_names: tuple[str, ...] = ()

    @property
    def num_nodes(self) -> int:
        """The number of nodes."""
        return len(self.node_ids)

    @property
    def edge_features(self) -> Float[np.ndarray, "edges columns"] | None:
        """A row for each edge of `graph`, or None."""
        edges: Any = None if self.graph is None else self.graph.edges
        return edges if getattr(edges, "ndim", 0) == 2 else None
