"""A measure of every layer of a network, whose activations may be padded sequences of tokens."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from lidjax.data.arrays import as_host_array
from lidjax.errors import InputError, check_choice
from lidjax.kernels.backend import is_traced
from lidjax.kernels.frames import as_host_matrix
from lidjax.kernels.neighbors import Index
from lidjax.kernels.sharding import with_automatic_axes

POOLS = ("mean", "first", "last")


def by_layer(
    measure: Callable[..., Any],
    layers: Any,
    *,
    mask: Any = None,
    pool: str | None = None,
    **options: Any,
) -> Any:
    """Applies a measure, such as `dimension` or `lid`, to each layer's activations.

    A layer's shape says what its rows are:

        [batch, width]:          one row for each item
        [batch, tokens, width]:  one row for each token, item by item, unless it is pooled
        [batch, ...]:            with more axes, such as an image's, one flat row for each item

    Args:
        measure: Called as `measure(rows, **options)`, and also with `mask=` if there is a mask.
        layers: One array, or any pytree of them: a dict, flax's `intermediates`, or the
            `hidden_states` of a Hugging Face model. PyTorch tensors are accepted.
        mask: [batch, tokens] or [batch], False or 0 for padding. An item without a real token
            is padding too.
        pool: Makes one row of each item's real tokens: their "mean", the "first" or the "last".
        **options: Passed to the measure. A reference layer `b=`, as for `cka`, becomes rows too.

    Returns:
        The same tree, with the measure's result in place of each layer.

    Example:
        >>> import lidjax
        >>> import numpy as np
        >>> tokens = np.array([[[0.0], [1.0], [3.0]], [[7.0], [0.0], [0.0]]])
        >>> mask = np.array([[1, 1, 1], [1, 0, 0]])
        >>> found = lidjax.by_layer(lidjax.lid, {"a": tokens, "b": tokens**2}, mask=mask, k=2)
        >>> {name: round(float(estimate.value), 2) for name, estimate in found.items()}
        {'a': 1.56, 'b': 2.58}
    """
    if not callable(measure):
        raise InputError("The measure comes first, as in by_layer(lidjax.dimension, layers).")
    if len(getattr(options.get("b"), "shape", ())) > 2:
        options["b"], _ = layer_rows(options["b"], mask, pool)

    def measure_layer(layer: Any) -> Any:
        rows, row_mask = layer_rows(layer, mask, pool)
        if row_mask is None:
            return measure(rows, **options)
        return measure(rows, mask=row_mask, **options)

    return map_layers(measure_layer, layers)


def map_layers(function: Callable[[Any], Any], layers: Any, path: str = "") -> Any:
    """Like `jax.tree.map`, but a dict keeps its order, and an error names its layer."""
    if type(layers) is dict:
        return {
            name: map_layers(function, branch, f"{path}[{name!r}]")
            for name, branch in layers.items()
        }
    if _is_array(layers):
        try:
            return function(layers)
        except InputError as error:
            if path:
                raise InputError(f"In layer {path}: {error}") from None
            raise
    if jax.tree_util.all_leaves([layers]):
        raise InputError(
            f"Layer {path or 'given'} is a {type(layers).__name__}, not an array. "
            "Give arrays of activations, and convert a list of numbers with np.asarray."
        )
    return jax.tree.map_with_path(
        lambda keys, branch: map_layers(function, branch, path + jax.tree_util.keystr(keys)),
        layers,
        is_leaf=lambda branch: type(branch) is dict or _is_array(branch),
    )


@with_automatic_axes
def layer_rows(layer: Any, mask: Any, pool: str | None) -> tuple[Any, Any]:
    """A layer as [rows, columns], and the boolean mask of its rows, or None if there is none."""
    if pool is not None:
        check_choice("pool", pool, POOLS)
    if not (isinstance(layer, jax.Array | Index) or is_traced(layer)):
        layer = as_host_matrix(layer, "the layer")
    num_axes = len(layer.shape)
    if num_axes < 2 or 0 in layer.shape:
        raise InputError(
            f"The activations have shape {layer.shape}. "
            "Give [batch, width] or [batch, tokens, width], with at least one of each."
        )
    if mask is not None:
        mask = _checked_mask(mask, layer.shape)

    if num_axes != 3:
        rows = layer if num_axes == 2 else layer.reshape(len(layer), -1)
        return rows, None if mask is None else mask.any(axis=1)
    xp: Any = jnp if is_traced(mask) else np
    token_mask = xp.broadcast_to(True if mask is None else mask, layer.shape[:2])
    if pool is None:
        return layer.reshape(-1, layer.shape[2]), None if mask is None else token_mask.ravel()
    return _pooled(layer, token_mask, pool), None if mask is None else mask.any(axis=1)


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape")


def _checked_mask(mask: Any, layer_shape: tuple[int, ...]) -> Any:
    """Booleans of [batch, tokens], or of [batch, 1] for a mask of whole items."""
    mask = jnp.asarray(mask) if is_traced(mask) else as_host_array(mask)
    matched_axes = mask.ndim if len(layer_shape) == 3 else 1
    if mask.ndim not in (1, 2) or mask.shape[:matched_axes] != layer_shape[:matched_axes]:
        raise InputError(
            f"The mask has shape {mask.shape}, but the activations have shape {layer_shape}. "
            "Give a mask of [batch, tokens] or [batch]."
        )
    if not is_traced(mask) and not np.isin(mask, (0, 1)).all():
        raise InputError(
            "The mask must hold 1 or True for what is real, and 0 or False for padding. "
            "For an additive attention mask, pass `mask == 0`."
        )
    return (mask != 0).reshape(len(mask), -1)


def _pooled(
    tokens: Float[Array, "batch tokens width"], is_real: Bool[Array, "batch tokens"], pool: str
) -> Float[Array, "batch width"]:
    """Padding may lie on either side of the real tokens."""
    xp: Any = jnp if isinstance(tokens, jax.Array) or is_traced(is_real) else np
    tokens = xp.asarray(tokens)
    if pool == "mean":
        dtype = jnp.promote_types(tokens.dtype, jnp.float32)
        totals = xp.where(is_real[:, :, None], tokens, 0).sum(axis=1, dtype=dtype)
        return totals / xp.maximum(is_real.sum(axis=1, keepdims=True), 1).astype(dtype)
    first = is_real.argmax(axis=1)
    last = is_real.shape[1] - 1 - is_real[:, ::-1].argmax(axis=1)
    return tokens[xp.arange(len(tokens)), first if pool == "first" else last]
