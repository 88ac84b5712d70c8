"""From a survey to the inputs of the calibration: simple estimates, and clues to their errors."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lidjax.measures.dimension.arrays import AnyArray
from lidjax.measures.dimension.components import COMPONENTS, SMALLEST_SHARE
from lidjax.measures.dimension.survey import Shape, Survey, View
from lidjax.measures.host import library_of

KS = (1, 2, 4, 8, 16, 32, 64)

_LARGEST = 2000.0  # Distances that all but tie give no greater estimate than this.
_THRESHOLDS = np.log([0.3, 0.1, 0.03, 0.01, 1e-3])  # Variances, relative to the greatest.
_FLOORS = np.log([0.03, 3e-4])


class Features(NamedTuple):
    """The inputs of the calibration.

    Attributes:
        estimates: The logs of many simple estimates of the dimension.
        clues: What shows which of them to trust, such as curvature, noise, borders and ties.
        profile: For each rank from 1 on, signs of whether that principal direction is a dimension.
    """

    estimates: Float[AnyArray, "estimates"]
    clues: Float[AnyArray, "clues"]
    profile: Float[AnyArray, "ranks signs"]


_Part = tuple[Float[AnyArray, "estimates"], Float[AnyArray, "clues"]]


def features(survey: Survey) -> Features:
    xp = library_of(survey)
    parts = [_of_distances(survey.fine), _of_distances(survey.coarse)]
    for view in (survey.fine, survey.coarse):
        parts += [_of_shape(shape, view.reach + 1) for shape in view.shapes]
    parts.append(_of_shape(survey.whole, survey.fine.rows))
    parts.append((survey.tangents.estimates, xp.sqrt(survey.near_copies)[None]))
    estimates, clues = (xp.concatenate(arrays) for arrays in zip(*parts, strict=True))

    log_shares = xp.log(xp.maximum(survey.shares, SMALLEST_SHARE / 2))
    shapes = (*survey.fine.shapes[1:], survey.coarse.shapes[-1], survey.whole)
    spectra = [survey.tangents.log_odds, log_shares, *(shape.log_spectrum for shape in shapes)]
    signs = [survey.tangents.log_odds, *_of_spectra(spectra)]
    log_ranks = np.log(np.arange(1, COMPONENTS + 1))
    log_rows = xp.full(COMPONENTS, xp.log(survey.fine.rows + 1))
    signs += [log_ranks, log_ranks - typical_estimate(estimates), log_rows]
    profile = xp.stack(signs, axis=1)
    return Features(*(array.astype(np.float32) for array in (estimates, clues, profile)))


def typical_estimate(estimates: Float[AnyArray, "... estimates"]) -> Float[AnyArray, "... 1"]:
    """The mean of the likelihood estimates from k = 4 to 32."""
    return estimates[..., 2:6].mean(axis=-1, keepdims=True)


def _of_spectra(log_spectra: list[Float[AnyArray, "size"]]) -> Float[AnyArray, "signs ranks"]:
    """Each one's height at each rank, its fall to the next, and how far that fall stands out."""
    xp = library_of(log_spectra)
    ranks = np.arange(COMPONENTS + 1)
    heights = xp.stack([one[np.minimum(ranks, len(one) - 1)] for one in log_spectra])
    # Random spectra fall most at their start, so later falls mean more.
    log_falls = xp.log(0.1 + xp.maximum(-xp.diff(heights), 0) * ranks[None, 1:] ** 0.75)
    steps = abs(ranks[1:, None] - ranks[None, 1:])
    nearness = np.where(steps > 0, 0.7**steps, 0)
    around = log_falls @ (nearness / nearness.sum(axis=0, keepdims=True))
    peaks = xp.arcsinh(3 * (log_falls - around))
    return xp.concatenate([heights[:, :-1] - heights[:, :1], log_falls, peaks])


def mean_log_ratios(view: View) -> Float[AnyArray, "ks"]:
    """The inverse of the maximum-likelihood estimate, at each k that the view reaches.

    Where there are too few neighbours for a k, it is that of the greatest k possible.
    """
    xp = library_of(view)
    ks = np.array([k for k in KS if k < len(view.log_radii)])
    ks = xp.clip(view.reach - 1, 1, ks).astype(np.int32)
    return view.log_radii[ks] - xp.cumsum(view.log_radii)[ks - 1] / ks


def _of_distances(view: View) -> _Part:
    xp = library_of(view)
    inverses = xp.maximum(mean_log_ratios(view), 1 / _LARGEST)
    estimates = -xp.log(inverses)
    radius_spread, inverse_spread, log_inverse, radius_skew, inverse_skew, link = view.variation[:6]
    clues = [
        xp.log(xp.maximum(view.rows, 1)),
        xp.log(0.05 + radius_spread / inverses[4]),  # How much the density varies.
        xp.log(0.02 + inverse_spread),
        xp.arcsinh(2 * (log_inverse + estimates[4])),
        xp.arcsinh(radius_skew),
        xp.arcsinh(inverse_skew),
        link,
        view.reach / len(view.log_radii),
        view.ties[:4].mean(),
        view.ties.mean(),
    ]
    slopes = xp.arcsinh(10 * xp.diff(estimates))
    medians = -view.variation[6:]
    return xp.append(estimates, medians), xp.concatenate([xp.stack(clues), slopes])


def _of_shape(shape: Shape, rows: Int[AnyArray, ""]) -> _Part:
    """Counts the principal directions in several ways, and says how clear each count is."""
    xp = library_of(shape, rows)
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
    return xp.log(xp.stack(estimates)), xp.stack(clues)
