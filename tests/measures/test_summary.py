"""The benchmark graphs against float64 reference values and the LID paper's tables."""

import csv

import numpy as np
import pytest

import lidjax
from lidjax.experiments.lid.common import GRAPHS
from lidjax.report.measurement import measure

PAPER_GRAPHS = [pytest.param(g, marks=() if g == "cora" else pytest.mark.slow) for g in GRAPHS]


@pytest.mark.parametrize("name", [*PAPER_GRAPHS, pytest.param("cornell", marks=pytest.mark.slow)])
def test_the_reference_row(shared, benchmark_data, name):
    with (shared / "reference.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row.pop("dataset") == name)
    summary = measure(lidjax.load(name)).summary
    for column, text in row.items():
        tolerance = 0 if column.endswith("valid") else 1e-3
        assert summary[column] == pytest.approx(float(text), rel=tolerance, abs=0), column


def published_row(shared, table, name):
    text = (shared / "papers" / "lid.txt").read_text().split(f"\nTable {table}.")[1].lower()
    rows = (line.split("\t") for line in text.splitlines())
    return [float(v) for v in next(r for r in rows if r[1:2] == [name.removesuffix("_2020")])[2:]]


@pytest.mark.parametrize("name", PAPER_GRAPHS)
def test_tables_5_and_6(shared, benchmark_data, name):
    measurement = measure(lidjax.load(name), convention="published", k=8)
    distances, options = np.asarray(measurement.distances), {"convention": "published"}
    flids = [lidjax.lid_from_distances(distances[:, :k], **options).value for k in range(2, 9)]
    graph, directed = measurement.graph, measurement.options.directed
    slids = [lidjax.slid(graph, r, directed=directed, **options).value for r in range(2, 6)]
    for found, table in ((flids, 5), (slids, 6)):
        assert np.array(found) == pytest.approx(published_row(shared, table, name), 5e-4, 0.01)
    assert (measurement.summary["flid"], measurement.summary["slid"]) == pytest.approx(
        (float(flids[-1]), float(slids[1])), rel=1e-6
    )


def test_the_published_smoothness_of_cora(benchmark_data):
    cora = lidjax.load("cora_linqs")
    found = lidjax.feature_smoothness(cora.graph, cora.features, convention="published")
    assert found == pytest.approx(0.042564, abs=1e-6)
