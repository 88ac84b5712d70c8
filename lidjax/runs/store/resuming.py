"""Finds a command's work folder, and the config with which that folder resumes.

A folder keeps its stored value of each field that the command leaves at its default. So the
command that started a folder still resumes it after a default has changed.
"""

import contextlib
from collections.abc import Callable, Collection
from pathlib import Path

from lidjax.data.disk.cache import content_hash
from lidjax.errors import InputError
from lidjax.runs.config.configuration import Config, expand_home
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
    open_fields = manifest.left_at_default(config) - set(typed)
    workdir = expand_home(workdir or _default_workdir(config, open_fields))
    path = WorkFolder(workdir).manifest
    if not manifest.is_file(str(path)):
        return config, workdir
    kept = _stored_values(read_record(path)["config"], config, open_fields)
    if kept:
        listed = ", ".join(f"{name}={value}" for name, value in kept.items())
        tell(f"note: {workdir} keeps its stored {listed}. A new --workdir gets today's defaults.")
    return {**config, **kept}, workdir


def _default_workdir(config: Config, open_fields: set[str]) -> Path:
    """The same folder for the same command, so that repeating it resumes it."""
    fields = manifest.without_run_section(config)
    workdir = _DEFAULT_PARENT / f"{config['experiment']}-{content_hash(sorted(fields.items()))[:8]}"
    if workdir.exists():
        return workdir
    # With other fields or other defaults, an earlier release gave the same command another name.
    for other in sorted(_DEFAULT_PARENT.glob(f"{config['experiment']}-{'[0-9a-f]' * 8}")):
        with contextlib.suppress(InputError, OSError):
            record = read_record(WorkFolder(other).manifest)
            stored = manifest.with_new_fields(record["config"], config)
            kept = _stored_values(stored, config, open_fields)
            is_same = manifest.without_run_section(stored) == fields | kept
            if is_same and kept.keys() <= set(manifest.defaults_of_manifest(record)):
                return other
    return workdir


def _stored_values(stored: Config, config: Config, open_fields: set[str]) -> dict[str, object]:
    """Those that differ from the config's. A folder of another model or experiment gives none."""
    if any(stored.get(name) != config.get(name) for name in ("experiment", "model.name")):
        return {}
    stored = manifest.with_new_fields(stored, config)
    return {
        name: stored[name]
        for name in sorted(open_fields)
        if name in stored and stored[name] != config[name]
    }
