"""From a survey to the inputs of the calibration: simple estimates, and clues to their errors."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lidjax.measures.dimension.sample import AnyArray, namespace
from lidjax.measures.dimension.survey import Shape, Survey, View

KS = (1, 2, 4, 8, 16, 32, 64)

_LARGEST = 2000.0  # Distances that all but tie give no greater estimate than this.
_THRESHOLDS = np.log([0.3, 0.1, 0.03, 0.01, 1e-3])  # Variances, relative to the greatest.
_FLOORS = np.log([0.03, 3e-4])


class Features(NamedTuple):
    """The inputs of the calibration.

    Attributes:
        estimates: The logs of many simple estimates of the dimension.
        clues: What shows which of them to trust, such as curvature, noise, borders and ties.
    """

    estimates: Float[AnyArray, "estimates"]
    clues: Float[AnyArray, "clues"]


def features(survey: Survey) -> Features:
    xp = namespace(survey)
    parts = [_of_distances(survey.fine), _of_distances(survey.coarse)]
    for view in (survey.fine, survey.coarse):
        parts += [_of_shape(shape, view.rows) for shape in view.shapes]
    parts.append(_of_shape(survey.whole, survey.fine.rows))
    return Features(*(xp.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def mean_log_ratios(view: View) -> Float[AnyArray, "ks"]:
    """The inverse of the maximum-likelihood estimate, at each k that the view reaches.

    Where there are too few rows for a k, it is that of the greatest k possible.
    """
    xp = namespace(view)
    ks = np.array([k for k in KS if k < len(view.log_radii)])
    ks = xp.clip(view.rows - 2, 1, ks).astype(np.int32)
    return view.log_radii[ks] - xp.cumsum(view.log_radii)[ks - 1] / ks


def _of_distances(view: View) -> Features:
    xp = namespace(view)
    inverses = xp.maximum(mean_log_ratios(view), 1 / _LARGEST)
    estimates = -xp.log(inverses)
    radius_spread, inverse_spread, log_inverse, radius_skew, inverse_skew, link = view.variation
    clues = [
        xp.log(xp.maximum(view.rows, 1)),
        xp.log(0.05 + radius_spread / inverses[4]),  # How much the density varies.
        xp.log(0.02 + inverse_spread),
        xp.arcsinh(2 * (log_inverse + estimates[4])),
        xp.arcsinh(radius_skew),
        xp.arcsinh(inverse_skew),
        link,
        view.ties[:4].mean(),
        view.ties.mean(),
    ]
    slopes = xp.arcsinh(10 * xp.diff(estimates))
    return Features(estimates, xp.concatenate([xp.stack(clues), slopes]))


def _of_shape(shape: Shape, rows: Int[AnyArray, ""]) -> Features:
    """Counts the principal directions in several ways, and says how clear each count is."""
    xp = namespace(shape, rows)
    spectrum = shape.log_spectrum - shape.log_spectrum[0]
    positions = np.arange(1, len(spectrum) + 1)
    variances = xp.exp(spectrum)
    estimates = [variances.sum() ** 2 / (variances**2).sum(), 1 / (shape.squared_cosine + 1e-3)]
    clues = [shape.cosine, xp.log(0.01 + shape.non_euclidean)]

    for threshold in _THRESHOLDS:
        estimates.append((1 + xp.tanh(2 * (spectrum - threshold))).sum() / 2)

    # A fall in the spectrum counts unless it is only the rows that ran out.
    has_rows = positions[:-1] < rows - 1
    for floor in _FLOORS:
        falls = xp.where(has_rows, -xp.diff(xp.maximum(spectrum, floor)), 0)
        # Random spectra fall most at their start, so later falls mean more.
        falls = falls * positions[:-1] ** 0.5
        weights = xp.exp(8 * (falls - falls.max()))
        estimates.append((weights * positions[:-1]).sum() / weights.sum())
        clues.append(xp.log(0.1 + falls.max()))
    return Features(xp.log(xp.stack(estimates)), xp.stack(clues))
