"""How a model says what it needs from the data, so that no caller has to ask which model it is."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Needs:
    """What a model requires of a task.

    Attributes:
        graph: Whether it cannot run without a graph.
        features: Whether it reads the node features.
        directed: Whether it passes messages only from senders to receivers. The trainer then
            prepares the graph as a directed one.
        weighted: Whether it reads a weight for each edge from the graph's `edges`.
        edge_features: Whether it can read a row of features for each edge from there.
        hops: How far from a node it reads, which is how deep a mini-batch is sampled. None if
            that is not known.
        feature_gain: A factor on the features, where the trainer scales them.
        whole_graph_only: If it cannot train in mini-batches, the message that says why.
        classification_only: If it cannot do other kinds of task, the message that says why.
    """

    graph: bool = True
    features: bool = True
    directed: bool = False
    weighted: bool = False
    edge_features: bool = False
    hops: int | None = None
    feature_gain: float = 1.0
    whole_graph_only: str = ""
    classification_only: str = ""


@dataclasses.dataclass(frozen=True)
class Embedding:
    """A vector for each node that is computed from the graph once, before training.

    The runner caches it, and standardises its columns.

    Attributes:
        name: Its name in the cache. It must cover every option that changes the values.
        compute: Takes the graph, and returns a row for each node.
        unit_rows: Whether the standardised rows are then scaled to length 1.
    """

    name: str
    compute: Callable[[Any], Float[np.ndarray, "nodes columns"]]
    unit_rows: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Derived:
    """What must be computed from a dataset before a model can be trained on it.

    Attributes:
        features: An embedding that takes the place of the node features.
        inputs: Embeddings that the model gets as keyword arguments, by keyword.
        fields: Fields of the model, by name. Each is a function of the graph and the features.
        from_labels: Keyword arguments that stand in for the training labels on another graph,
            where none is known. Each is a function of the training graph and its training labels.
    """

    features: Embedding | None = None
    inputs: Mapping[str, Embedding] = dataclasses.field(default_factory=dict)
    fields: Mapping[str, Callable[[Any, Any], float]] = dataclasses.field(default_factory=dict)
    from_labels: Mapping[str, Callable[[Any, Any], Any]] = dataclasses.field(default_factory=dict)
