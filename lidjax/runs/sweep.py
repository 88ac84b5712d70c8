"""The settings that a config's `grid` and `random` sections ask for."""

import itertools
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from lidjax.errors import InputError, check_choice, check_count
from lidjax.runs.checkpoints import section
from lidjax.runs.configuration import SWEEPS, of_type

_MOST_RUNS = 100_000


def swept_fields(config: Mapping[str, Any]) -> list[str]:
    return [name for sweep in SWEEPS for name in section(config, sweep)]


def settings(config: Mapping[str, Any], sweepable: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every point of the grid, with each of `trials` random draws."""
    swept = swept_fields(config)
    for name in swept:
        check_choice("field to sweep", name, sweepable)
        if swept.count(name) > 1:
            raise InputError(f"{name} is in both grid and random. Keep it in one.")
    grid, ranges = section(config, "grid"), section(config, "random")
    for name, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"grid.{name} must list one value or more, but is {values!r}.")
        grid[name] = list(dict.fromkeys(of_type(name, v, sweepable[name]) for v in values))
    check_count("trials", config["trials"])
    trials = config["trials"] if ranges else 1
    runs = config["seeds"] * trials * math.prod(map(len, grid.values()))
    if runs > _MOST_RUNS:
        raise InputError(f"This makes {runs:,} runs; the limit is {_MOST_RUNS:,}. Ask for fewer.")
    draws = [
        {name: _draw(name, bounds, trial, sweepable[name]) for name, bounds in ranges.items()}
        for trial in range(trials)
    ]
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [point | draw for point in points for draw in draws]


def _draw(name: str, bounds: Any, trial: int, like: Any) -> float | int:
    """Depends on the field and the trial alone, so that more trials only add settings."""
    try:
        low, high, scale = float(bounds[0]), float(bounds[1]), bounds[2:]
        sound = low <= high < math.inf and (scale == [] or (scale == ["log"] and low > 0))
    except (ValueError, TypeError, IndexError):
        sound = False
    if not sound or type(like) not in (int, float):
        raise InputError(
            f"random.{name} must be LOW,HIGH or, with LOW above 0, LOW,HIGH,log, "
            f"on a numeric field. It is {bounds!r}."
        )
    share = np.random.default_rng([zlib.crc32(name.encode()), trial]).random()
    value = low * (high / low) ** share if scale else low + (high - low) * share
    return round(value) if isinstance(like, int) else float(f"{value:.3g}")
