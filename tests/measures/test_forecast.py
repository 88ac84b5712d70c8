import functools

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import lidjax
from lidjax.data import transforms
from lidjax.data.synthetic import manifold_graph
from lidjax.measures.forecast import folds, inputs, scores
from lidjax.measures.forecast.tasks import TASKS

DATA = manifold_graph(600)
GRAPH, X, CLASSES = DATA.graph, DATA.features, DATA.labels
MASK = np.random.default_rng(5).random(600) < 0.6
WORDS = (X @ np.random.default_rng(6).normal(size=(32, 100)) > 1.3).astype("f")
NEIGHBOR_SUMS = transforms.simple_adjacency(GRAPH) @ X[:, :2]
LABELS = {
    "classification": CLASSES,
    "regression": 3 * X[:, :2] + NEIGHBOR_SUMS,
    "multilabel": (3 * X[:, :2] + NEIGHBOR_SUMS > 0.4).astype(int),
}
MODELS = ("mlp", "gcn", "sage")


def assert_same(found, expected):
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def assert_close(found, expected, tolerance=0.01):
    assert found.score == expected.score
    for key, value in expected.scores.items():
        assert float(found.scores[key]) == pytest.approx(float(value), abs=tolerance), key


def mean_lead(forecasts, key, other):
    return np.mean([one.scores[key] - one.scores[other] for one in forecasts])


@pytest.mark.parametrize("task", TASKS)
def test_labels_outside_the_mask_change_nothing(task):
    labels = LABELS[task]
    wrong = {"classification": 9, "regression": 1e12, "multilabel": 1}[task]
    changed = np.where(MASK, labels.T, wrong).T
    found = lidjax.forecast(GRAPH, X, changed, mask=MASK, task=task)
    assert_same(found, lidjax.forecast(GRAPH, X, labels, mask=MASK, task=task))
    assert found.valid and found.labelled == MASK.sum()
    assert np.array_equal(np.isfinite(found.per_node), MASK)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("x", [X, WORDS, None], ids=["dense", "words", "none"])
def test_shuffled_labels_forecast_a_constants_score(task, x):
    shuffles = [np.random.default_rng(seed).permutation(LABELS[task]) for seed in range(6)]
    found = [lidjax.forecast(GRAPH, x, labels, task=task) for labels in shuffles]
    for key in ("edges", *MODELS):
        assert abs(mean_lead(found, key, "constant")) < 0.025, key
    assert {one.verdict for one in found} == {"too close to tell"}


def test_random_edges_add_nothing():
    graphs = np.random.default_rng(0).integers(600, size=(6, 2, 1800))
    found = [lidjax.forecast(edges, X, CLASSES) for edges in graphs]
    assert {one.verdict for one in found} == {"too close to tell"}
    assert abs(np.mean([one.gain for one in found])) < 0.015
    assert abs(mean_lead(found, "edges", "constant")) < 0.02
    assert mean_lead(found, "gcn", "mlp") < -0.05  # A GCN cannot ignore them.


@pytest.mark.parametrize("task", TASKS)
def test_the_gain_is_the_better_graph_model_less_the_mlp_and_the_mean_of_the_nodes(task):
    found = lidjax.forecast(GRAPH, X, LABELS[task], task=task)
    mlp, gcn, sage = (float(found.scores[key]) for key in MODELS)
    assert found.gain > 0.05
    assert float(found.gain) == pytest.approx(max(gcn, sage) - mlp, abs=1e-5)
    assert float(found.gain) == pytest.approx(np.mean(np.asarray(found.per_node)), abs=1e-5)
    assert found.scores["best"] == max(found.scores.values())
    weights = np.bincount(CLASSES) if task == "classification" else None
    assert np.average(found.per_class, weights=weights) == pytest.approx(
        float(found.gain), abs=1e-5
    )


def test_the_gain_lies_in_the_classes_that_only_their_edges_tell_apart():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    x = (labels == 0)[:, None] + 0.1 * rng.normal(size=(300, 4))
    # Only class 1 is linked to class 0, whose features stand out.
    senders = np.flatnonzero(labels == 1)
    found = lidjax.forecast((senders, senders - 1), x, labels)
    assert found.scores["sage"] > 0.99 and found.scores["edges"] > 0.6
    np.testing.assert_allclose(found.per_class[0], 0)
    assert found.per_class[1] + found.per_class[2] == pytest.approx(1, abs=0.2)


def test_the_edges_alone_learn_classes_that_avoid_each_other():
    senders, receivers = np.random.default_rng(0).integers(100, size=(2, 1500))
    labels = np.arange(300) % 3
    edges = 3 * senders + np.arange(1500) % 3, 3 * receivers + (np.arange(1500) + 1) % 3
    assert lidjax.forecast(edges, None, labels).scores["edges"] > 0.95


def test_a_hidden_layer_solves_what_no_line_does():
    x = np.random.default_rng(0).normal(size=(400, 2))
    found = lidjax.forecast(None, x, (x.prod(axis=1) > 0).astype(int), score="accuracy")
    assert found.scores["mlp"] > 0.9
    assert np.isnan(found.scores["gcn"]) and found.verdict == "unknown"


def test_an_imbalanced_task_gets_a_score_that_a_constant_cannot_win():
    rare = np.where(X[:, 0] > np.quantile(X[:, 0], 0.85), 1 + (X[:, 1] > 0), 0)
    found = lidjax.forecast(GRAPH, X, rare)
    assert found.score == "roc_auc"
    assert found.scores["constant"] == pytest.approx(0.5) and found.scores["mlp"] > 0.9


def test_twenty_labels_a_class_give_a_wider_interval_and_a_note():
    few = lidjax.forecast(GRAPH, X, CLASSES, mask=lidjax.training.per_class_split(CLASSES, 0).train)
    many = lidjax.forecast(GRAPH, X, CLASSES)
    assert few.standard_errors["mlp"] > 2 * many.standard_errors["mlp"]
    assert np.ptp(few.intervals["mlp"]) > np.ptp(many.intervals["mlp"])
    assert "only 80 labels" in few.notes[0] and not many.notes


@pytest.mark.parametrize(
    ("labels", "task", "note"),
    [
        (np.where(np.arange(600) < 29, CLASSES, -1), "classification", "30 labels"),
        (np.full(600, -1), "classification", "and has 0"),
        (np.zeros(600, int), "classification", "too few differ"),
        (np.arange(600) // 2, "classification", "too few labels are alike"),
        (np.full(600, 0.1), "regression", "too few differ"),
        (np.ones((600, 2)), "multilabel", "too few differ"),
    ],
)
def test_too_few_labels_get_a_note_and_no_number(labels, task, note):
    found = lidjax.forecast(GRAPH, X, labels, task=task)
    numbers = found.scores, found.intervals, found.gain, found.per_node, found.per_class
    assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(numbers))
    assert note in found.notes[0]


def test_the_layout_units_and_offsets_do_not_matter():
    expected = lidjax.forecast(GRAPH, WORDS, CLASSES)
    assert_close(lidjax.forecast(GRAPH, sparse.csr_array(WORDS), CLASSES), expected)

    targets = LABELS["regression"].astype(float)
    expected = lidjax.forecast(GRAPH, X, targets, task="regression")
    moved = X.astype(float) * np.logspace(-6, 6, 32) + 1e3
    assert_close(lidjax.forecast(GRAPH, moved, targets + 1.7e9, task="regression"), expected)


@pytest.mark.parametrize("x", [np.zeros((600, 40)), np.ones((600, 1))], ids=["zeros", "ones"])
def test_no_edges_and_empty_features_forecast_a_constants_score(x):
    found = lidjax.forecast(lidjax.as_graph(([], []), num_nodes=600), x, CLASSES)
    np.testing.assert_allclose(list(found.scores.values()), np.bincount(CLASSES).max() / 600)


def test_a_sample_reads_only_so_many_labels_and_stays_near():
    found = lidjax.forecast(GRAPH, WORDS, CLASSES, mask=MASK, sample=300)
    assert found.labelled == np.isfinite(found.per_node).sum() == 300
    assert np.isnan(found.per_node)[~MASK].all()
    assert_close(found, lidjax.forecast(GRAPH, WORDS, CLASSES, mask=MASK), 0.06)


def test_a_sample_still_sees_the_labels_of_all_its_neighbours():
    whole, sampled = (lidjax.forecast(GRAPH, X, CLASSES, sample=size) for size in (None, 100))
    assert sampled.scores["edges"] > whole.scores["edges"] - 0.1


def test_vmap_over_masks_and_labels_gives_the_plain_forecasts():
    labels = np.stack([CLASSES, CLASSES % 2, CLASSES + 30])
    masks = np.stack([MASK, ~MASK, MASK])
    graph, x = lidjax.prepare(GRAPH), sparse.csr_array(WORDS)
    found = jax.jit(jax.vmap(lambda y, m: lidjax.forecast(graph, x, y, mask=m)))(labels, masks)
    runs = [jax.tree.map(lambda leaf, i=i: leaf[i], found) for i in range(3)]
    for run in range(2):
        assert_close(runs[run], lidjax.forecast(graph, x, labels[run], mask=masks[run]))
    assert found.score[:2] == ["accuracy", "roc_auc"]
    assert np.isnan(runs[2].gain) and "num_classes" in runs[2].notes[0]
    with pytest.raises(lidjax.InputError, match="one forecast"):
        _ = found.verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "x", "sample"),
    [("regression", WORDS, None), ("multilabel", None, None), ("classification", X, 300)],
)
def test_jit_of_everything_gives_the_plain_forecast(task, x, sample, float64):
    call = functools.partial(lidjax.forecast, task=task, sample=sample)
    arguments = (GRAPH.senders, GRAPH.receivers), x, LABELS[task]
    assert_close(jax.jit(call)(*arguments, mask=MASK), call(*arguments, mask=MASK))


def test_traced_edges_have_the_degree_statistics_of_training():
    graph = lidjax.as_graph(np.random.default_rng(0).integers(30, size=(2, 50)), num_nodes=32)

    def statistics(graph):
        return inputs.degree_statistics(graph, lidjax.prepare(graph)._adjacency.matrix)

    expected = transforms.degree_statistics(graph)
    np.testing.assert_allclose(jax.jit(statistics)(graph), expected, atol=2e-3)


def test_the_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    predictions = rng.integers(5, size=(4, 600)).astype("f")  # With ties.
    classes = TASKS["classification"].targets(np.where(MASK, CLASSES, -1), 4)
    real = TASKS["regression"].targets(np.where(MASK[:, None], X[:, :4], np.nan), 4)
    seen = predictions.T[MASK]
    for name, targets, expected in [
        ("accuracy", classes, metrics.accuracy_score(CLASSES[MASK], seen.argmax(axis=1))),
        ("roc_auc", classes, metrics.roc_auc_score(np.eye(4)[CLASSES[MASK]], seen)),
        ("r2", real, metrics.r2_score(real.values.T[MASK], seen)),
    ]:
        credits = scores.SCORES[name](predictions, targets).credits
        assert credits[MASK].mean() == pytest.approx(expected, rel=1e-5)
        assert not credits[~MASK].any()


@pytest.mark.parametrize(
    ("score", "task"),
    [("accuracy", "classification"), ("roc_auc", "multilabel"), ("r2", "regression")],
)
def test_a_standard_error_is_the_spread_over_fresh_nodes(score, task):
    rng, values, errors = np.random.default_rng(0), [], []
    for _ in range(300):
        signal = rng.normal(size=(2, 200)).astype("f")
        noisy = signal + rng.normal(size=signal.shape)
        labels = {"accuracy": noisy.argmax(axis=0), "roc_auc": 1 * (noisy.T > 1), "r2": noisy.T}
        parts = scores.SCORES[score](signal / 2, TASKS[task].targets(labels[score], 2))
        values.append(parts.credits.mean())
        errors.append(np.linalg.norm(parts.influences) / 200)
    assert np.mean(errors) == pytest.approx(np.std(values), rel=0.15)


def test_the_fit_reaches_least_squares_on_each_folds_own_labels():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(200, 2)), np.ones(200)].astype("f")
    targets = TASKS["regression"].targets(x @ [[2], [-1], [0]] + rng.normal(size=(200, 1)), 1)
    drawn = folds.draw_folds(targets, 3)
    found = folds.held_out_logits(lambda r: r @ x @ x.T, TASKS["regression"], targets, drawn)
    for train, held_out in zip(drawn.train[:, 0] > 0, drawn.held_out[:, 0] > 0, strict=True):
        assert (train.sum(), held_out.sum(), (train & held_out).sum()) == (120, 40, 0)
        weights = np.linalg.lstsq(x[train], targets.values[0, train])[0]
        np.testing.assert_allclose(found[0, held_out], x[held_out] @ weights, atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "regresion"}, "Did you mean 'regression'"),
        ({"score": "r2"}, "Choose from: accuracy, roc_auc"),
        ({"labels": X[:, 0]}, "must be integers"),
        ({"labels": X[:, :2]}, "multilabel"),
        ({"labels": CLASSES * 1000}, "Number the classes"),
        ({"task": "multilabel"}, "0 or 1"),
        ({"features": X[:-1]}, "599 rows"),
        ({"features": X * np.nan}, "NaN"),
        ({"graph": None, "features": None}, "nothing to forecast"),
        ({"mask": MASK[:-1]}, "mask must have shape"),
        ({"num_classes": 2}, "num_classes is 2"),
        ({"train_share": 60}, "at most 1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(lidjax.InputError, match=message):
        lidjax.forecast(**{"graph": GRAPH, "features": X, "labels": CLASSES} | arguments)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_node_homophily_matches_a_loop(transform):
    edges = np.random.default_rng(0).integers(40, size=(2, 70))  # With loops and repeats.
    graph, labels, mask = lidjax.as_graph(edges, num_nodes=42), CLASSES[:42] - 1, MASK[:42]
    expected = np.full(42, np.nan)
    is_known = mask & (labels >= 0)
    for node in np.flatnonzero(is_known):
        neighbors = {*edges[1, edges[0] == node], *edges[0, edges[1] == node]} - {node}
        if alike := [labels[other] == labels[node] for other in neighbors if is_known[other]]:
            expected[node] = np.mean(alike)
    found = transform(lidjax.node_homophily)(graph, labels, mask=mask)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
