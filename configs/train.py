"""Methods over many seeds. The variant lists them, or your own package.module:Class, with commas.

python launch.py --config configs/train.py:gat --config.data.source=cora --workdir runs/gat
"""

import dataclasses

from ml_collections import ConfigDict

from lidjax.configs import base
from lidjax.data.options import OPTIONS
from lidjax.models.methods import METHODS
from lidjax.runs.config.model_lists import listed_config
from lidjax.runs.train.recipe import model_fields
from lidjax.trainer.settings import Settings

VARIANTS = tuple(METHODS)

# Where a method departs from the trainer's defaults.
_LOGISTIC_HEAD = {"learning_rate": 0.05, "stop_on": "loss"}
_TRAINING_BY_METHOD: dict[str, dict] = {
    "graphwave": _LOGISTIC_HEAD,
    "struc2vec": {**_LOGISTIC_HEAD, "weight_decay": 0.05},
    "label_propagation": {"epochs": 1, "rlid_every": 0},
}


def get_config(variant: str = "gcn") -> ConfigDict:
    if "," in variant:
        return listed_config(variant, get_config)
    config = base.get_config("train")
    config.seeds = 10
    config.first_seed = 0
    config.run.tensorboard = False  # Also write the curves under WORKDIR/tensorboard.
    config.run.quick_compile_nodes = 0  # Up to so many, a CPU compiles with less optimisation.

    config.data = data = ConfigDict()
    data.source = "synthetic"  # A name or a path, as for lidjax.load.
    data.features = ""
    data.labels = ""
    for option in OPTIONS:  # How to read the files, such as data.label_column. All start unset.
        data[option.name] = option.type()
    data.task = "classification"  # Or "regression" or "multilabel".
    data.scaling = "auto"  # Or "none", "rows" to make each sum to 1, or "standard" columns.
    data.split = "random"  # Drawn for each seed. Or "per_class", or the dataset's "own".
    data.train, data.val, data.test = 0.6, 0.2, 0.2
    data.train_per_class, data.val_per_class = 20, 30

    config.model = ConfigDict(model_fields(variant))
    config.train = ConfigDict(dataclasses.asdict(Settings(rlid_every=20)))
    config.train.update(_TRAINING_BY_METHOD.get(variant, {}))
    config.optimizer = "adam"  # Or another of optax's, such as "adamw", or package.module:function.
    config.loss = ""  # A package.module:function to take the place of the task's own loss.

    # Sweeps mirror the fields above: grid.train.learning_rate = (0.01, 0.003) lists values, and
    # random.train.weight_decay = (1e-5, 1e-2, "log") gives a range to draw from `trials` times.
    config.grid = ConfigDict({"data": {}, "model": {}, "train": {}})
    config.random = ConfigDict({"data": {}, "model": {}, "train": {}})
    config.trials = 10
    return config
