import csv
import itertools
import math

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
from lidjax.experiments.studies import claims, registry, sources
from lidjax.experiments.studies.cells import cell_with_published
from lidjax.experiments.studies.lab import Runs, best_on_validation
from lidjax.runs.config.configuration import flatten

SLOW_STUDIES = ["smoothness.baselines", "smoothness.batches", "lid.depth"]


def quick_studies(paper):
    return ",".join(s for s in programme.PROGRAMME.select([paper]) if s not in SLOW_STUDIES)


def statuses(workdir):
    with (workdir / "results.csv").open(encoding="utf-8-sig") as file:
        return [row["status"] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("config", "studies"),
    [
        pytest.param("papers", quick_studies("lid"), id="papers-lid"),
        pytest.param("papers", quick_studies("smoothness"), marks=pytest.mark.slow),
        pytest.param("papers", ",".join(SLOW_STUDIES), marks=pytest.mark.slow),
        pytest.param("beyond", "", marks=pytest.mark.slow),
    ],
)
def test_every_study_runs_on_tiny_graphs(config, studies, tmp_path):
    chosen = [f"--config.studies={studies}"] * bool(studies)
    assert main(["run", f"--config={config}:smoke", *chosen, f"--workdir={tmp_path}"]) == 0
    assert set(statuses(tmp_path)) == {"ok"}
    assert "Failed, diverged or not run" not in (tmp_path / "report.html").read_text("utf-8")


def test_a_failed_job_is_shown_and_tried_again(tmp_path, monkeypatch):
    def structure(dataset):
        if "texas" in broken and dataset is sources.load_source("tiny texas"):
            raise MemoryError("no room")
        return dict.fromkeys(("published", "equation"), np.full(len(graphs._RADIUS_AND_POWER), 0.5))

    broken = ["texas"]
    monkeypatch.setitem(registry._FUNCTIONS, "lid.graphs:structure", structure)
    monkeypatch.setattr(graphs, "measure_slid", structure)
    command = ["run", "--config=papers:smoke", "--config.studies=lid.powers"]
    assert main([*command, f"--workdir={tmp_path}"]) == 1
    assert sorted(statuses(tmp_path)) == ["failed: MemoryError: no room", *["ok"] * 11]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "failed: MemoryError: no room" in page
    assert "not judged" in page

    broken.clear()
    assert main([*command, f"--workdir={tmp_path}"]) == 0
    assert set(statuses(tmp_path)) == {"ok"}


def test_a_rule_finds_the_threshold_that_separates_the_graphs():
    def case(homophily, family, helps):
        scores = np.array([70.0, 80.0 if helps else 60.0, 70.0])
        return advice.Case("", family, {"adjusted_homophily": homophily}, scores, scores)

    cases = [case(0.1, "a", False), case(0.2, None, False), case(0.6, "b", True)]
    rule = advice.fit_rule(cases, "helps", ["adjusted_homophily"])
    assert rule == advice.Rule("adjusted_homophily", yes_above=True, threshold=0.4)
    assert advice.fit_rule(cases, "helps", []).answer(cases[0])


def test_the_full_budget_has_the_papers_settings():
    studies = ["lid", "smoothness.methods", "smoothness.changes", "smoothness.ablation"]
    groups = programme.groups(flatten(papers.get_config("full")) | {"studies": studies})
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


def test_the_mean_of_groups_has_welchs_interval():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=10), 3 * rng.normal(size=3)
    low, high = stats.ttest_ind(a, -b, equal_var=False).confidence_interval()
    expected = np.array([a.mean() + b.mean(), low, high]) / 2
    np.testing.assert_allclose(claims.interval_of_mean_of_groups([a, b]), expected)


def test_the_intervals_of_claims():
    values = [1.0, 2.0, 4.0]
    assert claims.interval_of_mean(values)[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert claims.interval_of_ratio(values)[0] == pytest.approx(2)
    assert claims.interval_of_share([1] * 9) == pytest.approx((1, 0.025 ** (1 / 9), 1))
    assert np.isnan(claims.interval_of_mean([1, 2, math.nan])).all()


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        ((0.81, 0.44, 0.94), "0.81 (0.44 to 0.94)"),
        ((0.9993, 0.9976, 1.001), "0.999 (0.998 to 1.001)"),
        (claims.interval_of_correlations([1, 1 - 1e-16, 1]), "1.00 (all equal)"),
        ((1, math.nan, math.nan), "–"),
    ],
)
def test_an_interval_never_shows_two_equal_bounds(interval, text):
    assert claims.interval_text(interval) == text


@pytest.mark.parametrize("at_limit", [True, False])
def test_runs_whose_best_epoch_is_the_last_are_flagged(at_limit):
    config = flatten(papers.get_config("smoke")) | {"studies": ["smoothness.ablation"]}
    jobs = list(itertools.chain(*programme.groups(config)))
    rows = [{"job": job.id, "val": 0.5, "test": 0.5, "status": "ok"} for job in jobs]
    rows[0]["at_epoch_limit"] = at_limit
    assert ("undertrained: in 1 run," in str(programme.report(config, rows))) == at_limit


def test_each_seed_chooses_on_validation_alone():
    first = Runs([{"val": 0.9, "test": 0.1}, {"val": 0.5, "test": 0.9}])
    second = Runs([{"val": 0.8, "test": 0.9}, {"val": 0.6, "test": 0.2}])
    assert best_on_validation([first, second]).test == pytest.approx([10, 20])
    assert np.isnan(best_on_validation([first, Runs([{}, {}])]).test).all()


def test_a_cell_stands_beside_the_published_one():
    assert cell_with_published(90.0, "cs-gnn 2", "cora_linqs", "csgnn") == "90.0 (91.26, -1.3)"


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
    assert geometric.geometric_edge_mask(600, 1, 0.5, 0).mean() == pytest.approx(
        1 - 0.75**2, abs=0.02
    )


def test_broadcasting_averages_a_node_with_its_neighbours():
    x, graph = sparse.csr_array([[6.0], [0.0], [0.0]]), as_graph(([0, 1], [1, 2]))
    path = Dataset(name="path", node_ids=np.arange(3), graph=graph, features=x)
    np.testing.assert_allclose(sources.broadcast(path, 2).features.ravel(), [2.5, 5 / 3, 1])


def test_cutting_drops_only_edges_between_labels():
    whole, cut = (sources.load_source(f"synthetic|cut={share}") for share in (0, 1))
    alike = np.equal(*whole.labels[np.array(sources.undirected_edges(whole))])
    assert np.equal(*cut.labels[np.array(sources.undirected_edges(cut))]).all()
    assert len(sources.undirected_edges(cut)[0]) == alike.sum() < len(alike)


def test_wrong_labels_spare_the_test_nodes_of_their_seed():
    clean, noisy = map(sources.load_source, ("synthetic", "synthetic|mislabelled=0.3,4"))
    wrong, tested = clean.labels != noisy.labels, random_split(noisy.labels, 4).test
    assert not wrong[tested].any()
    assert wrong[~tested].mean() == pytest.approx(0.3, abs=0.05)
