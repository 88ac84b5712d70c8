"""What every model returns."""

import dataclasses
from typing import Any

import jax
from jaxtyping import Array, Float

Hidden = Float[Array, "nodes width"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Output:
    """The result of calling a model.

    Attributes:
        logits: [nodes, outputs]. A score for each class or label, or the predictions of a
            regression.
        representation: [nodes, width]. What RLID and its penalty are computed on. In the built-in
            models it is the last hidden layer, after its activation and before dropout.
        extra_loss: A number that the trainer adds to the loss, such as a regulariser.
        sown: Filled in by the trainer for a custom loss: what the module stored with `self.sow`,
            by collection. A model leaves it empty.

    >>> import numpy as np
    >>> from lidjax import models
    >>> hidden = np.ones((5, 8))
    >>> models.Output(hidden[:, :2], hidden, extra_loss=0.5).logits.shape
    (5, 2)
    """

    logits: Float[Array, "nodes outputs"]
    representation: Hidden
    extra_loss: Float[Array, ""] | float = 0.0
    sown: dict[str, Any] = dataclasses.field(default_factory=dict)
