import csv
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats

from lidjax.cli import main
from lidjax.configs import beyond, papers
from lidjax.data.dataset import Dataset
from lidjax.data.graph import as_graph
from lidjax.data.splits import random_split
from lidjax.experiments import papers as programme
from lidjax.experiments.beyond import advice
from lidjax.experiments.lid import accuracy, geometric, graphs, ranks
from lidjax.experiments.studies import claims, publish, registry, sources
from lidjax.experiments.studies.cells import beside
from lidjax.experiments.studies.lab import Lab, Runs, best_on_validation
from lidjax.report.advice import RULES
from lidjax.runs.checkpoints import section
from lidjax.runs.configuration import flatten

DOCS = Path(__file__).parents[2] / "docs"


def statuses(workdir):
    with (workdir / "results.csv").open(encoding="utf-8-sig") as file:
        return [row["status"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("config", "studies"),
    [
        ("papers", "lid"),
        ("papers", "smoothness"),
        pytest.param("beyond", "", marks=pytest.mark.slow),
    ],
)
def test_every_study_runs_on_tiny_graphs(config, studies, tmp_path):
    chosen = [f"--config.studies={studies}"] * bool(studies)
    assert main(["run", f"--config={config}:smoke", *chosen, f"--workdir={tmp_path}"]) == 0
    assert set(statuses(tmp_path)) == {"ok"}
    assert "Not in order" not in (tmp_path / "report.html").read_text("utf-8")


def test_a_failed_job_is_shown_and_tried_again(tmp_path, monkeypatch):
    def structure(dataset):
        if "texas" in broken and dataset is sources.load_source("tiny texas"):
            raise MemoryError("no room")
        return dict.fromkeys(("published", "equation"), np.full(len(graphs._STEPS), 0.5))

    broken = ["texas"]
    monkeypatch.setitem(registry._FUNCTIONS, "lid.graphs:structure", structure)
    monkeypatch.setattr(graphs, "structure", structure)
    command = ["run", "--config=papers:smoke", "--config.studies=lid.powers"]
    assert main([*command, f"--workdir={tmp_path}"]) == 1
    assert sorted(statuses(tmp_path)) == ["failed: MemoryError: no room", *["ok"] * 11]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "failed: MemoryError: no room" in page
    assert "not judged" in page

    broken.clear()
    assert main([*command, f"--workdir={tmp_path}"]) == 0
    publish.main(str(tmp_path / "powers.md"), str(tmp_path))
    assert "(published) | holds | 0.50 (0.50 to 0.50)" in (tmp_path / "powers.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("name", sorted(path.stem for path in DOCS.glob("results/*.jsonl")))
def test_a_page_of_the_manual_follows_from_its_results(name):
    text, figures = publish.as_markdown(DOCS / f"{name}.md")
    assert text == (DOCS / f"{name}.md").read_text("utf-8")
    assert "Not in order" not in text
    assert all((DOCS / "figures" / f"{figure.name}.svg").is_file() for figure in figures)


def test_the_advice_given_is_the_advice_fitted():
    config, *rows = map(json.loads, (DOCS / "results/advice.jsonl").read_text("utf-8").splitlines())
    lab = Lab(section(config, "budget"), {row["job"]: row for row in rows})
    assert advice.chosen_rules(advice.cases_of(lab)) == RULES
    lost = {row[0]: float(row[-1].split()[0]) for row in advice.study(lab).blocks[1].rows}
    assert lost["Always GraphSAGE"] < lost["Homophily alone"]  # As the advice's caption says.


def test_the_full_budget_has_the_papers_settings():
    groups = programme.groups(flatten(papers.get_config("full")))
    specs = [job.spec for job in itertools.chain(*groups)]
    assert {s["model.layers"] for s in specs if s.get("model.name") == "gcnii"} == {8, 16, 32, 64}
    assert {s["train.batch_size"] for s in specs if s.get("model.name") == "csgnn"} == {512}
    assert papers.get_config("cpu").budget.seeds >= 3 <= beyond.get_config("cpu").budget.seeds


def test_an_unknown_study_is_refused(tmp_path, capsys):
    assert (
        main(["run", "--config=papers", "--config.studies=lid.rank", f"--workdir={tmp_path}"]) == 2
    )
    assert "lid.ranks" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.1, 0.9, "holds"),
        (-0.1, 0.9, "too close to tell"),
        (0.5, 1.5, "too close to tell"),
        (-1, 0, "fails"),
        (1, 2, "fails"),
        (math.nan, math.nan, "not judged"),
    ],
)
def test_a_verdict_rests_on_the_whole_interval(low, high, verdict):
    assert claims.Claim("", "", ((low + high) / 2, low, high), above=0, below=1).verdict == verdict


def test_the_intervals_of_claims():
    values = [1.0, 2.0, 4.0]
    assert claims.interval_of_mean(values)[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert claims.interval_of_ratio(values)[0] == pytest.approx(2)
    assert claims.interval_of_share([1] * 9) == pytest.approx((1, 0.025 ** (1 / 9), 1))
    assert np.isnan(claims.interval_of_mean([1, 2, math.nan])).all()


def test_each_seed_chooses_on_validation_alone():
    first = Runs([{"val": 0.9, "test": 0.1}, {"val": 0.5, "test": 0.9}])
    second = Runs([{"val": 0.8, "test": 0.9}, {"val": 0.6, "test": 0.2}])
    assert best_on_validation([first, second]).test == pytest.approx([10, 20])
    assert np.isnan(best_on_validation([first, Runs([{}, {}])]).test).all()


def test_a_cell_stands_beside_the_published_one():
    assert beside(90.0, "cs-gnn 2", "cora_linqs", "csgnn") == "90.0 (91.26, -1.3)"


def test_pairs_are_compared_within_their_category():
    order = {name: float(place) for place, name in enumerate(graphs.GRAPHS)}
    assert accuracy.lower_is_easier(order, {name: -v for name, v in order.items()}) == [1] * 9
    assert accuracy.lower_is_easier(order, order) == [0] * 9


def test_leading_coordinates_keep_the_distances_of_the_best_approximation():
    x = np.random.default_rng(0).normal(size=(30, 8))
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    ours, theirs = ranks.leading_coordinates(x, 3), u[:, :3] * s[:3] @ vt[:3]
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-4)


def test_a_geometric_graph_on_a_line_has_the_density_worked_out_by_hand():
    assert geometric.joined(600, 1, 0.5, 0).mean() == pytest.approx(1 - 0.75**2, abs=0.02)


def test_broadcasting_averages_a_node_with_its_neighbours():
    x, graph = sparse.csr_array([[6.0], [0.0], [0.0]]), as_graph(([0, 1], [1, 2]))
    path = Dataset(name="path", node_ids=np.arange(3), graph=graph, features=x)
    np.testing.assert_allclose(sources.broadcast(path, 2).features.ravel(), [2.5, 5 / 3, 1])


def test_cutting_drops_only_edges_between_labels():
    whole, cut = (sources.load_source(f"synthetic|cut={share}") for share in (0, 1))
    alike = np.equal(*whole.labels[np.array(sources.distinct_edges(whole))])
    assert np.equal(*cut.labels[np.array(sources.distinct_edges(cut))]).all()
    assert len(sources.distinct_edges(cut)[0]) == alike.sum() < len(alike)


def test_wrong_labels_spare_the_test_nodes_of_their_seed():
    clean, noisy = map(sources.load_source, ("synthetic", "synthetic|mislabelled=0.3,4"))
    wrong, tested = clean.labels != noisy.labels, random_split(noisy.labels, 4).test
    assert not wrong[tested].any()
    assert wrong[~tested].mean() == pytest.approx(0.3, abs=0.05)
