"""Deeper models, each tuned for one graph. docs/training.md has their scores.

python launch.py --config configs/tuned.py:cora --workdir runs/tuned-cora
"""

from ml_collections import ConfigDict

from lidjax.configs import train
from lidjax.errors import check_choice

_CLASSIC = {"head": True, "input_dropout": False, "residual": True}  # After Luo et al. (2024).
_TUNED: dict[str, tuple[str, dict[str, dict]]] = {
    "cora": (
        "gcnii",  # The settings of Chen et al. (2020). Plain GCNs fall short on the public split.
        {
            "data": {"split": "own", "scaling": "rows"},
            "model": {"layers": 16, "dropout": 0.6, "kernel_decay": 20.0},
            "train": {"weight_decay": 5e-4, "epochs": 800, "patience": 0},
        },
    ),
    "photo": (
        "gcn",
        {
            "model": {**_CLASSIC, "layers": 3, "norm": "layer"},
            "train": {"learning_rate": 0.005, "weight_decay": 5e-5},
        },
    ),
    "minesweeper": (
        "gcn",
        {
            "data": {"split": "own"},
            "model": {**_CLASSIC, "layers": 12, "dropout": 0.2, "norm": "batch"},
            "train": {"weight_decay": 0.0, "epochs": 500, "patience": 0, "score": "roc_auc"},
        },
    ),
}
VARIANTS = tuple(_TUNED)


def get_config(variant: str = "cora") -> ConfigDict:
    check_choice("tuned dataset", variant, VARIANTS)
    method, changes = _TUNED[variant]
    config = train.get_config(method)
    config.data.source = variant
    config.update(changes)
    return config
