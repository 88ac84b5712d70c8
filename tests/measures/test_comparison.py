import jax
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import lidjax
from lidjax.kernels.ranks import neighbor_ranks
from lidjax.measures.comparison import information_imbalance, neighborhood_overlap

K = 4
A, NOISE = np.random.default_rng(0).normal(size=(2, 60, 5)).astype("f")
B = A + NOISE / 2
MASK = np.arange(60) % 10 < 8


def ranks(x, metric="euclidean"):
    distances = cdist(x, x, metric)
    np.fill_diagonal(distances, np.inf)
    return stats.rankdata(distances, axis=1)


def imbalance(a, b, metric="euclidean"):
    return 2 * ranks(b, metric)[ranks(a, metric) <= K].mean() / len(a)


def overlap(a, b):
    return (ranks(b)[ranks(a) <= K] <= K).mean()


def test_each_layer_of_padded_tokens_matches_full_rank_matrices():
    layers = {"near": A.reshape(6, 10, 5), "unrelated": NOISE[::-1].reshape(6, 10, 5)}
    b, mask = np.where(MASK[:, None], B, np.nan).reshape(6, 10, 5), np.int32(MASK).reshape(6, 10)
    for measure, reference in [(information_imbalance, imbalance), (neighborhood_overlap, overlap)]:
        found = measure(layers, b, K, mask=mask)
        for name, layer in layers.items():
            assert found[name] == pytest.approx(reference(layer[mask == 1], B[MASK]), 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_imbalance_is_exact_on_ties_copies_far_clusters_and_any_scale(seed):
    b = A + np.random.default_rng(seed).normal(size=A.shape).astype("f")
    clusters = b + np.float32(1e4) * (np.arange(60)[:, None] % 2)
    for hard in (b.round(), b[np.arange(60) // 6], 0 * b, clusters, b * 1e30, b * 1e-30):
        assert information_imbalance(A, hard, K) == pytest.approx(imbalance(A, hard), 1e-5)
    assert information_imbalance(A, np.float64(b) + 1e9, K) == pytest.approx(imbalance(A, b), 1e-5)
    assert information_imbalance(A, sparse.csr_array(b), K) == pytest.approx(imbalance(A, b), 1e-5)


def test_an_index_stands_for_its_rows():
    assert neighborhood_overlap(lidjax.index(A), lidjax.index(B), K) == pytest.approx(overlap(A, B))


@pytest.mark.slow
def test_cosine_under_jit_leaves_out_a_row_of_zeros_in_either():
    a, b = A.copy(), B.copy()
    a[0], b[1] = 0, 0
    found = jax.jit(lambda a, b: information_imbalance(a, b, K, metric="cosine"))(a, b)
    assert found == pytest.approx(imbalance(A[2:], B[2:], "cosine"), 1e-5)


@pytest.mark.slow
def test_ranking_holds_no_matrix_of_all_pairs():
    shapes = [((50_000, 8), "f"), ((50_000, 1), "i"), ((50_000,), bool)]
    program = neighbor_ranks.lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 50_000**2 / 20


@pytest.mark.parametrize("measure", [information_imbalance, neighborhood_overlap])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((A[:50], B, K), "a has 50 rows, but b has 60"),
        ((A, [B], K), "b must be one array"),
        ((A, B, 60), "at least 61 rows"),
        ((A, np.where(MASK[:, None], B, np.inf), K), "Row 8 of b"),
    ],
)
def test_bad_input_is_explained(measure, arguments, message):
    with pytest.raises(lidjax.InputError, match=message):
        measure(*arguments)
