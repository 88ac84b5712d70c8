"""The estimators of intrinsic dimension. To add one, write its file and list it in ESTIMATORS."""

from jaxtyping import Array, Bool, Float

from lidjax.errors import InputError, check_choice
from lidjax.measures.estimators import (
    abid,
    correlation,
    danco,
    ess,
    fishers,
    gride,
    lpca,
    mada,
    mind,
    mle,
    mle_unbiased,
    mom,
    ph,
    tle,
    twonn,
)
from lidjax.measures.estimators.coordinates import estimate_whole_cloud, geometry_of_rows
from lidjax.measures.estimators.record import (
    TIE,
    Distances,
    Estimator,
    PerRow,
    neighborhoods,
    reciprocal,
)

__all__ = [
    "ESTIMATORS",
    "TIE",
    "Estimator",
    "checked_estimator",
    "estimate_whole_cloud",
    "geometry_of_rows",
    "inverse_dimensions",
    "mean_log_ratio",
    "neighborhoods",
    "reciprocal",
]

ESTIMATORS: dict[str, Estimator] = {
    "mle": mle.ESTIMATOR,
    "mle_unbiased": mle_unbiased.ESTIMATOR,
    "mom": mom.ESTIMATOR,
    "twonn": twonn.ESTIMATOR,
    "gride": gride.ESTIMATOR,
    "tle": tle.ESTIMATOR,
    "mind": mind.ESTIMATOR,
    "mada": mada.ESTIMATOR,
    "lpca": lpca.ESTIMATOR,
    "abid": abid.ESTIMATOR,
    "ess": ess.ESTIMATOR,
    "danco": danco.ESTIMATOR,
    "correlation": correlation.ESTIMATOR,
    "fishers": fishers.ESTIMATOR,
    "ph": ph.ESTIMATOR,
}


def checked_estimator(name: str, metric: str = "euclidean") -> Estimator:
    """The estimator of this name. Refuses an unknown one, and a metric that it cannot use."""
    check_choice("estimator", name, ESTIMATORS)
    estimator = ESTIMATORS[name]
    if estimator.reads_coordinates and metric in ("jaccard", "precomputed"):
        raise InputError(
            f"{name} reads the rows' coordinates, which {metric} distances do not give. "
            "Use mle, or the euclidean or cosine metric."
        )
    return estimator


def inverse_dimensions(
    distances: Distances, estimator: str, geometry: Float[Array, "rows ..."] | None = None
) -> tuple[PerRow, Bool[Array, "rows"]]:
    """Each row's inverse dimension, and whether the row has all its neighbours.

    The inverse is 0 for a row that ties or lacks neighbours. An estimator that reads coordinates
    also needs `geometry`, from `geometry_of_rows`.
    """
    near = neighborhoods(distances, geometry)
    return ESTIMATORS[estimator].inverses(near), near.complete


def mean_log_ratio(distances: Distances) -> tuple[PerRow, Bool[Array, "rows"]]:
    """`inverse_dimensions` by maximum likelihood."""
    return inverse_dimensions(distances, "mle")
