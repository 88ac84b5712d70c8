"""Studies past the papers: estimators, over-smoothing, regularisers, advice and approximations.

python launch.py --config configs/beyond.py --workdir runs/beyond
"""

from ml_collections import ConfigDict

from lidjax.configs import base

VARIANTS = base.BUDGETS

# A field's value in smoke, cpu and full, and what it means.
BUDGET: base.BudgetTable = {
    "tiny": (True, False, False, "Tiny synthetic graphs and a few methods stand in for all"),
    "seeds": (2, 3, 10, "Seeds. Each draws its own split or points"),
    "paired_seeds": (2, 10, 20, "Seeds of the regularisers' comparison"),
    "epochs": (10, 100, 500, "Of every run"),
    "hidden": (8, 32, 64, "The width of every model"),
    "repeats": (5, 200, 2000, "Draws from which the coverage of an interval is measured"),
    "hashes": (2, 40, 200, "Keys of the sketch"),
}


def get_config(variant: str = "cpu") -> ConfigDict:
    return base.for_studies("beyond", BUDGET, variant)
