"""The penalty as a PyTorch loss. PyTorch is imported only when it is called."""

import functools
from typing import Any

import jax
import numpy as np

from lidjax.data.arrays import from_torch
from lidjax.errors import InputError
from lidjax.kernels.rows import checked_mask
from lidjax.measures.penalty import rlid_penalty


def torch_penalty(h: Any, k: int = 4, *, mask: Any = None, **options: Any) -> Any:
    """`rlid_penalty` of a PyTorch tensor, as a tensor that `backward` can differentiate.

    JAX computes the value and the gradient together. The rows and their gradient pass through the
    host's memory. Each new shape compiles once, and there is no second derivative.

    Args:
        h: A floating-point tensor of [rows, columns], on any device.
        k: The size of a neighbourhood, as in `lid`.
        mask: [rows], False for rows to leave out, such as padding.
        **options: `form`, `metric`, `estimator` and `num_queries`, as in `rlid_penalty`. The
            queries are drawn with PyTorch's generator, so `torch.manual_seed` repeats them.

    Returns:
        A scalar tensor on the device of `h`, of at least float32 precision.

    Example:
        >>> import lidjax, torch  # doctest: +SKIP
        >>> h = torch.tensor([[0.0], [1.0], [3.0], [7.0]], requires_grad=True)  # doctest: +SKIP
        >>> loss = lidjax.torch_penalty(h, 2)  # doctest: +SKIP
        >>> loss.backward()  # doctest: +SKIP
        >>> round(loss.item(), 2), tuple(h.grad.shape)  # doctest: +SKIP
        (1.08, (4, 1))
    """
    if not hasattr(h, "is_floating_point"):
        raise InputError(f"h must be a torch tensor, not a {type(h).__name__}. Use rlid_penalty.")
    if not h.is_floating_point() or "sparse" in str(h.layout):
        raise InputError("h must be dense and hold floats. Pass h.to_dense().float().")
    import torch

    key = options.pop("key", None)
    if key is None and options.get("num_queries") is not None:
        key = jax.random.key(int(torch.randint(2**31 - 1, ())))
    mask = None if mask is None else checked_mask(from_torch(mask), len(h))
    arguments = (from_torch(h), mask, key, k, tuple(sorted(options.items())))
    h = h.to(torch.promote_types(h.dtype, torch.float32))

    def as_tensor(array: jax.Array) -> Any:
        return torch.from_numpy(np.array(array)).to(h)

    if not (h.requires_grad and torch.is_grad_enabled()):
        return as_tensor(_value(*arguments))
    value, gradient = map(as_tensor, _value_and_gradient(*arguments))
    return _known_gradient().apply(h, value, gradient)


def _penalty(h: jax.Array, mask: Any, key: Any, k: int, options: tuple[Any, ...]) -> jax.Array:
    return rlid_penalty(h, k, mask=mask, key=key, **dict(options))


_value = jax.jit(_penalty, static_argnums=(3, 4))
_value_and_gradient = jax.jit(jax.value_and_grad(_penalty), static_argnums=(3, 4))


@functools.cache
def _known_gradient() -> Any:
    """The autograd function that attaches a gradient, computed elsewhere, to a value."""
    import torch

    class KnownGradient(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, h: Any, value: Any, gradient: Any) -> Any:
            context.save_for_backward(gradient)
            return value.clone()

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context: Any, weight: Any) -> tuple[Any, None, None]:
            (gradient,) = context.saved_tensors
            return weight * gradient, None, None

    return KnownGradient
