"""What every config starts from."""

from ml_collections import ConfigDict


def get_config(experiment: str) -> ConfigDict:
    config = ConfigDict()
    config.experiment = experiment
    # How the jobs run. These never change a result, and may differ between launches.
    config.run = ConfigDict({"memory_gb": 4.0, "checkpoint_seconds": 60.0, "group_size": 0})
    return config
