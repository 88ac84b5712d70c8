"""The forecast that `lidjax.measure` gives: which labels it reads, and its values by key."""

import numpy as np

from lidjax.data.catalogue import CATALOGUE
from lidjax.data.dataset import Dataset, Split
from lidjax.kernels.prepared import PreparedGraph
from lidjax.measures.forecast import Forecast, forecast
from lidjax.measures.forecast.result import KEYS
from lidjax.measures.forecast.tasks import MIN_LABELS

TRAIN_SHARE = 0.6  # As in the random splits of `lidjax run`.
FORECAST_KEYS = (
    "forecast_score",
    *(f"forecast_{key}{end}" for key in KEYS for end in ("", "_low", "_high")),
    *("edge_gain", "edge_gain_low", "edge_gain_high"),
)

_MOST_NODES, _SAMPLE = 100_000, 20_000
_MOST_OUTPUTS = 4_000_000  # Nodes times classes, each of which takes some hundreds of bytes.


def given_split(dataset: Dataset) -> Split | None:
    """The first split that came with the user's data. Training ignores a publisher's by default."""
    is_as_published = dataset.name in CATALOGUE and not dataset.readings
    return dataset.splits[0] if dataset.splits and not is_as_published else None


def forecast_sample(dataset: Dataset, exact: bool) -> int | None:
    """How many labelled nodes to fit, or None for the whole graph."""
    affordable = max(_MOST_OUTPUTS // max(len(dataset.class_names), 1), MIN_LABELS)
    if exact or dataset.num_nodes <= min(_MOST_NODES, affordable):
        return None
    return min(_SAMPLE, affordable)


def forecast_dataset(dataset: Dataset, graph: PreparedGraph | None, exact: bool) -> Forecast:
    """For training on the given split, or else on a random one."""
    split = given_split(dataset)
    return forecast(
        graph,
        dataset.features,
        dataset.labels,
        mask=None if split is None else split.train,
        train_share=TRAIN_SHARE if split is None else 1,
        sample=forecast_sample(dataset, exact),
    )


def forecast_values(found: Forecast | None) -> dict[str, object]:
    """A value for each of `FORECAST_KEYS`."""
    if found is None or not found.valid:
        return dict.fromkeys(FORECAST_KEYS)
    values: list[object] = [found.score]
    for key in KEYS:
        values += [found.scores[key], *np.asarray(found.intervals[key])]
    values += [found.gain, *np.asarray(found.gain_interval)]
    return dict(zip(FORECAST_KEYS, values, strict=True))
