"""Measures the embedded graph, then trains a GCN with and without the RLID penalty.

The estimated dimension should be near the true one, 6, and the penalty should lower RLID.

python launch.py
"""

from ml_collections import ConfigDict

from lidjax.configs import train


def get_config() -> ConfigDict:
    config = train.get_config("gcn")
    config.experiment = "quickstart"
    config.seeds = 5
    config.run.quick_compile_nodes = 1000  # This graph trains for less time than it compiles.
    config.model.hidden = 32
    config.train.epochs = 100
    config.train.rlid_queries = 128
    config.train.rlid_every = 10
    config.train.rlid_relative = True  # The weight is a ratio of gradients, so it suits other data.
    config.grid.train.rlid_weight = (0.0, 0.5)
    return config
