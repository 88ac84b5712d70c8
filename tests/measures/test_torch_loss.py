import numpy as np
import pytest

import lidjax
from lidjax.measures.torch_loss import torch_penalty

torch = pytest.importorskip("torch")


def layer(dtype=torch.float32):
    rows = np.random.default_rng(0).normal(size=(60, 5))
    return torch.tensor(rows, dtype=dtype, requires_grad=True)


def in_torch(h):
    h = h.double()
    distances = torch.cdist(h, h).sort().values[:, 1:6]
    return 1 / (distances[:, -1:] / distances[:, :-1]).log().mean()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_value_and_gradient_match_torch_s_own_through_a_mask(dtype):
    ours, theirs, mask = layer(dtype), layer(dtype), torch.arange(60) < 50
    found, expected = torch_penalty(2 * ours, mask=mask), in_torch(theirs[mask])
    (-3 * found).backward()
    (-3 * expected).backward()
    assert found.item() == pytest.approx(expected.item(), 1e-4)
    tolerance = 1e-2 if dtype == torch.bfloat16 else 1e-3
    torch.testing.assert_close(ours.grad, theirs.grad, rtol=tolerance, atol=1e-4)


def test_torch_s_seed_draws_the_queries_and_no_grad_is_respected():
    def drawn(seed):
        torch.manual_seed(seed)
        with torch.no_grad():
            return torch_penalty(layer(), num_queries=10)

    assert drawn(0) == drawn(0) != drawn(1)
    assert not drawn(0).requires_grad


@pytest.mark.parametrize(
    ("h", "message"),
    [
        (np.zeros((9, 2)), "torch tensor"),
        (torch.zeros(9, 2, dtype=torch.int64), "floats"),
        (torch.zeros(9, 2, 2), "2-D"),
        (torch.zeros(3, 2), "at least 6 rows"),
    ],
)
def test_bad_input_is_explained(h, message):
    with pytest.raises(lidjax.InputError, match=message):
        torch_penalty(h)
