import dataclasses

import numpy as np
import pytest

import lidjax
from lidjax.report.measurement import measure

MARKUP = "<script>console.error('ran')</script><img src=x.png>"


@pytest.fixture(scope="session")
def dataset():
    """24 nodes with one of each oddity, and text that could act on a page, a plot or a terminal.

    Nodes 0 to 5 are equally far apart, so they tie. Nodes 6 and 7 are copies. Nodes 0 to 21 form
    a path with two chords, and 22 and 23 are isolated. Nodes 1 to 3 have no label.
    """
    x = np.random.default_rng(0).normal(100, 1, (24, 6)).astype(np.float32)
    x[:6], x[7] = np.eye(6), x[6]
    labels = np.arange(24, dtype=np.int32) % 4
    labels[1:4] = -1
    edges = np.array([*range(21), 0, 5]), np.array([*range(1, 22), 9, 15])
    return lidjax.Dataset(
        name=f"$x^$ {MARKUP}{'W' * 300}",
        node_ids=np.array(["007", "=1+1", "Zoë", *(f"{'M' * 200}{i}" for i in range(3, 24))]),
        graph=lidjax.as_graph(edges, num_nodes=24),
        features=x,
        labels=labels,
        class_names=(MARKUP, r"_$\frac$", "机器学习" * 40, "\x1b[2J\x00"),
        notes=("edges.csv: the column \x1b[31mweight was ignored.",),
    )


@pytest.fixture(scope="session")
def measured(dataset):
    """Measures the dataset with some parts replaced. One shape throughout keeps compiling short."""

    def measured(convention="equation", **parts):
        changed = dataclasses.replace(dataset, **parts)
        return measure(changed, convention=convention)

    return measured


@pytest.fixture(scope="session")
def measurement(measured):
    return measured()


@pytest.fixture(scope="session")
def measurement_folder(measurement, tmp_path_factory):
    folder = tmp_path_factory.mktemp("measurement")
    measurement.write(folder)
    return folder
