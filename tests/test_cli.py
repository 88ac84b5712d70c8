import csv
import json

import numpy as np
import pytest

import lidjax
from lidjax.cli import main


def printed_json(capsys, *arguments):
    assert main(["measure", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_shuffled_csv_files_of_cora_give_its_reference_row(
    shared, benchmark_data, tmp_path, capsys
):
    cora, rng = lidjax.load("cora"), np.random.default_rng(0)
    ids = np.array([f"papier n°{number:05d}" for number in rng.permutation(cora.num_nodes)])
    tables = {
        "edges": np.c_[ids[cora.graph.senders], ids[cora.graph.receivers]],
        "features": np.c_[ids, np.where(cora.features.toarray(), "1", "0")],
        "labels": np.c_[ids, cora.labels],
    }
    for name, table in tables.items():
        lines = (",".join(row) for row in rng.permutation(table).tolist())
        (tmp_path / f"{name}.csv").write_text("\n".join(lines), encoding="utf-8")
    edges, features, labels = (tmp_path / f"{name}.csv" for name in tables)
    found = printed_json(capsys, edges, "--features", features, "--labels", labels)
    with (shared / "reference.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row.pop("dataset") == "cora")
    expected = {"nodes": 2708, "edges": 5278} | {name: float(text) for name, text in row.items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_structure_alone_and_its_files(tmp_path, capsys):
    (tmp_path / "path.txt").write_text("# a path\n1 2\n2 3\n3 4\n4 5\n")
    found = printed_json(capsys, tmp_path / "path.txt", "--out", tmp_path / "out")
    assert found["slid"] == pytest.approx((1 + 0.8 + 2 / 3 + 0.8 + 1) / 5)
    assert (found["edges"], found["flid"], found["label_smoothness"]) == (4, None, None)
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == found


def test_features_alone_that_tie(tmp_path, capsys):
    np.save(tmp_path / "identity.npy", np.eye(8, dtype="f"))
    assert main(["measure", "--features", str(tmp_path / "identity.npy"), "--json"]) == 0
    output = capsys.readouterr()
    found = json.loads(output.out)
    assert (found["flid"], found["flid_valid"], found["slid"]) == (None, 0, None)
    assert "distances tie" in output.err


def test_the_embedded_graph_shows_its_true_dimension(capsys):
    assert printed_json(capsys)["flid_harmonic"] == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["measure", "corra"], "'cora'"),
        (["measure", "absent.csv"], "absent.csv"),
        (["measure", "-k", "0"], "at least 1"),
        (["measure", "-k", "5000"], "Lower k"),
        (["measure", "-r", "1"], "at least 2"),
        (["measure", "-r", "1000000000000"], "at most"),
        (["list", "model"], "'models'"),
    ],
)
def test_bad_input_ends_with_status_2_and_a_message(capsys, arguments, message):
    assert main(arguments) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out


def test_list_names_datasets_models_and_configs(capsys):
    assert main(["list"]) == 0
    assert {"minesweeper", "sage_lstm", "quickstart"} < set(capsys.readouterr().out.split())
