"""What `dimension` returns, and the notes that explain it."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.errors import InputError
from lidjax.measures.dimension.features import KS
from lidjax.measures.dimension.sample import MAX_ROWS

MIN_ROWS = 6
MAX_CALIBRATED = 120  # Few of the calibration's clouds have a greater dimension, and none has 140.

_FEW_ROWS = 100
_MIN_ROWS_PER_DIMENSION = 10
_MANY_TIES = 0.1
_CLEAR_RATIO = 1.2  # Two estimates differ clearly if one is this many times the other.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dimension:
    """The intrinsic dimension of a set of rows, and how far to trust it.

    Attributes:
        value: The estimate. It is NaN if the rows are nearly all copies, or all equally far apart.
        interval: Where the true dimension lies. It holds the truth for 95% of clouds like those
            of the calibration, and for somewhat fewer of other shapes.
        curve: The plain estimate at each scale in `ks`: maximum likelihood with the harmonic mean.
            `value` corrects for its bias, so it may lie above or below the whole curve. An entry
            is NaN where there are too few rows, or the distances all tie.
        k: The smallest k at which distances hardly tie and the curve is level. If the curve is
            never level, the k at which it is steadiest.
        level: Whether three successive points of the curve lie within 12% of each other.
        rows: How many distinct rows were read.
        sampled: Whether those are a random sample, since there were more than 32,768 rows.
        ties: The share of the nearest neighbours that are exactly as far away as the next.

    Example:
        >>> import numpy as np, lidjax
        >>> found = lidjax.dimension(np.random.default_rng(0).random((40, 3)))
        >>> found.ks
        (1, 2, 4, 8, 16, 32, 64)
        >>> found.notes[0]
        'Too few rows: 40 distinct rows say little about a dimension, so go by the interval.'
    """

    value: Float[Array, ""]
    interval: Float[Array, "2"]
    curve: Float[Array, "ks"]
    k: Int[Array, ""]
    level: Bool[Array, ""]
    rows: Int[Array, ""]
    sampled: Bool[Array, ""]
    ties: Float[Array, ""]

    @property
    def ks(self) -> tuple[int, ...]:
        """The number of neighbours at each point of `curve`."""
        return KS

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what limits the estimate. Read them outside `jit`, for one cloud."""
        if isinstance(self.value, jax.core.Tracer) or np.ndim(self.value) > 0:
            raise InputError(
                "Notes describe one finished result. Read them outside jit, and after vmap pick "
                "one with jax.tree.map(lambda field: field[i], result)."
            )
        return _notes(jax.device_get(self))


def _notes(found: Dimension) -> tuple[str, ...]:
    value, rows = float(found.value), int(found.rows)
    if rows < MIN_ROWS:
        return (f"No estimate: it needs {MIN_ROWS} distinct rows, and found {rows}.",)
    if np.isnan(value):
        return ("No estimate: each row is equally far from all its neighbours.",)

    notes = []
    few_rows = rows < max(_FEW_ROWS, _MIN_ROWS_PER_DIMENSION * value)
    if few_rows:
        notes.append(
            f"Too few rows: {rows:,} distinct rows say little about a dimension, so go by the "
            "interval."
        )

    # Below k = 4 the curve is too noisy to describe.
    curve = np.array([point for k, point in zip(KS, found.curve, strict=True) if k >= 4])
    curve = curve[np.isfinite(curve)] if np.isfinite(curve).any() else np.array([value])
    if found.ties > _MANY_TIES:
        notes.append(
            f"Ties: {found.ties:.0%} of the nearest neighbours are exactly as far away as the "
            "next, as on a grid or with counts. They distort the curve at small k."
        )
    elif curve[0] > _CLEAR_RATIO * value:
        notes.append(
            f"Noise or tight bends: the nearest neighbours spread in {curve[0]:.1f} dimensions. "
            "The estimate is that of the larger shape, without its thin directions."
        )
    if not found.level and not few_rows:
        notes.append(
            f"Several scales: the curve ranges from {curve.min():.1f} to {curve.max():.1f} and "
            "never levels off, so the dimension depends on how closely you look."
        )
    if value > MAX_CALIBRATED:
        notes.append(
            f"Beyond the calibration: above {MAX_CALIBRATED} dimensions, read the estimate as a "
            "lower bound."
        )
    elif value > _CLEAR_RATIO * curve.max():
        notes.append(
            f"Large correction: the curve reaches only {curve.max():.1f}, as the rows are too few "
            "to fill so many dimensions. The rest of the estimate comes from the calibration."
        )
    if found.sampled:
        notes.append(f"Sample: the estimate reads {MAX_ROWS:,} of the rows, drawn at random.")
    return tuple(notes)
