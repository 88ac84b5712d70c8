"""Names and numbers as the studies' tables show them."""

import csv
import functools
import math
from importlib import resources
from typing import Any

import numpy as np

from lidjax.report.document import MISSING
from lidjax.report.intervals import mean_interval, with_interval

# Sentences that many captions share.
PUBLISHED_IN_BRACKETS = "Brackets give the published value, and ours minus it."
OVER_SEEDS = "± is the 95% interval over the seeds."

_DISPLAY_NAMES = {
    "citeseer": "CiteSeer",
    "citeseer_linqs": "CiteSeer",
    "cora_linqs": "Cora",
    "pubmed": "PubMed",
    "cornell_2020": "Cornell, 2020",
    "cs": "CS",
    "bgp_small": "BGP small*",
    "bgp": "BGP full*",
    "gcn": "GCN",
    "gat": "GAT",
    "gcnii": "GCNII",
    "splinecnn": "SplineCNN",
    "csgnn": "CS-GNN",
    "mlp": "MLP",
    "sage": "GraphSAGE",
    "sage_gcn": "GraphSAGE, GCN",
    "sage_mean": "GraphSAGE, mean",
    "sage_lstm": "GraphSAGE, LSTM",
    "sage_pool": "GraphSAGE, pool",
    "logistic": "Logistic regression",
    "graphwave": "GraphWave",
    "struc2vec": "struc2vec",
}


def display_name(name: str) -> str:
    """The name of a dataset or a model as a reader knows it, such as "CiteSeer"."""
    return _DISPLAY_NAMES.get(name, name.replace("_", " ").capitalize())


def cell(values: Any, digits: int = 1) -> str:
    """One number, or the mean of several with its 95% interval."""
    return with_interval(np.ravel(values), digits=digits)


def cell_with_published(
    values: Any, table: str, graph: str, column: object, digits: int = 1
) -> str:
    """Our value, the paper's, and the difference, such as "88.2 ± 0.8 (85.06, +3.1)".

    `table`, `graph` and `column` name a row of published.csv.
    """
    ours = cell(values, digits)
    published = _published_values().get((table, graph, str(column)))
    if published is None:
        return f"{ours} (none)"
    mean, _ = mean_interval(np.ravel(values))
    difference = f"{mean - float(published):+z.{digits}f}" if math.isfinite(mean) else MISSING
    return f"{ours} ({published}, {difference})"


@functools.cache
def _published_values() -> dict[tuple[str, ...], str]:
    """The papers' numbers, kept as text so that they show the digits that were printed."""
    text = resources.files(__package__).joinpath("published.csv").read_text("utf-8")
    return {tuple(key): value for *key, value in csv.reader(text.splitlines())}
