"""What every config starts from."""

from typing import Any

from ml_collections import ConfigDict

from lidjax.errors import check_choice

BUDGETS = ("smoke", "cpu", "full")
# For each field of a budget: its value in each of the three budgets, and what it means.
BudgetTable = dict[str, tuple[Any, Any, Any, str]]


def get_config(experiment: str) -> ConfigDict:
    """The fields that every experiment has."""
    config = ConfigDict()
    config.experiment = experiment
    # How the jobs run. These change a result by rounding at most, and may differ between launches.
    config.run = ConfigDict()
    config.run.memory_gb = 4.0  # For the runs that are trained at once.
    config.run.checkpoint_seconds = 60.0
    config.run.group_size = 0  # The most runs in a group. 0 suits the device.
    config.run.deterministic = False  # Whether a GPU must repeat a run bit for bit, as a CPU does.
    return config


def for_studies(experiment: str, table: BudgetTable, budget: str) -> ConfigDict:
    """The config of a set of studies, at one of the three budgets."""
    check_choice("budget", budget, BUDGETS)
    config = get_config(experiment)
    config.studies = ()  # Names, or the part before the dot. Empty is all.
    config.budget = ConfigDict({name: row[BUDGETS.index(budget)] for name, row in table.items()})
    return config
