"""Finds a config by name or path, and sets its fields from the command line."""

import ast
import inspect
import math
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lidjax import configs
from lidjax.errors import InputError, check_choice

SWEEPS = ("grid", "random")  # Sections that mirror the config's other fields.


def shipped_configs() -> dict[str, Path]:
    paths = sorted(Path(configs.__path__[0]).glob("[a-z]*.py"))
    return {path.stem: path for path in paths if path.stem != "base"}


def load_config(name: str) -> ConfigDict:
    """`name` is NAME_OR_FILE[:VARIANT]."""
    source, _, variant = name.rpartition(":")
    if not source or name.endswith(".py"):
        source, variant = name, ""
    path = Path(source)
    if path.suffix != ".py":
        check_choice("config", source, shipped_configs())
        path = shipped_configs()[source]
    elif not path.exists():
        names = ", ".join(shipped_configs())
        raise InputError(f"There is no config file {path}. The shipped ones go by name: {names}.")
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None or (variant and not inspect.signature(get_config).parameters):
            raise InputError(f"{path} must define get_config({'variant' if variant else ''}).")
        config = get_config(variant) if variant else get_config()
    except InputError:
        raise
    except Exception as error:  # The user's own code, which can fail in any way.
        raise InputError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict) or "experiment" not in config:
        raise InputError(f"get_config in {path} must start from a shipped config, and return it.")
    return config


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The fields under dotted names, as the plain values that JSON holds."""
    fields: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            fields |= flatten(value, f"{prefix}{key}.")
        else:
            fields[f"{prefix}{key}"] = _plain(value)
    return fields


def overridden(fields: Mapping[str, Any], overrides: Mapping[str, str]) -> dict[str, Any]:
    """Sets fields from text. Each value takes the type that its field has."""
    result = dict(fields)
    for name, text in overrides.items():
        sweep, _, swept = name.partition(".")
        if sweep in SWEEPS and "seeds" in fields:
            check_choice("config field", swept, fields)
            like = fields[swept] if sweep == "grid" else ""
            result[name] = [parse(name, item, like) for item in _items(text)]
            continue
        check_choice("config field", name, fields)
        if name in ("experiment", "model.name") and text != fields[name]:
            raise InputError(f"{name} decides which fields exist. Use --config, as in train:gat.")
        result[name] = parse(name, text, fields[name])
    return result


def parse(name: str, text: str, like: Any) -> Any:
    if isinstance(like, str):
        return text
    if isinstance(like, list):
        return [parse(name, item, like[0] if like else "") for item in _items(text)]
    try:
        value = ast.literal_eval(text.strip().capitalize())
    except (ValueError, SyntaxError):
        value = text
    return of_type(name, value, like)


def of_type(name: str, value: Any, like: Any) -> Any:
    """`value` as the type of `like`, if that changes nothing about it."""
    kind = type(like)
    if isinstance(value, str) == (kind is str):
        if kind is str or (kind is bool and value in (0, 1)):
            return kind(value)
        is_number = type(value) in (int, float) and math.isfinite(value)
        if is_number and kind is not bool and kind(value) == value:
            return kind(value)
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
    raise InputError(f"{name} must be {wanted}, as in its default {like!r}, but is {value!r}.")


def _items(text: str) -> list[str]:
    return [item.strip(" '\"") for item in text.strip("()[] ").split(",") if item.strip()]


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
