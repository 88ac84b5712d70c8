"""What every config starts from."""

from typing import Any

from ml_collections import ConfigDict

from lidjax.errors import check_choice

BUDGETS = ("smoke", "cpu", "full")
BudgetTable = dict[str, tuple[Any, Any, Any, str]]


def get_config(experiment: str) -> ConfigDict:
    config = ConfigDict()
    config.experiment = experiment
    # How the jobs run. These never change a result, and may differ between launches.
    config.run = ConfigDict({"memory_gb": 4.0, "checkpoint_seconds": 60.0, "group_size": 0})
    return config


def for_studies(experiment: str, table: BudgetTable, budget: str) -> ConfigDict:
    check_choice("budget", budget, BUDGETS)
    config = get_config(experiment)
    config.studies = ()  # Names, or the part before the dot. Empty is all.
    config.budget = ConfigDict({name: row[BUDGETS.index(budget)] for name, row in table.items()})
    return config
