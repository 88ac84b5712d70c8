import csv
import json
import re
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import spatial, stats

import lidjax
from lidjax.cli import main, progress
from lidjax.cli import measure as measure_command
from lidjax.measures import summary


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


def test_the_flags_reach_the_measures(tmp_path, capsys):
    x = np.random.default_rng(0).normal(3, [1, 2, 3, 4, 5, 6], (24, 6)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    flags = ["--scaling", "standard", "--metric", "cosine", "--estimator", "mle_unbiased", "-k", 6]
    found = printed_json(capsys, "--features", tmp_path / "x.npy", *flags)
    chords = np.sqrt(2 * spatial.distance.cdist(stats.zscore(x), stats.zscore(x), "cosine"))
    nearest = np.sort(chords, axis=1)[:, 1:8]
    expected = np.mean(5 / np.log(nearest[:, -1:] / nearest[:, :-1]).sum(axis=1))
    assert found["flid"] == pytest.approx(expected, rel=1e-3)


def test_the_reading_flags_reach_the_reader_and_weights_count_when_asked(tmp_path, capsys):
    (tmp_path / "edges.csv").write_text("calls,left,right\n5,a,b\n1,b,c\n1,c,d\n1,d,e\n")
    (tmp_path / "nodes.csv").write_text("id,hue,team\na,x,p\nb,x,q\nc,y,q\nd,y,q\ne,y,q\n")
    arguments = [str(tmp_path / "edges.csv"), "--labels", str(tmp_path / "nodes.csv")]
    arguments += ["--edge-columns", "left,right", "--weight-column", "calls"]
    arguments += ["--label-column", "team"]
    assert main(["measure", *arguments]) == 0
    output = capsys.readouterr()
    assert "read edges.csv" in output.err and "'team'" in output.err
    assert "0.250" in output.out and "--weighted" in output.out
    assert printed_json(capsys, *arguments, "--weighted")["label_smoothness"] == pytest.approx(
        5 / 8
    )


def test_ids_name_the_rows_of_a_matrix(tmp_path):
    x = np.random.default_rng(0).normal(size=(24, 6)).astype(np.float32)
    words = [f"word {number}" for number in range(24)]
    (tmp_path / "words.txt").write_text("\n".join(words))
    named = lidjax.measure(features=x, ids=tmp_path / "words.txt").per_node
    plain = lidjax.measure(features=x).per_node["flid"]
    assert dict(zip(named["id"], named["flid"], strict=True)) == dict(
        zip(words, plain, strict=True)
    )


def test_rows_are_sampled_only_when_the_search_of_all_would_be_slow(monkeypatch):
    x = lidjax.load("synthetic").features
    monkeypatch.setattr(summary, "MOST_EXACT", 999)
    monkeypatch.setattr(summary, "SAMPLE", 300)
    assert len(lidjax.measure(features=x).nodes) == 1000

    monkeypatch.setattr(summary, "_MAX_SEARCH_COST", 0)
    assert lidjax.measure(features=x).summary["sample"] == 300
    assert len(lidjax.measure(features=x, exact=True).nodes) == 1000
    approximate = lidjax.measure(features=x, recall=0.9)
    assert len(approximate.nodes) == 1000 and approximate.summary["recall"] >= 0.9
    assert "of the true neighbours" in str(approximate)


def test_each_long_search_shows_a_bar_and_a_short_one_none(monkeypatch, capsys):
    def search_twice():
        with progress.search_progress_bars() as show:
            for share in (0.1, 0.5, 1.0, 0.2, 0.3):
                show(share)
        return capsys.readouterr().err

    assert not search_twice()
    monkeypatch.setattr(progress, "_LOG_INTERVAL_SECONDS", 0)
    assert re.findall(r"(\d+)%", search_twice()) == ["10", "10", "50", "100", "20", "20", "30"]


def test_the_embedded_graph_shows_its_true_dimension(capsys):
    found = printed_json(capsys)
    assert found["flid_harmonic"] == pytest.approx(6, rel=0.1)
    assert found["dimension_low"] < 6 < found["dimension_high"] < 7.5
    assert found["dimension_level"] is True and type(found["dimension_k"]) is int


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["measure", "corra"], "'cora'"),
        (["measure", "absent.csv"], "absent.csv"),
        (["measure", "-k", "0"], "at least 1"),
        (["measure", "-k", "5000"], "Lower k"),
        (["measure", "-r", "1"], "at least 2"),
        (["measure", "-r", "1000000000000"], "at most"),
        (["measure", "--estimator", "mel"], "'mle'"),
        (["measure", "--convention", "published", "--scaling", "rows"], "own scaling"),
        (["measure", "--metric", "jaccard", "--scaling", "standard"], "Leave out the scaling"),
        (["measure", "--weighted"], "--weight-column"),
        (["measure", "--recall", "95"], "at most 1"),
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


@pytest.mark.parametrize("library", [np, jnp], ids=["numpy", "xla"])
def test_running_out_of_memory_ends_with_a_remedy(library, monkeypatch, capsys):
    def allocate_petabytes(*arguments, **options):
        np.asarray(library.zeros((10**8, 10**7), np.float32))

    monkeypatch.setattr(measure_command, "load", allocate_petabytes)
    assert main(["measure"]) == 1
    assert "not enough memory" in capsys.readouterr().err


def test_a_bug_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr(measure_command, "load", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["measure"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs ulimit")
def test_a_limit_on_file_size_ends_with_a_remedy_and_no_partial_file(tmp_path):
    (tmp_path / "path.txt").write_text("".join(f"{i} {i + 1}\n" for i in range(200)))
    script = 'ulimit -f 3; exec "$0" -B -m lidjax measure "$1/path.txt" --out "$1/out"'
    ended = subprocess.run(["sh", "-c", script, sys.executable, tmp_path], capture_output=True)
    assert ended.returncode == 1
    assert b"ulimit -f" in ended.stderr and b"Traceback" not in ended.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["summary.json"]
