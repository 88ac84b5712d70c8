"""Finds a config by name or path, and sets its fields from the command line.

Past `flatten`, a config is a plain mapping from dotted names, such as "train.epochs", to values
that JSON can hold.
"""

import ast
import contextlib
import importlib
import inspect
import math
import os
import re
import runpy
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lidjax.errors import InputError, check_choice

Config = Mapping[str, Any]

SWEEPS = ("grid", "random")  # Sections that mirror the config's other fields.
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def shipped_configs() -> dict[str, Path]:
    """The file of each config that goes by a name."""
    folder = Path(importlib.import_module("lidjax.configs").__path__[0])
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py")) if path.stem != "base"}


def load_config(name: str) -> ConfigDict:
    """Runs `get_config` of NAME_OR_FILE[:VARIANT]. The variant may hold a colon of its own."""
    if file_match := re.fullmatch(r"(.*?\.py)(?::(.*))?", name):
        path, variant = expand_home(file_match[1]), file_match[2]
        if not path.is_file():
            names = ", ".join(shipped_configs())
            raise InputError(
                f"There is no config file {path}. The shipped ones go by name: {names}."
            )
    else:
        shipped_name, _, variant = name.partition(":")
        check_choice("config", shipped_name, shipped_configs())
        path = shipped_configs()[shipped_name]

    with explaining_errors_of(str(path), path):
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None or (variant and not inspect.signature(get_config).parameters):
            raise InputError(f"{path} must define get_config({'variant' if variant else ''}).")
        config = get_config(variant) if variant else get_config()
    if not isinstance(config, ConfigDict) or "experiment" not in config:
        raise InputError(f"get_config in {path} must start from a shipped config, and return it.")
    return config


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Replaces a leading ~. Unlike pathlib, it leaves an unknown ~user as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def explaining_errors_of(name: str, *files: Path) -> Iterator[None]:
    """Turns any error in a user's own code into a message, with the last line run in `files`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        own_files = {file.resolve() for file in files}
        frames = traceback.extract_tb(error.__traceback__)
        own_frames = [frame for frame in frames if Path(frame.filename).resolve() in own_files]
        place = ""
        if own_frames:
            place = f" at line {own_frames[-1].lineno} of {Path(own_frames[-1].filename).name}"
        raise InputError(f"{name} failed{place} with {type(error).__name__}: {error}") from error


def flatten(config: ConfigDict | Config, prefix: str = "") -> dict[str, Any]:
    """The fields under dotted names, as plain values."""
    fields: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            fields |= flatten(value, f"{prefix}{key}.")
        else:
            fields[f"{prefix}{key}"] = _as_plain_value(value)
    return fields


def section(fields: Config, name: str) -> dict[str, Any]:
    """The fields "name.x", under the names "x"."""
    prefix = f"{name}."
    return {
        key.removeprefix(prefix): value for key, value in fields.items() if key.startswith(prefix)
    }


def section_of(field: str) -> str:
    """Such as "train", for "train.epochs"."""
    return field.partition(".")[0]


def training_defaults(method: str) -> dict[str, Any]:
    """Every field that training this method has, with its default."""
    return flatten(load_config(f"train:{method}"))


def overridden(fields: Config, overrides: Mapping[str, str]) -> dict[str, Any]:
    """Sets fields from text. Each value takes the type that its field has."""
    if "model.name" in fields and ":" in overrides.get("model.name", ""):
        fields = _with_own_model(fields, overrides["model.name"])
    result = dict(fields)
    for name, text in overrides.items():
        sweep, _, swept_name = name.partition(".")
        if sweep in SWEEPS and "seeds" in fields:
            check_choice("config field", swept_name, fields)
            like = fields[swept_name] if sweep == "grid" else ""  # A range is read when drawn from.
            result[name] = [parse(name, item, like) for item in _split_items(text)]
            continue
        check_choice("config field", name, fields)
        if name in ("experiment", "model.name") and text != fields[name]:
            raise InputError(f"{name} decides which fields exist. Use --config, as in train:gat.")
        result[name] = parse(name, text, fields[name])
    return result


def parse(name: str, text: str, like: Any) -> Any:
    """Reads the text of the field `name` as a value of the same type as `like`."""
    if isinstance(like, str):
        return text
    if isinstance(like, list):
        return [parse(name, item, like[0] if like else "") for item in _split_items(text)]
    try:
        value = ast.literal_eval(text.strip().capitalize())  # So that "true" is True.
    except (ValueError, SyntaxError):
        value = text
    return of_type(name, value, like)


def of_type(name: str, value: Any, like: Any) -> Any:
    """`value` as the type of `like`, if that changes nothing about it."""
    wanted_type = type(like)
    if wanted_type not in _TYPE_NAMES:  # A default such as None says nothing about the type.
        return _as_plain_value(value)
    if wanted_type is str:
        fits = isinstance(value, str)
    elif wanted_type is bool:
        fits = value in (0, 1)
    else:
        is_number = type(value) is int or (type(value) is float and math.isfinite(value))
        fits = is_number and abs(value) < 1e308 and wanted_type(value) == value
    if not fits:
        raise InputError(
            f"{name} must be {_TYPE_NAMES[wanted_type]}, as in its default {like!r}, "
            f"but is {value!r}."
        )
    return wanted_type(value)


def _with_own_model(fields: Config, name: str) -> Config:
    """Replaces the model's fields by those of a user's class."""
    if name == fields["model.name"]:
        return fields
    others = {key: value for key, value in fields.items() if section_of(key) != "model"}
    return others | flatten(section(training_defaults(name), "model"), "model.")


def _split_items(text: str) -> list[str]:
    return [item.strip(" '\"") for item in text.strip("()[] ").split(",") if item.strip()]


def _as_plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_plain_value(item) for item in value]
    return str(value) if isinstance(value, Path) else value
