"""The studies that go beyond the two papers."""

from lidjax.configs.beyond import BUDGET
from lidjax.experiments.beyond import (
    accuracy,
    advice,
    approximations,
    defaults,
    detectors,
    dimension,
    estimators,
    forecast,
    oversmoothing,
    real_data,
    regularizers,
)
from lidjax.experiments.studies.programme import Programme

PROGRAMME = Programme(
    "Beyond the papers",
    BUDGET,
    {
        "approximations": approximations.study,
        "estimators": estimators.study,
        "dimension": dimension.study,
        "accuracy": accuracy.study,
        "real_data": real_data.study,
        "defaults": defaults.study,
        "forecast": forecast.study,
        "oversmoothing": oversmoothing.study,
        "advice": advice.study,
        "regularizers": regularizers.study,
        "detectors": detectors.study,
    },
)
groups, run, report = PROGRAMME.groups, PROGRAMME.run, PROGRAMME.report
