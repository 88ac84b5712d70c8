import csv
import dataclasses
import json
import re

import matplotlib.figure
import networkx as nx
import numpy as np
import pytest
from scipy import sparse, spatial, stats

import lidjax
from lidjax.measures.fingerprints import count_copies
from lidjax.report import scales
from lidjax.report.comparison import benchmarks, comparison_blocks
from lidjax.report.document import Figure, Table, as_text
from lidjax.report.figures import render
from lidjax.report.measurement import measure
from lidjax.report.measurement_page import measurement_page
from lidjax.report.overview import summary_table
from lidjax.report.spread import MeasuredNodes, extremes, spread_blocks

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


def with_options(measurement, **changes):
    return dataclasses.replace(
        measurement, options=dataclasses.replace(measurement.options, **changes)
    )


def drawn(figure):
    axes = matplotlib.figure.Figure().add_subplot()
    figure.draw(axes)
    return axes


def words_by_section(measurement):
    """All the text of each section, that of its figures too."""

    def words(block):
        if isinstance(block, Figure):
            axes = drawn(block)
            return f"{block.caption} {axes.get_xlabel()} {axes.get_ylabel()}"
        return as_text(block) if isinstance(block, Table) else getattr(block, "text", block)

    curves = measurement.flid_by_k, measurement.slid_by_r
    page = measurement_page(measurement, measurement.notes, *curves)
    return {section.title: " ".join(map(words, section.blocks)) for section in page.sections}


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


def test_the_summary_shows_the_valid_share_beside_each_mean(measurement):
    shares = {row[0]: row[2] for row in summary_table(measurement).rows if row[2]}
    assert shares == {"FLID (k = 4)": "75.0%", "SLID (r = 3)": "91.7%"}


def test_each_oddity_gets_a_warning_with_its_count(measurement):
    note, *on_dimension, ties, copies, isolated, unlabelled, forecast = measurement.notes
    assert "Too few rows: 23 distinct rows" in on_dimension[0]
    assert note == r"edges.csv: the column \x1b[31mweight was ignored."
    assert "6 nodes (25.0%)" in ties and "distances tie" in ties
    assert "2 nodes (8.3%) are exact copies" in copies
    assert "2 nodes (8.3%) are isolated" in isolated
    assert "missing for 3 nodes (12.5%)" in unlabelled
    assert "needs 30 labels and has 21" in forecast


def test_copies_are_counted_however_the_rows_are_stored():
    x = np.array([[0.0, 1], [-0.0, 1], [1, 0], [0, 0], [0, 0], [2, 0]])
    stored_zeros = sparse.csr_array(([1, 1, 0, 1, 0, 2], [1, 1, 0, 0, 1, 0], [0, 1, 3, 4, 5, 5, 6]))
    assert count_copies(x) == count_copies(sparse.csr_array(x)) == count_copies(stored_zeros) == 4


def test_flid_against_k_matches_plain_numpy(dataset, measurement):
    curve = measurement.flid_by_k
    ms = [flid_by_hand(dataset.features, k) for k in curve.sizes]
    assert curve.sizes == [2, 4, 8, 12, 20]
    assert curve.num_valid == [np.count_nonzero(m) for m in ms]
    np.testing.assert_allclose(curve.values, [np.mean(1 / m[m > 0]) for m in ms], rtol=1e-3)


def test_slid_against_r_matches_networkx(dataset, measurement):
    expected = [np.mean(list(slid_by_hand(dataset, r).values())) for r in (2, 3, 4, 5, 6)]
    np.testing.assert_allclose(measurement.slid_by_r.values, expected, rtol=1e-5)


def test_a_large_graph_is_sampled_and_follows_edges_as_asked(dataset, measurement, monkeypatch):
    monkeypatch.setattr(scales, "_MAX_NODES_UNSAMPLED", 0)
    monkeypatch.setattr(scales, "SAMPLE", 24)  # Every node, so that the answer is known.
    curve = with_options(measurement, directed=True).slid_by_r
    expected = [np.mean(list(slid_by_hand(dataset, r, nx.DiGraph).values())) for r in curve.sizes]
    np.testing.assert_allclose(curve.values, expected, rtol=1e-5)


def test_embeddings_have_rows_and_nothing_of_a_graph(measured):
    words = words_by_section(measured(graph=None, notes=()))
    assert "Features: FLID" in words
    assert not re.search("node|edge|SLID", " ".join([*words, *words.values()]), re.IGNORECASE)


def test_structure_alone_has_nothing_of_features(measured):
    structure = measured(features=None, labels=None)
    assert [row[0] for row in summary_table(structure).rows] == ["Nodes", "Edges", "SLID (r = 3)"]
    assert "FLID" not in " ".join(words_by_section(structure).values())


def test_the_table_has_one_dimension_and_names_only_the_k_that_was_asked_for(measurement):
    text = str(with_options(measurement, k=20))
    assert re.findall(r"k = \d+", text) == ["k = 20"]
    assert sum("dimension" in line.lower() for line in text.splitlines()) == 1


def test_an_estimator_that_ignores_k_is_shown_without_it(measurement):
    twonn = with_options(measurement, estimator="twonn")
    assert "k = " not in str(twonn) and "larger k" not in " ".join(twonn.notes)


def test_one_column_in_larger_units_is_named_until_the_columns_are_scaled():
    x = np.random.default_rng(0).normal(size=(24, 6)).astype(np.float32)
    x[:, 2] *= 1000
    plain, scaled = measure(features=x), measure(features=x, scaling="standard")
    assert "column 3 (counting from 1) decides the neighbours" in " ".join(plain.notes)
    assert "decides the neighbours" not in " ".join(scaled.notes)
    expected = 1 / flid_by_hand(stats.zscore(x), 4)
    np.testing.assert_allclose(scaled.per_node["flid"], expected, rtol=1e-3)


def test_with_no_valid_node_the_report_says_why(measured):
    no_edges = lidjax.as_graph((np.zeros(0, int), np.zeros(0, int)), num_nodes=24)
    alike = measured(graph=None, features=np.zeros((24, 6), np.float32))
    apart = measured(graph=no_edges, features=None, labels=None)
    for measurement, cause in ((alike, "fewer than 5 rows differ"), (apart, "(100%) are isolated")):
        assert summary_table(measurement).rows[-1][1:3] == ["–", "0%"]
        assert cause in " ".join(measurement.notes)
        assert "The warnings say why" in " ".join(words_by_section(measurement).values())
    assert "24 rows (100%) are all zero" in alike.notes[-3]


def test_the_published_curves_pass_through_the_published_values(measured):
    published = measured("published", labels=None)
    flid, slid = published.flid_by_k, published.slid_by_r
    assert flid.values[flid.sizes.index(4)] == pytest.approx(published.summary["flid"])
    assert slid.values[slid.sizes.index(3)] == pytest.approx(published.summary["slid"])
    assert "Dimension" not in words_by_section(published)


@pytest.mark.parametrize(
    ("change", "left_out"),
    [
        ({"k": 5}, {"FLID"}),
        ({"metric": "cosine"}, {"FLID"}),
        ({"estimator": "mom"}, {"FLID"}),
        ({"scaling": "rows"}, {"FLID", "Feature smoothness"}),
        ({"r": 4}, {"SLID"}),
        ({"directed": True}, {"SLID"}),
        ({"convention": "published"}, {"FLID", "SLID", "Feature smoothness", "Label smoothness"}),
    ],
)
def test_only_like_is_compared_with_the_benchmarks(measurement, change, left_out):
    def compared(measurement):
        return set(comparison_blocks(measurement)[-1].header)

    assert compared(measurement) - compared(with_options(measurement, **change)) == left_out


def test_a_benchmark_is_ranked_among_the_others(dataset, measurement):
    named = dataclasses.replace(dataset, name="cora")
    cora = dataclasses.replace(measurement, dataset=named, summary=benchmarks()["cora"])
    ranks = next(block for block in comparison_blocks(cora) if isinstance(block, Table))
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
    nodes = MeasuredNodes(noun="node", ids=np.arange(13).astype(str))
    listed = [int(row[1]) for row in extremes("FLID", values, nodes).rows]
    assert listed == [12, 11, 10, 9, 8, 5, 4, 3, 2, 1]
    values[4:] = np.nan
    assert [row[1] for row in extremes("FLID", values, nodes).rows] == ["3", "2", "1"]


def test_a_million_nodes_in_thousands_of_classes_make_small_figures():
    labels = np.minimum(np.arange(10**6) // 100, 4999)
    values = np.where(labels == 0, np.nan, 1.0 + labels)
    nodes = MeasuredNodes(noun="node", ids=np.empty(10**6, "U1"), labels=labels)
    *figures, table = spread_blocks("FLID", values, nodes)
    assert table.rows[:2] == [["4999", "500,100", "100%", "5,000"], ["0", "100", "0%", "–"]]
    assert "12 largest of 5,000" in table.caption and len(table.rows) == 12
    assert all(len(render(figure)[0]) < 40_000 for figure in figures)


@pytest.mark.parametrize(
    ("values", "scales"),
    [
        (np.linspace(5, 9, 1000), ("linear", "linear")),
        (np.r_[np.linspace(5, 9, 1000), 60], ("log", "linear")),
        (np.r_[np.linspace(5, 9, 100_000), 60], ("log", "log")),
    ],
)
def test_a_heavy_tail_gets_log_axes(values, scales):
    [figure] = spread_blocks("FLID", values, MeasuredNodes(noun="row", ids=values))
    axes = drawn(figure)
    assert (axes.get_xscale(), axes.get_yscale()) == scales
