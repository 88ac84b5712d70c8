"""The settings that a config's `grid` and `random` sections ask for."""

import itertools
import math
import zlib
from typing import Any

import numpy as np

from lidjax.errors import InputError, check_choice, check_count
from lidjax.runs.config.configuration import SWEEPS, Config, of_type, section
from lidjax.runs.config.model_lists import by_model

_MAX_RUNS = 100_000


def swept_fields(config: Config) -> list[str]:
    """The names of the fields that the config sweeps, for any of its models."""
    configs = by_model(config).values()
    names = (name for own in configs for sweep in SWEEPS for name in section(own, sweep))
    return list(dict.fromkeys(names))


def settings(config: Config, sweepable: Config) -> list[dict[str, Any]]:
    """Every point of the grid, combined with each of `trials` random draws.

    Args:
        config: Holds the sections `grid` and `random`.
        sweepable: The fields that may be swept, each with a value of its type.
    """
    for name in swept_fields(config):
        check_choice("field to sweep", name, sweepable)
        if all(f"{sweep}.{name}" in config for sweep in SWEEPS):
            raise InputError(f"{name} is in both grid and random. Keep it in one.")
    check_count("trials", config["trials"])

    grid = {
        name: _grid_values(name, values, sweepable[name])
        for name, values in section(config, "grid").items()
    }
    ranges = section(config, "random")
    num_trials = config["trials"] if ranges else 1
    num_runs = config["seeds"] * num_trials * math.prod(map(len, grid.values()))
    if num_runs > _MAX_RUNS:
        raise InputError(
            f"This makes {num_runs:,} runs; the limit is {_MAX_RUNS:,}. Ask for fewer."
        )

    draws = [
        {name: _draw(name, bounds, trial, sweepable[name]) for name, bounds in ranges.items()}
        for trial in range(num_trials)
    ]
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [point | draw for point in points for draw in draws]


def _grid_values(name: str, values: Any, like: Any) -> list[Any]:
    """The distinct values, in the field's own type."""
    if not isinstance(values, list) or not values:
        raise InputError(f"grid.{name} must list one value or more, but is {values!r}.")
    typed = [of_type(name, value, like) for value in values]
    if any(isinstance(value, list | dict) for value in typed):
        raise InputError(f"{name} holds a list, and only numbers, text and switches can be swept.")
    return list(dict.fromkeys(typed))


def _draw(name: str, bounds: Any, trial: int, like: Any) -> float | int:
    """Depends on the field and the trial alone, so that more trials only add settings."""
    try:
        low, high, scale = float(bounds[0]), float(bounds[1]), bounds[2:]
        is_valid = -math.inf < low <= high < math.inf
        is_valid &= scale == [] or (scale == ["log"] and low > 0)
    except (ValueError, TypeError, IndexError):
        is_valid = False
    if not is_valid or type(like) not in (int, float):
        raise InputError(
            f"random.{name} must be LOW,HIGH or, with LOW above 0, LOW,HIGH,log, "
            f"on a numeric field. It is {bounds!r}."
        )
    uniform = np.random.default_rng([zlib.crc32(name.encode()), trial]).random()
    value = low * (high / low) ** uniform if scale else low + (high - low) * uniform
    return round(value) if isinstance(like, int) else float(f"{value:.3g}")
