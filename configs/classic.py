"""`train` with the recipe of Kipf & Welling (2017), which suits citation graphs.

The studies and the tuned configs build on it. Their stored results do too, so it never changes.

python launch.py --config configs/classic.py:gcn --config.data.source=cora --workdir runs/classic
"""

from typing import Any

from ml_collections import ConfigDict

from lidjax.configs import train
from lidjax.runs.config.model_lists import listed_config
from lidjax.trainer.settings import Settings

VARIANTS = train.VARIANTS

TRAINING: dict[str, Any] = {
    "learning_rate": 0.01,
    "weight_decay": 5e-4,
    "epochs": 200,
    "patience": 100,
    "stop_on": "score",
}
# Where a method departs from that.
_LOGISTIC_HEAD = {"epochs": 500, "learning_rate": 0.05, "stop_on": "loss"}
_TRAINING_BY_METHOD: dict[str, dict] = {
    "graphwave": _LOGISTIC_HEAD,
    "struc2vec": {**_LOGISTIC_HEAD, "weight_decay": 0.05},
    "gat": {"learning_rate": 0.005},
    "gcnii": {"epochs": 500, "weight_decay": 1e-4},
    "splinecnn": {"weight_decay": 5e-3},
    "label_propagation": {"epochs": 1},
}
_DROPOUT, _DROPOUT_BY_METHOD = 0.5, {"gat": 0.6}


def model_fields(method: str) -> dict:
    """The dropout of a built-in network."""
    return {"dropout": _DROPOUT_BY_METHOD.get(method, _DROPOUT), "input_dropout": True}


def settings(**changes: Any) -> Settings:
    """The trainer's settings, with these changes."""
    return Settings(**TRAINING | changes)


def get_config(variant: str = "gcn") -> ConfigDict:
    if "," in variant:
        return listed_config(variant, get_config)
    config = train.get_config(variant)
    config.data.scaling = "none"
    config.train.update(TRAINING | _TRAINING_BY_METHOD.get(variant, {}))
    if variant in VARIANTS and "dropout" in config.model:
        config.model.update(model_fields(variant))
    return config
