"""Turns a dataset into a model's inputs, in a way that can be repeated on other data."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from scipy import sparse

from lidjax.data import transforms
from lidjax.data.dataset import Dataset, Features
from lidjax.data.disk.cache import cached
from lidjax.errors import check_choice
from lidjax.models.needs import Derived, Embedding

ColumnScale = Float[np.ndarray, "2 columns"]  # What to subtract, and what to divide by.


@dataclasses.dataclass(frozen=True)
class Preparation:
    """What was computed from the training data, and must not be computed anew from other data.

    Attributes:
        scales: For each standardised matrix, by name, the mean and the spread of its columns.
        embeddings: The embeddings of the graph before scaling, by name. They hold for that graph
            only.
        model_fields: Fields of the model that are measured on the data, such as CS-GNN's λ_f.
    """

    scales: Mapping[str, ColumnScale] = dataclasses.field(default_factory=dict)
    embeddings: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    model_fields: Mapping[str, float] = dataclasses.field(default_factory=dict)


def prepare_inputs(
    dataset: Dataset, scaling: str, derived: Derived, known: Preparation
) -> tuple[Features, np.ndarray | None, dict[str, np.ndarray], Preparation]:
    """The features, those of the edges, the model's other inputs by keyword, and their making.

    Args:
        dataset: Without features, it gets statistics of its degrees in their place.
        scaling: The config's `data.scaling`.
        derived: What the model asks to have computed.
        known: What training found. Whatever it lacks is computed from `dataset`.
    """
    check_choice("data.scaling", scaling, transforms.SCALINGS)
    scales, embeddings = dict(known.scales), dict(known.embeddings)

    def standardize(name: str, x: Features) -> np.ndarray:
        dense = sparse.csr_array(x).toarray() if sparse.issparse(x) else np.asarray(x)
        if name not in scales:
            scales[name] = _column_scale(dense)
        mean, spread = scales[name]
        return ((dense - mean) / spread).astype(np.float32)

    def embed(embedding: Embedding) -> np.ndarray:
        if embedding.name not in embeddings:
            embeddings[embedding.name] = _cached_embedding(embedding, dataset)
        rows = standardize(embedding.name, embeddings[embedding.name])
        return _with_unit_length(rows) if embedding.unit_rows else rows

    x: Features
    if derived.features is not None:
        x = embed(derived.features)
    elif dataset.features is None:
        x = standardize("degrees", transforms.degree_statistics(dataset.graph))
    elif scaling == "standard":
        x = standardize("features", dataset.features)
    else:
        x = transforms.SCALINGS[scaling](dataset.features)  # These treat each row by itself.
    edge_features = dataset.edge_features
    if edge_features is not None and len(edge_features) and scaling in ("auto", "standard"):
        edge_features = standardize("edge_features", edge_features)
    inputs = {keyword: embed(embedding) for keyword, embedding in derived.inputs.items()}

    model_fields = dict(known.model_fields)
    for name, measure in derived.fields.items():
        if name not in model_fields:
            model_fields[name] = float(measure(dataset.graph, x))
    return x, edge_features, inputs, Preparation(scales, embeddings, model_fields)


def _column_scale(x: Float[np.ndarray, "nodes columns"]) -> ColumnScale:
    mean, spread = x.mean(axis=0), x.std(axis=0)
    spread = np.where(spread > 0, spread, 1)
    # Rounding can give a constant column a tiny spread, which would blow up any new value. Such a
    # column is only shifted, to where dividing by that spread puts it.
    rounding = 4 * np.finfo(mean.dtype).eps * abs(mean)  # Such as 0.3 beside 0.1 + 0.2.
    is_constant = np.ptp(x.astype(mean.dtype, copy=False), axis=0) <= rounding
    shift = np.where(is_constant, x[0] - (x[0] - mean) / spread, mean)
    return np.stack([shift, np.where(is_constant, 1, spread)])


def _cached_embedding(embedding: Embedding, dataset: Dataset) -> np.ndarray:
    adjacency = transforms.simple_adjacency(dataset.graph)
    content = (adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int64))
    return cached(f"{embedding.name}-v1", content, lambda: embedding.compute(dataset.graph))


def _with_unit_length(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, 1)
