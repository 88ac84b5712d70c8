"""The first run: measure a graph, then train on it with and without the RLID penalty."""

import dataclasses
from collections.abc import Sequence

from lidjax.data.synthetic import MANIFOLD_DIMENSION
from lidjax.report.document import Page, Section, Table, number
from lidjax.report.measurement import measure
from lidjax.report.overview import summary_table
from lidjax.runs.config.configuration import Config, section
from lidjax.runs.jobs import Row
from lidjax.runs.train import experiment as training
from lidjax.runs.train.recipe import load_dataset

groups, run, describe_inputs = training.groups, training.run, training.describe_inputs


def report(config: Config, rows: Sequence[Row]) -> Page:
    """The training report, after the measures of the graph."""
    dataset = load_dataset(section(config, "data"))
    if config["data.task"] != "classification":  # The measures of labels need classes.
        dataset = dataclasses.replace(dataset, labels=None, class_names=())
    measurement = measure(dataset, forecast=False)
    tables = [summary_table(measurement)]
    if dataset.name == "synthetic":
        header = ("True dimension of the features", "Estimated dimension")
        estimate = number(measurement.summary["dimension"])
        tables.append(Table(header, [(str(MANIFOLD_DIMENSION), estimate)]))
    sections = [Section("The graph", tables), *training.report(config, rows).sections]
    return Page(f"Measuring and training on {dataset.name}", sections)
