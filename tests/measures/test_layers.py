import jax
import numpy as np
import pytest
import slow_references as slow

import lidjax
from lidjax.measures.layers import by_layer

TOKENS = np.random.default_rng(0).normal(size=(3, 4, 2)).astype("f")
MASK = np.array([[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 0]])
PADDED = np.where(MASK[:, :, None], TOKENS, np.nan)
POOLED = {
    None: TOKENS[MASK == 1],
    "mean": [TOKENS[0, :2].mean(axis=0), TOKENS[1, 1:].mean(axis=0)],
    "first": [TOKENS[0, 0], TOKENS[1, 1]],
    "last": [TOKENS[0, 1], TOKENS[1, 3]],
}


def rows_and_mask(rows, mask=None):
    return rows, mask


@pytest.mark.parametrize("pool", POOLED)
def test_padding_on_either_side_is_left_out_plainly_and_under_jit(pool):
    def pooled(tokens, mask):
        return by_layer(rows_and_mask, tokens, mask=mask, pool=pool)

    for rows, mask in (pooled(PADDED, MASK), jax.device_get(jax.jit(pooled)(PADDED, MASK))):
        np.testing.assert_allclose(rows[mask], POOLED[pool], rtol=1e-6)


def test_a_tree_keeps_its_structure_and_order_and_each_shape_gets_its_rows():
    layers = {"z": (TOKENS, TOKENS[:, 0]), "a": {"image": np.zeros((3, 2, 2, 2))}, "none": None}
    found = by_layer(lambda rows, mask: (*rows.shape, mask.sum()), layers, mask=MASK)
    assert found == {"z": ((12, 2, 5), (3, 2, 2)), "a": {"image": (3, 8, 2)}, "none": None}
    assert list(found) == list(layers)
    assert by_layer(rows_and_mask, TOKENS, mask=[1, 0, 1])[1].sum() == 8


def test_lid_of_padded_tokens_is_that_of_the_real_ones():
    rng = np.random.default_rng(0)
    tokens, mask = rng.normal(size=(6, 10, 5)).astype("f"), rng.integers(2, size=(6, 10))
    (found,) = by_layer(lidjax.lid, [tokens], mask=mask, aggregate="harmonic")
    assert found.value == pytest.approx(1 / slow.mean_log_ratios(tokens[mask == 1], 4).mean(), 1e-4)


def test_torch_tensors_are_read():
    torch = pytest.importorskip("torch")
    tokens = torch.tensor(TOKENS, requires_grad=True)
    ((rows, mask),) = by_layer(rows_and_mask, (tokens,), mask=torch.tensor(MASK), pool="last")
    np.testing.assert_array_equal(rows[mask], POOLED["last"])


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        (TOKENS, {"mask": MASK.T}, r"mask has shape \(4, 3\)"),
        (TOKENS, {"mask": -1e4 * (1 - MASK)}, "additive attention mask"),
        (TOKENS, {"pool": "average"}, "Unknown pool"),
        ({"a": [np.zeros(3)]}, {}, r"In layer \['a'\]\[0\]: The activations have shape \(3,\)"),
        ([[0.0, 1.0]], {}, "is a float, not an array"),
        ({"top": PADDED}, {}, r"In layer \['top'\]: Row 2"),
    ],
)
def test_bad_input_is_explained(layers, options, message):
    with pytest.raises(lidjax.InputError, match=message):
        by_layer(lidjax.lid, layers, **options)
