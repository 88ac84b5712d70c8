"""Studies past the papers: estimators, over-smoothing, regularisers, advice and approximations.

python launch.py --config configs/beyond.py --workdir runs/beyond
"""

from ml_collections import ConfigDict

from lidjax.configs import base

VARIANTS = base.BUDGETS

# Each field's value in the smoke, cpu and full budgets, and its meaning.
BUDGET: base.BudgetTable = {
    "tiny": (True, False, False, "Test on tiny synthetic graphs, with only a few methods"),
    "seeds": (2, 3, 10, "Seeds, each with its own split or points"),
    "paired_seeds": (2, 10, 20, "Seeds for comparing the regularisers"),
    "epochs": (10, 100, 500, "Epochs of every run"),
    "hidden": (8, 32, 64, "Width of every model"),
    "repeats": (5, 200, 2000, "Random draws for measuring how often an interval is right"),
    "hashes": (2, 40, 200, "Random keys for the sketch"),
}


def get_config(variant: str = "cpu") -> ConfigDict:
    """`variant` is the budget: "smoke", "cpu" or "full"."""
    return base.for_studies("beyond", BUDGET, variant)
