"""Models tuned for one graph each, on validation scores. docs/tuned.md has their test scores.

python launch.py --config configs/tuned.py:cora --workdir runs/tuned-cora
"""

from typing import Any

import optax
from ml_collections import ConfigDict

from lidjax.configs import classic
from lidjax.errors import check_choice

Changes = dict[str, Any]  # New values for some fields, nested as in the config.

# After Luo et al. (2024).
_GCN_WITH_HEAD = {"head": True, "input_dropout": False}
_DEEP_GCN = {**_GCN_WITH_HEAD, "residual": True}


def cosine_adam(learning_rate: float, epochs: int) -> optax.GradientTransformation:
    """Adam, with a learning rate that falls to 0 along half a cosine."""
    return optax.adam(optax.cosine_decay_schedule(learning_rate, epochs))


def _csgnn(model: dict, training: dict) -> tuple[str, Changes]:
    """CS-GNN, with these changes to the model and to the trainer's settings."""
    split = {"train": 0.7, "val": 0.1}  # As in its paper.
    return "csgnn", {"data": split, "model": model, "train": {"patience": 50, **training}}


# The method of each variant, and where it departs from that method's classic recipe.
_TUNED: dict[str, tuple[str, Changes]] = {
    "cora": (
        "gcnii",  # With the settings of Chen et al. (2020), at a smaller depth.
        {
            "data": {"split": "own", "scaling": "rows"},
            "model": {"layers": 16, "dropout": 0.6, "kernel_decay": 20.0},
            "train": {"weight_decay": 5e-4, "epochs": 800, "patience": 0},
        },
    ),
    "photo": (
        "gcn",
        {
            "model": {**_DEEP_GCN, "layers": 3, "norm": "layer"},
            "train": {"learning_rate": 0.005, "weight_decay": 5e-5},
        },
    ),
    "minesweeper": (
        "gcn",
        {
            "data": {"split": "own"},
            "model": {**_DEEP_GCN, "layers": 12, "dropout": 0.2, "norm": "batch"},
            "train": {"weight_decay": 0.0, "epochs": 700, "patience": 0, "score": "roc_auc"},
        },
    ),
    "luo_photo": (
        "gcn",
        {
            "seeds": 3,
            "data": {"source": "photo", "split": "luo", "scaling": "rows"},
            "model": {"head": True, "residual": True, "layers": 4, "norm": "layer"},
            "train": {"learning_rate": 0.005, "weight_decay": 5e-5, "epochs": 600, "patience": 0},
        },
    ),
    "luo_computers": (
        "gcn",
        {
            "seeds": 3,
            "data": {"source": "computers", "split": "luo", "scaling": "standard"},
            "model": {"head": True, "layers": 3, "hidden": 128, "norm": "batch"},
            "train": {"learning_rate": 0.02, "weight_decay": 5e-5, "epochs": 400, "patience": 0},
            "optimizer": "lidjax.configs.tuned:cosine_adam",
        },
    ),
    "luo_cs": (
        "gcn",
        {
            "seeds": 3,
            "data": {"source": "cs", "split": "luo", "scaling": "rows"},
            "model": {**_DEEP_GCN, "hidden": 128, "dropout": 0.3, "norm": "layer"},
            "train": {"learning_rate": 0.003, "epochs": 80, "patience": 0},
        },
    ),
    "luo_physics": (
        "gcn",
        {
            "seeds": 3,
            "data": {"source": "physics", "split": "luo", "scaling": "rows"},
            "model": {**_DEEP_GCN, "dropout": 0.3, "norm": "layer"},
            "train": {"learning_rate": 0.005, "epochs": 100, "patience": 0},
        },
    ),
    "luo_chameleon": (
        "gcn",
        {
            "data": {"source": "chameleon_filtered", "split": "own"},
            "model": {**_GCN_WITH_HEAD, "layers": 5, "hidden": 256, "dropout": 0.2},
            "train": {"weight_decay": 1e-3, "epochs": 300, "patience": 0},
        },
    ),
    "luo_squirrel": (
        "gcn",
        {
            "data": {"source": "squirrel_filtered", "split": "own"},
            "model": {**_DEEP_GCN, "layers": 4, "hidden": 256, "dropout": 0.7, "norm": "batch"},
            "train": {"epochs": 50, "patience": 0},
        },
    ),
    "csgnn_cora": _csgnn({"hidden": 32}, {"weight_decay": 0.01}),
    "csgnn_citeseer": _csgnn({"dropout": 0.6}, {"weight_decay": 0.01}),
    "csgnn_pubmed": _csgnn({"hidden": 32}, {}),
    "csgnn_computers": _csgnn(
        {"hidden": 32, "dropout": 0.1, "norm": "batch"}, {"weight_decay": 0.0, "epochs": 50}
    ),
}
VARIANTS = tuple(_TUNED)


def get_config(variant: str = "cora") -> ConfigDict:
    check_choice("tuned variant", variant, VARIANTS)
    method, changes = _TUNED[variant]
    config = classic.get_config(method)
    config.data.source = variant.removeprefix("csgnn_")  # Unless the changes name another.
    config.update(changes)
    return config
