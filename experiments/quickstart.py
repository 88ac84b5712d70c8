"""The first run: measure a graph, then train on it with and without the RLID penalty."""

from collections.abc import Sequence

from lidjax.data.synthetic import MANIFOLD_DIMENSION
from lidjax.experiments import train
from lidjax.measures.summary import measure
from lidjax.report.document import Page, Section, Table, number
from lidjax.report.measurement import summary_table
from lidjax.runs.checkpoints import section
from lidjax.runs.recipe import load_dataset
from lidjax.runs.runner import Config, Row

groups, run = train.groups, train.run


def report(config: Config, rows: Sequence[Row]) -> Page:
    dataset = load_dataset(section(config, "data"))
    measurement = measure(dataset)
    blocks = [summary_table(measurement)]
    if dataset.name == "synthetic":
        estimate = number(measurement.summary["flid_harmonic"])
        header = ("True dimension of the features", "Harmonic FLID")
        blocks.append(Table(header, [(str(MANIFOLD_DIMENSION), estimate)]))
    sections = [Section("The graph", blocks), *train.report(config, rows).sections]
    return Page(f"{dataset.name}: measured, then learnt", sections)
