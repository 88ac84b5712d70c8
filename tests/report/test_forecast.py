import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import lidjax
from lidjax import cli
from lidjax.data.synthetic import manifold_graph
from lidjax.measures.forecast import of_dataset

DATA = manifold_graph(300)


def test_the_text_and_the_json_lead_with_the_forecast_of_the_function():
    result = lidjax.measure(DATA)
    found = lidjax.forecast(DATA.graph, DATA.features, DATA.labels, train_share=0.6)
    text = " ".join(str(result).split("\n\n")[0].split())
    assert text.startswith("Trained on 60% of the labels, expect a test accuracy of ")
    assert f"accuracy of {float(found.scores['mlp']):.0%}" in text
    assert f"the edges add {100 * found.gain:.1f} points" in text

    summary = json.loads(json.dumps(result.summary))
    assert next(iter(summary.items())) == ("forecast_score", "accuracy")
    for key, value in found.scores.items():
        assert summary[f"forecast_{key}"] == value
        assert [summary[f"forecast_{key}_{end}"] for end in ("low", "high")] == list(
            found.intervals[key]
        )
    assert summary["edge_gain_low"] < summary["edge_gain"] == found.gain < summary["edge_gain_high"]


def test_the_folder_has_the_figure_and_the_columns_and_can_be_replaced(tmp_path):
    result = lidjax.measure(DATA.graph, labels=DATA.labels)
    result.write(tmp_path)
    page, nodes = (tmp_path / "report.html").read_text("utf-8"), pd.read_csv(tmp_path / "nodes.csv")
    assert page.index("expect a test accuracy") < page.index("undirected, without loops")
    assert "statistics of the degrees" in page and "Labels read" in page
    assert (tmp_path / "figures" / "forecast.png").exists()
    assert nodes["edge_gain"].mean() == pytest.approx(result.summary["edge_gain"], abs=1e-5)
    expected = lidjax.node_homophily(DATA.graph, DATA.labels)
    np.testing.assert_allclose(nodes["homophily"], expected, rtol=1e-5)

    lidjax.measure(([0, 1], [1, 2])).write(tmp_path)
    assert not (tmp_path / "figures" / "forecast.png").exists()


def test_no_forecast_skips_it(capsys):
    assert cli.main(["measure", "synthetic", "--no-forecast", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["forecast_mlp"] is summary["edge_gain"] is None
    assert str(lidjax.measure(DATA, forecast=False)).startswith("Measure ")


def test_a_given_split_hides_the_other_labels_from_the_forecast():
    parts = np.array(["train", "val", "test"])[np.arange(300) % 3]

    def measured(labels):
        table = pd.DataFrame({"id": range(300), "label": labels, "split": parts})
        return lidjax.measure(DATA.graph, features=DATA.features, labels=table)

    result, with_wrong_labels = map(measured, (DATA.labels, DATA.labels * (parts == "train")))
    assert result.forecast.labelled == 100 and str(result).startswith("Trained on the given split")
    for key in of_dataset.FORECAST_KEYS:
        assert result.summary[key] == with_wrong_labels.summary[key] is not None


def test_a_publishers_split_is_ignored_as_in_training():
    split = lidjax.training.per_class_split(DATA.labels, 0)
    published = dataclasses.replace(DATA, name="cora", splits=(split,))
    assert lidjax.measure(published).forecast.labelled == 300


def test_a_large_graph_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(of_dataset, "_MOST_NODES", 200)
    monkeypatch.setattr(of_dataset, "_SAMPLE", 100)
    assert "sample of 100 labels" in " ".join(lidjax.measure(DATA).notes)
    assert lidjax.measure(DATA, exact=True).forecast.labelled == 300


def test_too_few_labels_get_a_note_and_no_number():
    result = lidjax.measure(([0, 1], [1, 2]), labels=["a", "a", "b"])
    assert "There is no forecast" in result.notes[-1] and str(result).startswith("Measure ")
    assert result.summary["forecast_best"] is None and "edge_gain" not in result.per_node


def test_without_a_graph_only_the_mlp_is_forecast():
    result = lidjax.measure(features=DATA.features, labels=DATA.labels)
    assert "from an MLP. A constant guess" in " ".join(str(result).split())
    assert result.summary["forecast_best"] == result.summary["forecast_mlp"] > 0.5
    assert result.summary["forecast_gcn"] is result.summary["edge_gain"] is None
