"""What `forecast` returns, and the notes that explain it."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.errors import InputError
from lidjax.kernels.backend import is_traced
from lidjax.measures.forecast.scores import SCORES
from lidjax.measures.forecast.tasks import MIN_LABELS, MIN_PER_CLASS

KEYS = ("constant", "edges", "mlp", "gcn", "sage", "best")
# The standard deviation of a trained mean about its forecast, beyond the noise of the labels. The
# study `forecast` fits it, and tests it on each family of graphs that the fit leaves out.
MISMATCH = 0.021
MISMATCH_IF_FEW_COLUMNS = 0.049  # There the hidden layer matters, which a probe does not learn.

_NORMAL_QUANTILE = 1.96
_FEW_LABELS = 300


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Forecast:
    """The test scores to expect of trained models, and what the edges add. Scores are fractions.

    Attributes:
        scores: Under "mlp", "gcn" and "sage", those of the models `mlp`, `gcn` and `sage_mean` with
            their defaults. "constant" predicts the same for every node. "edges" reads no features,
            but the degrees and the labels within two hops. "best" is the highest of the five.
        intervals: A 95% interval for each, as its two ends.
        standard_errors: For each, and for "gain", the noise that comes from having only so many
            labels. The intervals also allow for the difference between a probe and its model.
        gain: The better of "gcn" and "sage", less "mlp".
        gain_interval: Its 95% interval, from the differences node by node.
        per_node: Each node's part in the gain, which is their mean. For accuracy it is 1 where only
            the graph model is right, and -1 where only the MLP is. NaN if no label was read there.
        per_class: The gain in each class or target. NaN for one that does not occur.
        labelled: The number of nodes whose labels were read.
        valid: False if there is no forecast. Every value is then NaN, and `notes` says why.
        score_index: Which score this is. `score` gives its name.

    Example:
        >>> import lidjax
        >>> found = lidjax.forecast(([0, 1], [1, 2]), None, [0, 0, 1])
        >>> bool(found.valid), float(found.gain)
        (False, nan)
        >>> found.notes[0]
        'There is no forecast, since it needs 30 labels and has 3.'
    """

    scores: dict[str, Float[Array, ""]]
    intervals: dict[str, Float[Array, "2"]]
    standard_errors: dict[str, Float[Array, ""]]
    gain: Float[Array, ""]
    gain_interval: Float[Array, "2"]
    per_node: Float[Array, "nodes"]
    per_class: Float[Array, "outputs"]
    labelled: Int[Array, ""]
    valid: Bool[Array, ""]
    score_index: Int[Array, ""]
    _is_readable: Bool[Array, ""]

    @property
    def score(self) -> Any:
        """One of "accuracy", "roc_auc" and "r2". After `vmap`, a list if they differ."""
        names = np.array(list(SCORES))[self._on_host(self.score_index)]
        return str(names.flat[0]) if len(set(names.flat)) == 1 else names.tolist()

    @property
    def verdict(self) -> str:
        """What the edges do: "help", "hurt", "too close to tell", or "unknown" without a gain."""
        low, high = self._on_host(self.gain_interval, ndim=1)
        if math.isnan(low):
            return "unknown"
        if low > 0:
            return "help"
        return "hurt" if high < 0 else "too close to tell"

    @property
    def notes(self) -> tuple[str, ...]:
        """Why there is no forecast, or what limits it."""
        labelled = int(self._on_host(self.labelled, ndim=0))
        if not self._is_readable:
            return (
                "There is no forecast, since a feature is not finite or there are more classes "
                "than `num_classes`. Mend the features, or raise it.",
            )
        if labelled < MIN_LABELS:
            return (
                f"There is no forecast, since it needs {MIN_LABELS} labels and has {labelled}.",
            )
        if not self.valid:
            return (
                "There is no forecast, since too few labels are alike or too few differ. It needs "
                f"two classes of {MIN_PER_CLASS}, and half of the labels in such classes.",
            )
        if labelled < _FEW_LABELS:
            return (f"The forecast rests on only {labelled} labels, so go by its intervals.",)
        return ()

    @staticmethod
    def _on_host(value: Array, ndim: int | None = None) -> np.ndarray:
        if is_traced(value) or ndim not in (None, value.ndim):
            raise InputError(
                "Text is for one forecast, outside jit. Return the Forecast first, and after vmap "
                "pick one with jax.tree.map(lambda leaf: leaf[0], forecasts)."
            )
        return np.asarray(value)


def half_width(standard_error: Any, mismatch: float) -> Any:
    """Of a 95% interval."""
    return _NORMAL_QUANTILE * (standard_error**2 + mismatch**2) ** 0.5
