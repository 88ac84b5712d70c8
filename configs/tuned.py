"""Models tuned for one graph each, on validation scores. docs/findings.md has their test scores.

python launch.py --config configs/tuned.py:cora --workdir runs/tuned-cora
"""

from ml_collections import ConfigDict

from lidjax.configs import train
from lidjax.errors import check_choice

Changes = dict[str, dict]  # New values for some fields, by the section of the config.

_DEEP_GCN = {"head": True, "input_dropout": False, "residual": True}  # After Luo et al. (2024).


def _csgnn(model: dict, training: dict) -> tuple[str, Changes]:
    """CS-GNN, with these changes to the model and to the trainer's settings."""
    split = {"train": 0.7, "val": 0.1}  # As in its paper.
    return "csgnn", {"data": split, "model": model, "train": {"patience": 50, **training}}


# The method of each variant, and where it departs from that method's defaults.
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
    config = train.get_config(method)
    config.data.source = variant.removeprefix("csgnn_")
    config.update(changes)
    return config
