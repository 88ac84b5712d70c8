import csv
import dataclasses
import json

import matplotlib.figure
import networkx as nx
import numpy as np
import pytest
from scipy import sparse, spatial

import lidjax
from lidjax.report import scales
from lidjax.report.advice import advice_tables
from lidjax.report.diagnostics import count_copies
from lidjax.report.document import Figure, Table
from lidjax.report.figures import render
from lidjax.report.measurement import data_warnings, measurement_sections, summary_table
from lidjax.report.spread import extremes, spread_blocks
from lidjax.report.standing import benchmarks, standing_blocks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def flid_by_hand(x, k):
    """Each row's m, whose reciprocal is its FLID."""
    nearest = np.array([np.sort(row[row > 0])[: k + 1] for row in spatial.distance.cdist(x, x)])
    return np.log(nearest[:, -1:] / nearest[:, :-1]).mean(axis=1)


def slid_by_hand(dataset, r, kind=nx.Graph):
    """By node, for those that reach any other."""
    graph = kind(zip(dataset.graph.senders.tolist(), dataset.graph.receivers.tolist(), strict=True))
    hops = {n: list(nx.single_source_shortest_path_length(graph, n, r).values())[1:] for n in graph}
    return {node: 1 / (r - np.mean(found)) for node, found in hops.items() if found}


def drawn_titles(measurement):
    """The titles of the sections, once every figure has been drawn without an error."""
    sections = measurement_sections(measurement)
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Figure):
            block.draw(matplotlib.figure.Figure().add_subplot())
    return [section.title for section in sections]


def test_the_files_hold_the_summary_and_each_nodes_values(dataset, measurement, measurement_folder):
    assert json.loads((measurement_folder / "summary.json").read_text()) == measurement.summary
    with (measurement_folder / "nodes.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["id"] for row in rows] == ["007", "'=1+1", *dataset.node_ids[2:]]
    assert [row["label"] for row in rows[1:8]] == ["", "", "", *dataset.class_names]
    assert [row["degree"] for row in rows[-4:]] == ["2", "1", "0", "0"]
    assert [row["flid"] for row in rows[:6]] + [row["slid"] for row in rows[22:]] == [""] * 8
    flids = [float(row["flid"]) for row in rows[6:]]
    np.testing.assert_allclose(flids, 1 / flid_by_hand(dataset.features, 4)[6:], rtol=1e-4)
    slids = {node: float(row["slid"]) for node, row in enumerate(rows[:22])}
    assert slids == pytest.approx(slid_by_hand(dataset, 3))
    assert len(list(measurement_folder.glob("figures/*.pdf"))) == 8


def test_the_summary_shows_the_valid_share_beside_each_mean(measurement):
    shares = {row[0]: row[2] for row in summary_table(measurement).rows if row[2]}
    assert shares == {"FLID": "75.0%", "Harmonic FLID": "75.0%", "SLID": "91.7%"}


def test_each_oddity_gets_a_warning_with_its_count(measurement):
    note, ties, copies, isolated, unlabelled = data_warnings(measurement)
    assert note == r"edges.csv: the column \x1b[31mweight was ignored."
    assert "6 nodes (25.0%)" in ties and "distances tie" in ties
    assert "2 nodes (8.3%) are exact copies" in copies
    assert "2 nodes (8.3%) are isolated" in isolated
    assert "missing for 3 nodes (12.5%)" in unlabelled


def test_copies_are_counted_however_the_rows_are_stored():
    x = np.array([[0.0, 1], [-0.0, 1], [1, 0], [0, 0], [0, 0], [2, 0]])
    stored_zeros = sparse.csr_array(([1, 1, 0, 1, 0, 2], [1, 1, 0, 0, 1, 0], [0, 1, 3, 4, 5, 5, 6]))
    assert count_copies(x) == count_copies(sparse.csr_array(x)) == count_copies(stored_zeros) == 4


def test_flid_against_k_matches_plain_numpy(dataset, measurement):
    trend = scales.flid_against_k(measurement)
    ms = [flid_by_hand(dataset.features, k) for k in trend.steps]
    assert trend.steps[-1] + 1 == scales.MOST_NEIGHBORS
    assert trend.valid == [np.count_nonzero(m) for m in ms]
    np.testing.assert_allclose(trend.lines["FLID"], [np.mean(1 / m[m > 0]) for m in ms], rtol=1e-3)
    np.testing.assert_allclose(trend.lines["Harmonic FLID"], [1 / m.mean() for m in ms], rtol=1e-3)


def test_slid_against_r_matches_networkx(dataset, measurement):
    trend = scales.slid_against_r(measurement)
    expected = [np.mean(list(slid_by_hand(dataset, r).values())) for r in (2, 3, 4, 5, 6)]
    np.testing.assert_allclose(trend.lines["SLID"], expected, rtol=1e-5)


def test_a_large_graph_is_sampled_and_follows_edges_as_asked(dataset, measurement, monkeypatch):
    monkeypatch.setattr(scales, "_MOST_FOLLOWED", 0)
    monkeypatch.setattr(scales, "_SAMPLE", 24)  # Every node, so that the answer is known.
    trend = scales.slid_against_r(dataclasses.replace(measurement, directed=True))
    expected = [np.mean(list(slid_by_hand(dataset, r, nx.DiGraph).values())) for r in trend.steps]
    np.testing.assert_allclose(trend.lines["SLID"], expected, rtol=1e-5)


def test_features_alone_and_structure_alone_leave_out_the_rest(measured):
    features, structure = measured(graph=None, labels=None), measured(features=None, labels=None)
    assert [row[0] for row in summary_table(features).rows] == ["Nodes", "FLID", "Harmonic FLID"]
    assert [row[0] for row in summary_table(structure).rows] == ["Nodes", "Edges", "SLID"]
    assert set(drawn_titles(features)) ^ set(drawn_titles(structure)) == {
        "Features: FLID",
        "Structure: SLID",
    }


@pytest.mark.parametrize(("homophily", "answers"), [(0.7, ["yes", "no"]), (-0.2, ["no", "yes"])])
def test_advice_comes_with_its_record(measurement, measured, homophily, answers):
    summary = measurement.summary | {"adjusted_homophily": homophily}
    [table] = advice_tables(dataclasses.replace(measurement, summary=summary))
    assert [row[1] for row in table.rows] == answers
    assert all(" of 15 (" in row[-1] for row in table.rows)
    assert advice_tables(measured(labels=None)) == []


def test_with_no_valid_node_the_report_says_why(measured):
    no_edges = lidjax.as_graph((np.zeros(0, int), np.zeros(0, int)), num_nodes=24)
    alike = measured(graph=None, features=np.zeros((24, 6), np.float32))
    apart = measured(graph=no_edges, features=None, labels=None)
    for measurement, cause in ((alike, "fewer than 5 rows differ"), (apart, "(100%) are isolated")):
        assert summary_table(measurement).rows[-1][1:] == ["–", "0%", "undefined: no node is valid"]
        assert cause in " ".join(data_warnings(measurement))
        assert len(drawn_titles(measurement)) == 3
    assert "24 nodes (100%) are all zero" in data_warnings(alike)[-2]


def test_the_published_curves_pass_through_the_published_values(measured):
    published = measured("published", labels=None)
    flid, slid = scales.flid_against_k(published), scales.slid_against_r(published)
    assert list(flid.lines) == ["FLID"]
    assert flid.lines["FLID"][flid.steps.index(4)] == pytest.approx(published.summary["flid"])
    assert slid.lines["SLID"][slid.steps.index(3)] == pytest.approx(published.summary["slid"])
    assert "Features: FLID" in drawn_titles(published)


@pytest.mark.parametrize(
    ("change", "left_out"),
    [
        ({"k": 5}, {"FLID", "Harmonic FLID"}),
        ({"r": 4}, {"SLID"}),
        ({"directed": True}, {"SLID"}),
        (
            {"convention": "published"},
            {"FLID", "Harmonic FLID", "SLID", "Feature smoothness", "Label smoothness"},
        ),
    ],
)
def test_only_like_is_compared_with_the_benchmarks(measurement, change, left_out):
    def compared(measurement):
        return set(standing_blocks(measurement)[-1].header)

    assert compared(measurement) - compared(dataclasses.replace(measurement, **change)) == left_out


def test_a_benchmark_is_ranked_among_the_others(dataset, measurement):
    named = dataclasses.replace(dataset, name="cora")
    cora = dataclasses.replace(measurement, dataset=named, summary=benchmarks()["cora"])
    ranks = next(block for block in standing_blocks(cora) if isinstance(block, Table))
    assert ["SLID", "3.90 (100%)", "1 of 12", "chameleon"] in ranks.rows


def test_the_benchmarks_figures_are_the_reference_values(shared):
    expected = {}
    for row in csv.DictReader((shared / "reference.csv").read_text().splitlines()):
        name = row.pop("dataset")
        with np.load(shared / "data" / "graphs" / f"{name}.npz") as stored:
            row["nodes"] = stored["adj_shape"][0]
        expected[name] = {key: float(value) for key, value in row.items()}
    assert benchmarks() == expected


def test_extremes_skip_invalid_nodes_and_list_none_twice():
    values = np.array([np.nan, *range(1, 13)])
    dataset = lidjax.Dataset(name="", node_ids=np.arange(13).astype(str))
    listed = [int(row[1]) for row in extremes("FLID", values, dataset, None).rows]
    assert listed == [12, 11, 10, 9, 8, 5, 4, 3, 2, 1]
    values[4:] = np.nan
    assert [row[1] for row in extremes("FLID", values, dataset, None).rows] == ["3", "2", "1"]


def test_a_million_nodes_in_thousands_of_classes_make_small_figures():
    labels = np.minimum(np.arange(10**6) // 100, 4999)
    values = np.where(labels == 0, np.nan, 1.0 + labels)
    dataset = lidjax.Dataset(name="", node_ids=np.empty(10**6, "U1"), labels=labels)
    *figures, table = spread_blocks("FLID", values, dataset)
    assert table.rows[:2] == [["4999", "500,100", "100%", "5,000"], ["0", "100", "0%", "–"]]
    assert "12 largest of 5,000" in table.caption and len(table.rows) == 12
    assert all(len(render(figure)[0]) < 40_000 for figure in figures)
