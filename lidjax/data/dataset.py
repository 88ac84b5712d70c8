"""What `lidjax.load` returns."""

import dataclasses
from typing import TypeAlias

import jax
import jraph
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy import sparse

Features: TypeAlias = Float[np.ndarray, "nodes columns"] | sparse.csr_array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Split:
    """Disjoint masks over the nodes."""

    train: Bool[np.ndarray | jax.Array, "nodes"]
    val: Bool[np.ndarray | jax.Array, "nodes"]
    test: Bool[np.ndarray | jax.Array, "nodes"]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """A graph with its features and labels, on the host. A part that the source lacks is None."""

    name: str
    node_ids: Shaped[np.ndarray, "nodes"]  # Text: the source's own id for each row.
    graph: jraph.GraphsTuple | None = None  # Edges as stored, with direction and loops.
    features: Features | None = None
    labels: Int[np.ndarray, "nodes"] | None = None  # Indices into class_names; -1 is unknown.
    class_names: tuple[str, ...] = ()
    splits: tuple[Split, ...] = ()  # The publisher's own.
    notes: tuple[str, ...] = ()  # What a reader of any result should know about the data.

    @property
    def num_nodes(self) -> int:
        return len(self.node_ids)
