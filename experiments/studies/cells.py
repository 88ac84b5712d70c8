"""Names and numbers as the tables show them, beside the published ones."""

import csv
import functools
import math
from importlib import resources
from typing import Any

import numpy as np

from lidjax.report.document import MISSING
from lidjax.report.intervals import mean_interval, with_interval

BESIDE = "Brackets hold the published value, and ours minus it."
OVER_SEEDS = "± is the 95% interval over the seeds."

_NAMES = {
    "citeseer": "CiteSeer",
    "citeseer_linqs": "CiteSeer",
    "cora_linqs": "Cora",
    "pubmed": "PubMed",
    "cornell_2020": "Cornell",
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
    return _NAMES.get(name, name.replace("_", " ").capitalize())


shown = display_name


def cell(values: Any, digits: int = 1) -> str:
    """One number, or the mean of several with its interval."""
    return with_interval(np.ravel(values), digits=digits)


def beside(values: Any, table: str, graph: str, column: object, digits: int = 1) -> str:
    """Such as "88.2 ± 0.8 (85.06, +3.1)"."""
    theirs = _published().get((table, graph, str(column)))
    if theirs is None:
        return f"{cell(values, digits)} (none)"
    difference = mean_interval(np.ravel(values))[0] - float(theirs)
    gap = f"{difference:+z.{digits}f}" if math.isfinite(difference) else MISSING
    return f"{cell(values, digits)} ({theirs}, {gap})"


@functools.cache
def _published() -> dict[tuple[str, ...], str]:
    text = resources.files(__package__).joinpath("published.csv").read_text("utf-8")
    return {tuple(key): value for *key, value in csv.reader(text.splitlines())}
