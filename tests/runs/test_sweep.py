import importlib

import numpy as np
import pytest

from lidjax.runs.config import configuration, sweep


def settings(**overrides):
    fields = configuration.flatten(configuration.load_config("train"))
    config = configuration.overridden(fields, overrides)
    return sweep.settings(config, fields)


def test_a_grid_is_every_combination_in_each_fields_type():
    found = settings(**{"grid.model.dropout": "0, 0.5", "grid.model.norm": "('none', 'layer')"})
    assert [tuple(point.values()) for point in found] == [
        (dropout, norm) for dropout in (0.0, 0.5) for norm in ("none", "layer")
    ]
    assert isinstance(found[0]["model.dropout"], float)


def test_random_draws_are_log_uniform_and_more_trials_only_add():
    ranges = {"random.train.learning_rate": "1e-4,1,log"}
    few, many = settings(**ranges, trials="5"), settings(**ranges, trials="400")
    assert few == many[:5]
    exponents = np.log10([point["train.learning_rate"] for point in many])
    np.testing.assert_allclose(np.quantile(exponents, [0, 0.5, 1]), [-4, -2, 0], atol=0.3)


@pytest.mark.parametrize("name", configuration.shipped_configs())
def test_every_variant_of_a_shipped_config_is_distinct(name):
    variants = getattr(importlib.import_module(f"lidjax.configs.{name}"), "VARIANTS", [""])
    fields = [configuration.flatten(configuration.load_config(f"{name}:{v}")) for v in variants]
    assert len({repr(each) for each in fields}) == len(variants)
