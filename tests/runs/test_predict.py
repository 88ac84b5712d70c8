"""A trained run keeps its split and its preparation, and predicts by node id."""

import dataclasses
import shutil

import numpy as np
import pytest
from scipy import sparse, special

import lidjax
from lidjax import training
from lidjax.cli import main
from lidjax.runs.train import preparation

CLASSES = ["ant", "bee", "cat"]


def predict(*arguments):
    return main(["predict", "runs/a", *arguments])


def ids_in(run, part):
    return set(run.dataset.node_ids[getattr(run.split, part)].tolist())


def gcn_by_hand(run, dataset, x):
    adjacency = np.eye(dataset.num_nodes)
    adjacency[dataset.graph.senders, dataset.graph.receivers] = 1
    adjacency = np.maximum(adjacency, adjacency.T)
    scale = adjacency.sum(axis=1) ** -0.5
    adjacency, params = scale[:, None] * adjacency * scale, run.variables["params"]
    hidden = np.maximum(adjacency @ x @ params["layer_0"]["kernel"] + params["layer_0_bias"], 0)
    return adjacency @ hidden @ params["layer_1"]["kernel"] + params["layer_1_bias"], hidden


def test_a_grown_graph_is_scaled_as_in_training_whatever_its_order(trained):
    edges = trained.write_edges("grown.csv", range(80))
    features = trained.write_features("more.csv", range(79, -1, -1), columns=(2, 0, 1))
    assert predict(edges, "--features", features, "--out=out.csv", "--embeddings=h.csv") == 0

    dataset = lidjax.load(edges, features=trained.write_features("plain.csv", range(80)))
    before = trained.features[:60]
    x = (dataset.features - before.mean(axis=0)) / before.std(axis=0)
    logits, hidden = gcn_by_hand(training.load_run("runs/a"), dataset, x)

    rows = trained.read("out.csv")
    assert list(rows[0]) == ["id", "prediction", *CLASSES]
    order = [dataset.node_ids.tolist().index(row["id"]) for row in rows]
    probabilities = [[float(row[name]) for name in CLASSES] for row in rows]
    np.testing.assert_allclose(probabilities, special.softmax(logits, axis=1)[order], atol=1e-4)
    embeddings = [list(map(float, list(row.values())[1:])) for row in trained.read("h.csv")]
    np.testing.assert_allclose(embeddings, hidden[order], atol=1e-4)
    assert all(row["prediction"] == CLASSES[int(row["id"][1:]) % 3] for row in rows)


def test_columns_are_matched_by_name_and_a_missing_one_is_named(trained):
    run = training.load_run("runs/a")
    data = run.dataset
    wider = dataclasses.replace(
        data,
        features=sparse.csr_array(np.c_[np.ones(60), data.features[:, ::-1]]),
        feature_names=("extra", *data.feature_names[::-1]),
    )
    found = run.predict(wider)
    np.testing.assert_allclose(found.logits, run.predict().logits, atol=1e-5)
    assert "'extra'" in found.notes[0]
    assert found.by_id()["n4"] == "bee"

    with pytest.raises(lidjax.InputError, match="lack: 'height'"):
        run.predict(features=trained.write_features("few.csv", range(60), columns=(0, 2)))
    unnamed = dataclasses.replace(data, features=data.features[:, :2], feature_names=())
    with pytest.raises(lidjax.InputError, match=r"3 features .* has 2"):
        run.predict(unnamed)
    with pytest.raises(lidjax.InputError, match="needs edges"):
        run.predict(dataclasses.replace(data, graph=None))


def test_a_run_keeps_its_split_and_says_when_its_labels_changed(trained, capsys):
    before = training.load_run("runs/a")
    labels = trained.path / "labels.csv"
    labels.write_text(labels.read_text().replace("n0,ant", "n0,").replace("n4,bee", "n4,aardvark"))
    trained.write_features("features.csv", range(59, -1, -1))  # The same, in another order.
    with pytest.warns(UserWarning, match=r"has changed .* in its labels\."):
        after = training.load_run("runs/a")
    for part in ("train", "val", "test"):
        assert ids_in(after, part) == ids_in(before, part)
    assert after.predict(after.dataset).by_id() == before.predict(before.dataset).by_id()

    assert predict("--out=out.csv") == 0
    assert "The data has changed" in capsys.readouterr().err
    assert trained.run("--config.train.stop_on=loss", "--config.seeds=2") == 2
    assert "data files have changed" in capsys.readouterr().err


@pytest.mark.filterwarnings("error")
def test_a_run_opens_from_elsewhere_after_it_or_its_project_moved(trained, tmp_path, monkeypatch):
    expected = training.load_run("runs/a").predict().logits
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    alone = shutil.copytree(trained.path / "runs/a", "alone")
    np.testing.assert_array_equal(training.load_run(alone).predict().logits, expected)
    moved = trained.path.rename(tmp_path / "moved")
    np.testing.assert_array_equal(training.load_run(moved / "runs/a").predict().logits, expected)


def test_a_run_resumes_under_other_paths_to_the_same_files(trained, monkeypatch):
    monkeypatch.delattr("lidjax.runs.train.experiment.run")
    monkeypatch.chdir("runs")
    paths = ["source=../edges.csv", "features=../features.csv", "labels=../labels.csv"]
    flags = [f"--config.data.{path}" for path in paths]
    assert trained.run("--config.train.stop_on=loss", *flags, workdir="a") == 0


def test_a_run_predicts_on_new_data_once_its_own_is_gone(trained):
    dataset = lidjax.load("edges.csv", features="features.csv")
    expected = training.load_run("runs/a").predict().logits
    (trained.path / "features.csv").unlink()
    with pytest.warns(UserWarning, match="Cannot find the run's training data"):
        run = training.load_run("runs/a")
    np.testing.assert_allclose(run.predict(dataset).logits, expected, atol=1e-5)
    with pytest.raises(lidjax.InputError, match=r"features\.csv"):
        run.predict()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out=labels.csv"], "is an input"),
        (["new.csv", "--out=new.csv"], "is an input"),
        (["--out=out.csv", "--embeddings=features.csv"], "is an input"),
        (["--out=runs/a/results.csv"], "another command"),
        (["--out=runs/a/jobs/x.csv"], "another command"),
        (["--out=out.csv", "--embeddings=./out.csv"], "same file"),
        (["--out=out.xlsx"], "writes .csv"),
        (["--out=out.csv", "--seed=7"], "0 trained runs"),
        (["--out=out.csv", "--where=train.epoch=3"], "train.epochs"),
    ],
)
def test_predict_overwrites_nothing_and_explains_bad_input(trained, capsys, flags, message):
    trained.write_edges("new.csv", range(60))
    files = {path: path.read_bytes() for path in trained.path.rglob("*.csv")}
    assert predict(*flags) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in trained.path.rglob("*.csv")} == files


def test_csgnn_keeps_its_topology_and_both_smoothness_values(project, monkeypatch):
    def embed(embedding, dataset):  # Cheap, and different at each call.
        return np.random.default_rng(len(calls.append(0) or calls)).normal(size=(60, 4))

    calls = []
    monkeypatch.setattr(preparation, "_cached_embedding", embed)
    assert project.run("--config=train:csgnn", "--config.model.hidden=4") == 0
    run = training.load_run("runs/a")
    expected = run.predict(run.dataset)
    [row] = project.read("runs/a/results.csv")
    correct = expected.logits.argmax(axis=1) == run.dataset.labels
    assert correct[run.split.test].mean() == pytest.approx(float(row["test_accuracy"]))

    reordered = run.predict(features=project.write_features("new.csv", range(59, -1, -1)))
    np.testing.assert_allclose(reordered.logits[::-1], expected.logits, atol=1e-4)
    assert len(calls) == 1

    # Under new ids no label is known, and the share of neighbours to drop must come from training.
    stored = run.saved.trained_on.preparation.embeddings["topology-2"]
    monkeypatch.setattr(preparation, "_cached_embedding", lambda *_: stored)
    renamed = dataclasses.replace(run.dataset, node_ids=run.dataset.node_ids + "-copy")
    np.testing.assert_allclose(run.predict(renamed).logits, expected.logits, atol=1e-4)


@pytest.mark.slow
def test_a_method_that_is_tied_to_its_graph_refuses_another(project):
    assert project.run("--config=train:label_propagation", workdir="spread") == 0
    assert project.run("--config=train:graphwave", workdir="embedded") == 0
    spread, embedded = training.load_run("spread"), training.load_run("embedded")
    grown = lidjax.load(project.write_edges("grown.csv", range(63)))
    assert spread.predict(grown).by_id()["n61"] == "bee"
    with pytest.raises(lidjax.InputError, match="none of their ids"):
        spread.predict(dataclasses.replace(grown, node_ids=grown.node_ids + "-copy"))
    with pytest.raises(lidjax.InputError, match="Train it on the new graph"):
        embedded.predict(grown)


def test_regression_predicts_in_the_labels_units(project):
    heights = project.features[:60, 1]
    project.write(
        "labels.csv", ["id", "inches"], zip(project.ids, heights / 2.54 - 21, strict=False)
    )
    flags = ["--config=train:logistic", "--config.data.task=regression", "--config.train.score=mae"]
    assert project.run(*flags, "--config.train.epochs=200") == 0
    [row] = project.read("runs/a/results.csv")
    assert float(row["test_r2"]) > 0.999
    assert float(row["test_mae"]) < 0.05

    assert (
        predict("--features", project.write_features("new.csv", range(60, 80)), "--out=o.csv") == 0
    )
    found = [float(row["prediction"]) for row in project.read("o.csv")]
    np.testing.assert_allclose(found, project.features[60:, 1] / 2.54 - 21, atol=0.1)


@pytest.mark.slow
def test_a_multilabel_run_names_every_label_of_a_node(project):
    rows = [(f"n{node}", int(node % 3 != 0), int(node % 3 == 2)) for node in range(60)]
    project.write("labels.csv", ["id", "big", "furry"], rows)
    flags = ["--config=train:logistic", "--config.data.task=multilabel"]
    assert project.run(*flags, "--config.train.stop_on=loss") == 0
    assert predict("--out=out.csv") == 0
    rows = project.read("out.csv")
    assert list(rows[0]) == ["id", "prediction", "big", "furry"]
    expected = [["", "big", "big;furry"][int(row["id"][1:]) % 3] for row in rows]
    assert np.mean([row["prediction"] for row in rows] == np.array(expected)) > 0.9


@pytest.mark.slow
def test_new_files_are_coded_with_the_categories_and_medians_of_training(project):
    towns = ["Oslo", "Lima", "Pune"]
    rows = [(f"n{node}", node, towns[node % 3], CLASSES[node % 3]) for node in range(61)]
    project.write("table.csv", ["key", "age", "town", "kind"], rows)
    data = ["source=", "labels=", "features=table.csv", "id_column=key", "label_column=kind"]
    flags = [f"--config.data.{field}" for field in (*data, "one_hot=town", "fill_median=true")]
    assert project.run("--config=train:logistic", *flags) == 0

    rows = [("Lima", "gap", ""), ("Lima", "median", 30), ("Lima", "old", 1000)]
    found = training.load_run("runs/a").predict(
        features=project.write("new.csv", ["town", "key", "age"], rows)
    )
    assert found.by_id()["gap"] == "bee"
    np.testing.assert_array_equal(found.logits[0], found.logits[1])


def test_a_named_split_is_trained_on_and_new_files_may_have_any_other_columns(project):
    parts = ["train"] * 6 + ["val"] * 3 + ["test"] * 3
    rows = [(f"n{node}", node % 3, parts[node], CLASSES[node % 3]) for node in range(12)]
    project.write("table.csv", ["id", "zone", "part", "kind"], rows)
    data = ["source=", "labels=", "features=table.csv", "label_column=kind", "one_hot=zone"]
    flags = [f"--config.data.{field}" for field in (*data, "split_column=part")]
    assert project.run("--config=train:logistic", *flags) == 0

    run = training.load_run("runs/a")
    assert ids_in(run, "val") == {"n6", "n7", "n8"}
    rows = [("n0", "0.0", "3 kids", ""), ("n1", "1.0", "4", 1.5)]
    found = run.predict(features=project.write("new.csv", ["id", "zone", "remark", "gap"], rows))
    np.testing.assert_allclose(found.logits, run.predict().logits[:2], atol=1e-5)
