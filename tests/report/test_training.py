import matplotlib.figure
import numpy as np
import pytest
from scipy import stats

from lidjax.errors import InputError
from lidjax.report.document import Caution, Figure
from lidjax.report.training import training_sections
from lidjax.report.training.curves import band
from lidjax.report.training.ranking import SCORES, ranked_sweeps
from lidjax.report.training.sweeps import effects


def run(rate, val, test=0.5, seed=0, **rest):
    scores = {"val_accuracy": val, "test_accuracy": test}
    return {"dataset": "d", "model": "m", "seed": seed, "status": "ok", "lr": rate} | scores | rest


def sections_of(*rows, score="accuracy"):
    sections = training_sections(rows, swept=["lr"], score=score)
    return {section.title: section.blocks for section in sections}


def test_the_choice_follows_the_mean_validation_score_and_ignores_the_test_score():
    table = sections_of(
        run(0.1, val=0.9, test=0.99),
        run(0.1, val=0.5, test=0.99),
        run(0.2, val=0.79, test=0.1, rlid=4.0),
        run(0.2, val=0.81, test=0.1, rlid=4.0),
    )["Results"][0]
    assert table.header == ["Dataset", "Model", "lr", "Validation", "Test", "RLID", "Runs"]
    assert table.rows == [
        ["d", "m *", "0.2", "80.0 (79.0 to 81.0)", "10.0 (10.0 to 10.0)", "4.0 (4.0 to 4.0)", "2"],
        ["d", "m", "0.1", "70.0 (50.0 to 90.0)", "99.0 (99.0 to 99.0)", "–", "2"],
    ]


def test_each_dataset_and_model_has_its_own_choice_by_the_given_score():
    rows = [
        run(rate, val=1 - auc, val_roc_auc=auc, **group)
        for group, best in (({}, 1), ({"model": "n"}, 2), ({"dataset": "e"}, 2))
        for rate, auc in ((best, 0.9), (3 - best, 0.6))
    ]
    table = sections_of(*rows, score="roc_auc")["Results"][0]
    chosen = [row[:3] for row in table.rows if "*" in row[1]]
    assert chosen == [["d", "m *", "1"], ["d", "n *", "2"], ["e", "m *", "2"]]
    assert "ROC AUC" in table.caption


def test_unfinished_runs_are_shown_but_neither_averaged_nor_chosen():
    failed = {"dataset": "d", "model": "m", "seed": 7, "status": "failed: no memory", "lr": 3}
    diverged = run(1, val=0.1, seed=1, status="diverged", curves={"loss": [9.0]})
    sections = sections_of(run(1, val=0.9), diverged, run(2, val=0.8), failed)
    table, caution = sections["Results"]
    assert [(row[1], row[3], row[-1]) for row in table.rows] == [
        ("m *", "80.0", "1"),
        ("m", "90.0", "1 of 2 (1 diverged)"),
        ("m", "–", "0 of 1 (1 failed)"),
    ]
    assert caution.text.startswith("2 of 4 runs did not finish")
    outcomes = [row[-2:] for row in sections["Runs that did not finish"][0].rows]
    assert outcomes == [["1", "diverged"], ["7", "failed: no memory"]]
    assert "Curves on d" not in sections


def test_nothing_is_chosen_without_a_score_or_a_rival():
    for rows in ([run(1, val=None), run(2, val=None)], [run(1, val=0.9)]):
        assert all(row[1] == "m" for row in sections_of(*rows)["Results"][0].rows)


def test_a_long_sweep_shows_its_best_few_first_and_all_further_down():
    sections = sections_of(*(run(i, val=i / 100) for i in range(30)))
    assert [row[2] for row in sections["Results"][0].rows] == ["29", "28", "27", "26", "25"]
    assert len(sections["Every setting"][0].rows) == 30


def test_a_note_is_shown_once():
    blocks = sections_of(run(1, 0.5, note="No features."), run(2, 0.5, note="No features."))
    assert blocks["Results"][1:] == [Caution("No features.")]


def test_an_unknown_score_is_refused():
    with pytest.raises(InputError, match="macro_f1"):
        sections_of(run(1, 0.5), score="macro-f1")


def test_a_band_skips_unrecorded_epochs_and_ends_when_most_runs_have():
    epochs, low, mean, high = band([[1, None, 2], [2, None, 4, 9], [6]])
    np.testing.assert_equal([epochs, low, mean, high], [[1, 3], [1, 2], [3, 3], [6, 4]])


def test_curves_are_drawn_only_for_what_was_recorded_and_accuracy_is_in_percent():
    rows = [run(1, 0.5, curves={"val_accuracy": [a, 1.0], "rlid": [None] * 2}) for a in (0.2, 0.4)]
    blocks = sections_of(*rows, run(1, 0.5, model="propagation", curves={}))["Curves on d"]
    (figure,) = (block for block in blocks if isinstance(block, Figure))
    axes = matplotlib.figure.Figure().add_subplot()
    figure.draw(axes)
    (line,) = axes.lines
    np.testing.assert_allclose(line.get_xydata(), [[1, 30], [2, 100]])


def drawn(figure):
    axes = matplotlib.figure.Figure().add_subplot()
    figure.draw(axes)
    return axes


def test_an_error_is_best_when_lowest_and_keeps_its_units():
    rows = [run(rate, 0, val_mae=error, test_mae=error) for rate, error in ((1, 250.4), (2, 120.2))]
    table = sections_of(*rows, score="mae")["Results"][0]
    assert [row[1:4] for row in table.rows] == [["m *", "2", "120"], ["m", "1", "250"]]


def test_differences_are_paired_by_seed():
    # The seeds lie far apart, but the lower rate is always one point behind. Seed 3 has no pair.
    rows = [run(2, val, val, seed) for seed, val in enumerate((0.5, 0.7, 0.9, 0.8))]
    rows += [run(1, val - 0.01, val - 0.02, seed) for seed, val in enumerate((0.5, 0.7, 0.9))][::-1]
    scores, differences, table = sections_of(*rows)["The sweep of m on d"]
    assert table.rows == [["1", "-1.0 ± 0.0", "-2.0 ± 0.0", "3"]]
    validation, test = drawn(scores).lines
    np.testing.assert_allclose([validation.get_ydata(), test.get_ydata()], [[69, 72.5], [68, 72.5]])
    means = {line.get_label(): line.get_ydata() for line in drawn(differences).lines}
    np.testing.assert_allclose([means["Validation"], means["Test"]], [[1], [2]])


def test_a_fields_effect_holds_the_other_fields_fixed():
    rows = [
        run(rate, val=seed / 10 + width / 100 + rate * width / 1000, seed=seed, width=width)
        for seed in range(2)
        for rate, width in ((1, 10), (1, 30), (2, 10), (2, 30), (3, 50))
    ]
    [settings] = ranked_sweeps(rows, ["lr", "width"], SCORES["accuracy"])
    assert effects(settings, "lr", 1, "val_accuracy") == {2: pytest.approx([0.02, 0.02])}


def test_a_figure_says_what_its_bands_are_and_whether_its_loss_has_the_penalty():
    rows = [run(1, 0.5, seed=seed, curves={"loss": [2.0, 1.0]}) for seed in range(2)]
    for penalized, label in ((False, "Training loss"), (True, "Training loss + RLID penalty")):
        sections = training_sections(rows, swept=[], score="accuracy", penalized=penalized)
        axes = drawn(sections[-1].blocks[-1])
        assert axes.get_ylabel() == label
        assert "lowest to highest seed" in axes.figure.legends[0].get_title().get_text()


def test_a_sweep_of_the_penalty_plots_the_score_against_rlid_and_names_what_collapsed():
    field = "train.rlid_weight"
    rows = [
        run(0.1, val, seed=seed, rlid=rlid + seed, collapsed=weight == 2, **{field: weight})
        for weight, val, rlid in ((2, 0.3, 1.0), (0, 0.8, 6.0), (0.5, 0.9, 4.0))
        for seed in (0, 1)
    ]
    results, sweep = training_sections(rows, swept=[field], score="accuracy")
    assert [row[-1] for row in results.blocks[0].rows] == ["2", "2", "2 (2 collapsed)"]

    [figure] = [block for block in sweep.blocks if "against RLID" in block.caption]
    axes = matplotlib.figure.Figure().add_subplot()
    figure.draw(axes)
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[6.5, 80], [4.5, 90], [1.5, 30]])
    named = {line.get_label(): line.get_xdata()[0] for line in axes.lines[1:]}
    assert named == {"weight 0": 6.5, "weight 0.5": 4.5, "weight 2": 1.5}


def of_model(name, scores, **rest):
    return [run(1, val, 1 - val, seed, model=name, **rest) for seed, val in enumerate(scores)]


def test_models_are_ranked_on_validation_and_a_gap_within_its_interval_is_too_close():
    best = np.array([0.6, 0.9, 0.7, 0.8])
    steady, noisy = np.array([0.01, 0.012, 0.01, 0.008]), np.array([0.1, -0.05, 0.08, -0.04])
    rows = of_model("noisy", best - noisy) + of_model("steady", best - steady)
    rows += of_model("best", best) + of_model("short", [0.5, 0.5])
    rows += [run(2, 0.1, seed=seed, model="best") for seed in range(4)]
    scores, gaps, figure = sections_of(*rows)["Results"]
    assert [row[1] for row in scores.rows] == ["best *", "steady", "noisy", "short"]
    assert [row[-1] for row in gaps.rows[1:]] == [
        "behind",
        "too close to tell",
        "too few seeds to tell",
    ]
    low, high = 100 * np.array(stats.ttest_rel(best - noisy, best).confidence_interval())
    assert gaps.rows[2][2].endswith(f" ± {(high - low) / 2:.1f}")
    assert gaps.rows[1][2:4] == ["-1.0 ± 0.3", "1.0 ± 0.3"]
    assert "too close to noisy" in gaps.caption and "one split" not in gaps.caption
    means = {line.get_label(): line.get_xdata() for line in drawn(figure).lines}
    np.testing.assert_allclose(means["Validation"], [75, 74, 72.75, 50])


def test_a_model_with_a_higher_error_is_behind_and_a_shared_split_is_pointed_out():
    rows = [
        run(1, 0, seed=seed, model=name, val_mae=error + seed, inputs={"split": "same"})
        for name, error in (("worse", 2), ("better", 1))
        for seed in range(3)
    ]
    gaps = sections_of(*rows, score="mae")["Results"][1]
    assert gaps.rows[1][1::3] == ["worse", "behind"] and "one split" in gaps.caption


def test_layers_are_drawn_up_to_the_last_epoch_that_half_of_the_runs_reached():
    def recorded(*by_epoch):
        blank = [[None, None]] * len(by_epoch)
        inside = {"epochs": [1, 5, 10][: len(by_epoch)], "rank": by_epoch, "rlid": blank}
        return run(1, 0.5, curves={"loss": [1.0]}, inside=inside | {"energy": blank})

    rows = [recorded([9, 8]), recorded([9, 6], [7, 1.2]), recorded([6, 4], [5, 1], [1, 1])]
    _, caution, by_layer, by_epoch = sections_of(*rows)["Inside the models on d"]
    assert "below 1.5 in 1 of 2 hidden layers" in caution.text
    first, last = (line.get_ydata() for line in drawn(by_layer).lines)
    np.testing.assert_allclose([first, last], [[8, 6], [6, 1.1]])
    of_layers = [line.get_xydata() for line in drawn(by_epoch).lines]
    np.testing.assert_allclose(of_layers, [[[1, 8], [5, 6]], [[1, 6], [5, 1.1]]])
