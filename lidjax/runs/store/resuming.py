"""Finds a command's work folder, and the config with which that folder resumes.

A folder keeps its stored value of each field that the command leaves at its default. So the
command that started a folder still resumes it after a default has changed.
"""

import contextlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from lidjax.data.disk.cache import content_hash
from lidjax.errors import InputError
from lidjax.runs.config.configuration import Config, expand_home
from lidjax.runs.config.model_lists import by_model, joined, overrides_by_model
from lidjax.runs.store import manifest
from lidjax.runs.store.workfolder import WorkFolder, read_record

_DEFAULT_PARENT = Path("runs")


def config_and_workdir(
    config: Config, typed: Collection[str], workdir: Path | None, tell: Callable[[str], None]
) -> tuple[Config, Path]:
    """The config to run, and where.

    Args:
        config: The fields, with the command line's changes.
        typed: The fields that the command line set. They are never replaced.
        workdir: The folder that the command line gave, if any.
        tell: Gets a note if any default is replaced.
    """
    configs = by_model(config)
    typed_by_model = overrides_by_model(config, dict.fromkeys(typed, ""))
    open_fields = {
        model: manifest.left_at_default(own) - typed_by_model[model].keys()
        for model, own in configs.items()
    }
    workdir = expand_home(workdir or _default_workdir(config, open_fields))
    path = WorkFolder(workdir).manifest
    if not manifest.is_file(str(path)):
        return config, workdir

    # The folder's own models come first. So its jobs keep their ids, and all get its data.
    stored = by_model(read_record(path)["config"])
    resumed = {}
    for model in filter(configs.__contains__, stored):
        kept = _stored_values(stored[model], configs[model], open_fields[model])
        resumed[model] = {**configs[model], **kept}
        if kept:
            listed = ", ".join(f"{name}={value}" for name, value in kept.items())
            listed += f" for {model}" if len(configs) > 1 else ""
            tell(
                f"note: {workdir} keeps its stored {listed}. A new --workdir gets today's defaults."
            )
    added = [own for model, own in configs.items() if model not in resumed]
    return joined([*resumed.values(), *added]), workdir


def _default_workdir(config: Config, open_fields: Mapping[str, set[str]]) -> Path:
    """The same folder for the same command, so that repeating it resumes it."""
    fields = manifest.without_run_section(config)
    workdir = _DEFAULT_PARENT / f"{config['experiment']}-{content_hash(sorted(fields.items()))[:8]}"
    if workdir.exists():
        return workdir
    # With other fields or other defaults, an earlier release gave the same command another name.
    for other in sorted(_DEFAULT_PARENT.glob(f"{config['experiment']}-{'[0-9a-f]' * 8}")):
        with contextlib.suppress(InputError, OSError):
            if _is_of_same_command(read_record(WorkFolder(other).manifest), config, open_fields):
                return other
    return workdir


def _is_of_same_command(
    record: Config, config: Config, open_fields: Mapping[str, set[str]]
) -> bool:
    """Whether a manifest differs from the config only in fields that both left at a default."""
    stored_configs, configs = by_model(record["config"]), by_model(config)
    if stored_configs.keys() != configs.keys():
        return False
    for model, own in configs.items():
        stored = manifest.with_new_fields(stored_configs[model], own)
        kept = _stored_values(stored, own, open_fields[model])
        is_same = manifest.without_run_section(stored) == manifest.without_run_section(own) | kept
        if not is_same or not kept.keys() <= set(manifest.defaults_of_manifest(record)):
            return False
    return True


def _stored_values(stored: Config, config: Config, open_fields: set[str]) -> dict[str, object]:
    """Those of one model that differ from the config's. Another experiment gives none."""
    if stored.get("experiment") != config.get("experiment"):
        return {}
    stored = manifest.with_new_fields(stored, config)
    return {
        name: stored[name]
        for name in sorted(open_fields)
        if name in stored and stored[name] != config[name]
    }
