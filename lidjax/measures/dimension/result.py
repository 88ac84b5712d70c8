"""What `dimension` returns, and the notes that explain it."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lidjax.errors import InputError
from lidjax.measures.dimension.features import KS
from lidjax.measures.dimension.near_copies import MOST_CHECKED
from lidjax.measures.dimension.sample import MAX_ROWS
from lidjax.measures.dimension.survey import COARSE_ROWS

MIN_ROWS = 6
MAX_CALIBRATED = 120  # Few of the calibration's clouds have a greater dimension, and none has 140.

_FEW_ROWS = 100
_MIN_ROWS_PER_DIMENSION = 10
_MANY_TIES = 0.1
_MUCH_COLLAPSED = 0.2
_CLEAR_RATIO = 1.2  # Two estimates differ clearly if one is this many times the other.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dimension:
    """The intrinsic dimension of a set of rows, and how far to trust it.

    Attributes:
        value: The estimate. It is NaN if the rows are nearly all copies, or all equally far apart.
        interval: Where the true dimension lies. Its width is set to hold the truth for 95% of
            transformed images, of families that the calibration has not seen.
        curve: The plain estimate at each scale in `ks`: maximum likelihood with the harmonic mean.
            `value` corrects for its bias, so it may lie above or below the whole curve. An entry
            is NaN where there are too few rows, or the distances all tie.
        k: The smallest k at which distances hardly tie and the curve is level. If the curve is
            never level, the k at which it is steadiest.
        level: Whether three successive points of the curve lie within 12% of each other.
        rows: How many distinct rows were read.
        sampled: Whether those are a random sample, since there were more than 32,768 rows.
        ties: The share of the nearest neighbours that are exactly as far away as the next.
        near_copies: How many of those rows nearly repeat another. They are left out of `value` and
            `curve`. Above 2,048 rows, the number is estimated from a sample.
        collapsed: The share of all rows that lie in piles, of which each holds a hundredth of the
            rows or more, all equal.
        from_few_rows: The estimate from only 256 of the rows. If it is far from `value`, then more
            rows would probably move `value` too.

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
    near_copies: Int[Array, ""]
    collapsed: Float[Array, ""]
    from_few_rows: Float[Array, ""]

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
    rows = int(found.rows)
    if rows < MIN_ROWS:
        reason = f"No estimate: it needs {MIN_ROWS} distinct rows, and found {rows}."
        return (reason, *_about_rows(found))
    if np.isnan(found.value):
        reason = "No estimate: each row is equally far from all its neighbours."
        return (reason, *_about_rows(found))
    return (*_about_rows(found), *_about_estimate(found))


def _about_rows(found: Dimension) -> Iterator[str]:
    rows, near_copies = int(found.rows), int(found.near_copies)
    if found.collapsed > _MUCH_COLLAPSED:
        yield (
            f"Collapse: {found.collapsed:.1%} of the rows have collapsed onto one point or a few. "
            f"Equal rows count once, which leaves {rows:,}."
        )
    if near_copies > 0:
        about = "about " if rows > MOST_CHECKED else ""
        yield (
            f"Near copies: {about}{near_copies:,} of the {rows:,} rows ({near_copies / rows:.1%}) "
            "lie far nearer to another row than the rest of their neighbours do. They are left out."
        )


def _about_estimate(found: Dimension) -> Iterator[str]:
    value, rows = float(found.value), int(found.rows - found.near_copies)
    few_rows = rows < max(_FEW_ROWS, _MIN_ROWS_PER_DIMENSION * value)
    if few_rows and found.collapsed <= _MUCH_COLLAPSED:
        yield (
            f"Too few rows: {rows:,} distinct rows say little about a dimension, so go by the "
            "interval."
        )

    # Below k = 4 the curve is too noisy to describe.
    curve = np.array([point for k, point in zip(KS, found.curve, strict=True) if k >= 4])
    curve = curve[np.isfinite(curve)] if np.isfinite(curve).any() else np.array([value])
    if found.ties > _MANY_TIES:
        yield (
            f"Ties: {found.ties:.0%} of the nearest neighbours are exactly as far away as the "
            "next, as on a grid or with counts. They distort the curve at small k."
        )
    elif curve[0] > _CLEAR_RATIO * value:
        yield (
            f"Noise or tight bends: the nearest neighbours spread in {curve[0]:.1f} dimensions. "
            "The estimate is that of the larger shape, without its thin directions."
        )
    if not found.level and not few_rows:
        yield (
            f"Several scales: the curve ranges from {curve.min():.1f} to {curve.max():.1f} and "
            "never levels off, so the dimension depends on how closely you look."
        )
    from_few = float(found.from_few_rows)
    if rows > 2 * COARSE_ROWS and max(value / from_few, from_few / value) > _CLEAR_RATIO:
        yield (
            f"Drift: {COARSE_ROWS} of the rows read {from_few:.1f}, and {rows:,} read {value:.1f}. "
            "The estimate depends on the number of rows, so compare sets of the same size."
        )
    if value > MAX_CALIBRATED:
        yield (
            f"Beyond the calibration: above {MAX_CALIBRATED} dimensions, read the estimate as a "
            "lower bound."
        )
    elif value > _CLEAR_RATIO * curve.max():
        yield (
            f"Large correction: the curve reaches only {curve.max():.1f}, as the rows are too few "
            "to fill so many dimensions. The rest of the estimate comes from the calibration."
        )
    if found.sampled:
        yield f"Sample: the estimate reads {MAX_ROWS:,} of the rows, drawn at random."
