"""The options of `lidjax.measure`, and their checks."""

import dataclasses

from lidjax.data import transforms
from lidjax.errors import InputError, check_choice, check_count
from lidjax.measures.estimators import ESTIMATORS, checked_estimator
from lidjax.measures.lid import neighbors_needed
from lidjax.measures.slid import slid_radii

METRICS = ("euclidean", "cosine", "jaccard")
# FLID needs a value for each row, which an estimator of the whole cloud does not give.
LOCAL_ESTIMATORS = tuple(name for name, record in ESTIMATORS.items() if record.whole_cloud is None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """How a dataset is measured. `lidjax.measure` describes each field."""

    k: int = 4
    r: int = 3
    directed: bool = False
    weighted: bool = False
    convention: str = "equation"
    metric: str = "euclidean"
    estimator: str = "mle"
    scaling: str = "none"
    sample: int | None = None
    exact: bool = False
    recall: float | None = None
    forecast: bool = True

    def __post_init__(self) -> None:
        """Refuses a bad option now, and not after a long search."""
        slid_radii(self.r, 1, self.convention)
        check_choice("metric", self.metric, METRICS)
        checked_estimator(self.estimator, self.metric)
        if self.estimator not in LOCAL_ESTIMATORS:
            raise InputError(
                f"{self.estimator} gives one value for all rows, but FLID needs one for each. Call "
                f"lidjax.lid for it, or choose from: {', '.join(LOCAL_ESTIMATORS)}."
            )
        neighbors_needed(self.k, self.convention, self.estimator)
        check_choice("scaling", self.scaling, transforms.SCALINGS)
        if self.sample is not None:
            check_count("sample", self.sample, least=2)
        if self.sample is not None and self.exact:
            raise InputError("`exact` measures every node, so leave out `sample`.")
        if self.recall is not None and not 0 < self.recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1, but is {self.recall}.")
        if self.is_published and (self.scaling, self.estimator) != ("none", "mle"):
            raise InputError(
                "The published convention has its own scaling and estimator. Leave both out."
            )
        if self.is_published and self.weighted:
            raise InputError("The published convention has no edge weights. Leave out `weighted`.")
        if self.metric == "jaccard" and self.scaling == "standard":
            raise InputError(
                "The jaccard metric compares which columns are zero, and standard scaling leaves "
                "none at zero. Leave out the scaling."
            )

    @property
    def is_published(self) -> bool:
        return self.convention == "published"

    @property
    def uses_k(self) -> bool:
        """False for an estimator that reads the same neighbours at every k, as twonn does."""
        neighbors = ESTIMATORS[self.estimator].neighbors
        return neighbors(2) != neighbors(100)
