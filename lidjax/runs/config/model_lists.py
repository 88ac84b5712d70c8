"""A config that lists several models, such as train:mlp,gcn, and the config of each of them.

Its `model.name` is the list, and each model has its own fields under `models.NAME`. A field that is
set outside those goes to every model that has it. All the rest, and so the data, is shared.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from lidjax.errors import InputError, check_choice
from lidjax.runs.config.configuration import (
    SWEEPS,
    Config,
    flatten,
    of_type,
    overridden,
    section,
    section_of,
)

_OWN = "models"
_OWN_SECTIONS = ("model", "train", "optimizer", "loss")


def listed_config(names: str, config_of: Callable[[str], ConfigDict]) -> ConfigDict:
    """The config of a list of models, from the function that gives each one's."""
    fields = joined([flatten(config_of(name)) for name in model_names(names)])
    sweeps: dict[str, Any] = {sweep: {"data": {}, "model": {}, "train": {}} for sweep in SWEEPS}
    config = ConfigDict({"train": {}, **sweeps})
    for name, value in fields.items():
        *parents, last = name.split(".")
        branch = config
        for parent in parents:
            if parent not in branch:
                branch[parent] = ConfigDict()
            branch = branch[parent]
        branch[last] = value
    return config


def model_names(names: str) -> list[str]:
    """The models of a list such as "mlp,gcn"."""
    listed = [name.strip() for name in names.split(",")]
    if not all(listed) or len(set(listed)) < len(listed):
        raise InputError(f"List each model once, as in train:mlp,gcn, and not as {names!r}.")
    return listed


def by_model(config: Config) -> dict[str, Config]:
    """The config of each model, in the order of the list. Any other config is its only item."""
    if "," not in config.get("model.name", ""):
        return {config.get("model.name", ""): config}
    own = {name: section(config, _prefix(name)) for name in model_names(config["model.name"])}
    _check_own_fields(config, list(own))
    shared = {name: value for name, value in config.items() if section_of(name) != _OWN}
    configs: dict[str, Config] = {}
    for model, fields in own.items():
        given = _meant_for(model, shared, own)
        typed = {name: of_type(name, value, fields.get(name)) for name, value in given.items()}
        configs[model] = {**fields, **typed, "model.name": model}
    return configs


def joined(configs: Sequence[Config]) -> Config:
    """The reverse of `by_model`."""
    if len(configs) == 1:
        return configs[0]
    fields = {name: value for name, value in configs[0].items() if not is_own_field(name)}
    fields["model.name"] = ",".join(config["model.name"] for config in configs)
    for config in configs:
        prefix = _prefix(config["model.name"])
        own = [name for name in config if is_own_field(name) and name != "model.name"]
        fields |= {f"{prefix}.{name}": config[name] for name in own}
    return fields


def is_own_field(name: str) -> bool:
    """Whether the models of one run may differ in this field."""
    return section_of(_without_sweep(name)) in _OWN_SECTIONS


def with_overrides(config: Config, overrides: Mapping[str, str]) -> Config:
    """`overridden`, for any number of models."""
    if "model.name" in overrides and "," in overrides["model.name"] + config.get("model.name", ""):
        raise InputError("List the models in --config, as in train:mlp,gcn, not in model.name.")
    own_overrides = overrides_by_model(config, overrides)
    return joined([overridden(own, own_overrides[name]) for name, own in by_model(config).items()])


def overrides_by_model(config: Config, overrides: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """What the command line sets for each model. `models.gat.model.hidden` is for one alone."""
    configs = by_model(config)
    _check_own_fields(overrides, list(configs))
    shared = {name: text for name, text in overrides.items() if section_of(name) != _OWN}
    return {
        model: _meant_for(model, shared, configs) | section(overrides, _prefix(model))
        for model in configs
    }


def _meant_for(model: str, fields: Config, configs: Mapping[str, Config]) -> dict[str, Any]:
    """Without the fields that only other models have. One that none has stays, to be refused."""
    of_others = set().union(*configs.values()).difference(configs[model])
    return {name: value for name, value in fields.items() if _without_sweep(name) not in of_others}


def _check_own_fields(fields: Config, models: Sequence[str]) -> None:
    for name in section(fields, _OWN):
        key, _, field = name.partition(".")
        check_choice("listed model", key, [_key(model) for model in models])
        if not is_own_field(field) or field == "model.name":
            raise InputError(f"{field} cannot be set for {key} alone. Set it for all the models.")


def _without_sweep(name: str) -> str:
    return name.partition(".")[2] if section_of(name) in SWEEPS else name


def _prefix(model: str) -> str:
    return f"{_OWN}.{_key(model)}"


def _key(model: str) -> str:
    """The dots of "package.module:Class" would be taken for sections."""
    return model.replace(".", "_")
