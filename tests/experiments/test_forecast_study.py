from pathlib import Path

import numpy as np
import pytest

from lidjax.data import transforms
from lidjax.data.synthetic import manifold_graph
from lidjax.experiments.beyond.forecast import cases, trials
from lidjax.experiments.studies import made_up, publish
from lidjax.measures.edges.labels import adjusted_homophily
from lidjax.measures.forecast.result import MISMATCH, MISMATCH_IF_FEW_COLUMNS


def trial(family, trained, forecast):
    runs = np.array(trained, float)[:, None].repeat(2, axis=1)
    forecasts = np.tile([*forecast, max(forecast[1:]) - forecast[0]], (3, 1))
    return trials.Trial(cases.Case("", family, ""), runs, forecasts, np.zeros((3, 4)))


def test_the_shipped_allowance_is_the_one_that_the_study_fits():
    lab = publish.load_results(Path(__file__).parents[2] / "docs" / "results")["forecast"].lab
    stored = [trials.run_trial(lab, case) for case in cases.CASES]
    fitted = [trials.fit_mismatch(stored, few_columns) / 100 for few_columns in (False, True)]
    assert fitted == pytest.approx([MISMATCH, MISMATCH_IF_FEW_COLUMNS])


def test_the_allowance_is_the_least_that_covers_the_misses():
    off_by_three = trial("a", [50, 60, 70], [53, 63, 73])
    assert trials.fit_mismatch([off_by_three], True) == pytest.approx(1.6)  # 3 / 1.96, rounded up.


def test_a_choice_is_judged_against_the_other_families_best_model():
    both = [trial("a", [80, 60, 70], [80, 60, 70]), trial("b", [50, 90, 70], [50, 60, 70])]
    assert trials.leads_of_choosing(both) == [80 - 60, 70 - 50]


def test_rewiring_keeps_the_degrees_and_ends_the_homophily():
    data = manifold_graph(500)
    graphs = data.graph, made_up.rewired(data, 1).graph
    np.testing.assert_array_equal(*(transforms.simple_adjacency(g).sum(axis=1) for g in graphs))
    before, after = (adjusted_homophily(graph, data.labels) for graph in graphs)
    assert before > 0.6 and abs(after) < 0.06
