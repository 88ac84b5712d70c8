"""A work folder's `config.json`, which keeps the results of two configs from being mixed."""

import itertools
import os
import platform
from collections.abc import Collection, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax

from lidjax.errors import InputError
from lidjax.report.outputs import refuse_overwriting_inputs
from lidjax.runs.config.configuration import (
    SWEEPS,
    Config,
    expand_home,
    flatten,
    load_config,
    section_of,
)
from lidjax.runs.config.model_lists import by_model
from lidjax.runs.jobs import Job
from lidjax.runs.store import migrations
from lidjax.runs.store.workfolder import WorkFolder, read_record, write_manifest
from lidjax.version import __version__

FILE_FIELDS = ("data.source", "data.features", "data.labels")  # Job ids hash their files.

# These only choose which jobs there are, or how they run, and never change a job's result.
_FREE_SECTIONS = ("seeds", "first_seed", "trials", "run", "cases", "studies", "budget", *SWEEPS)
_SECTIONS_WITH_DEFAULTS = ("data", "model", "train", "optimizer", "loss", *SWEEPS)
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "jraph", "numpy", "orbax-checkpoint")


def claim(folder: WorkFolder, config: Config, jobs: Sequence[Job], confirmed: Config) -> None:
    """Records the config in a new folder, or in one whose config it only widens.

    `confirmed` holds fields that the folder lacks, and that are known to suit its results.
    """
    _refuse_overwriting(folder, config)
    with filelock.FileLock(folder.lock("folder")):
        stored: dict[str, Any] = {}
        was_left_at_default: Collection[str] = ()
        if folder.manifest.exists():
            stored = read_record(folder.manifest)
            stored["config"] |= confirmed
            _refuse_changes(folder, stored, config, jobs)
            was_left_at_default = defaults_of_manifest(stored)
        defaults = map(left_at_default, by_model(config).values())
        write_manifest(
            folder,
            config=config,
            left_at_default=sorted(set(was_left_at_default).union(*defaults)),
            environments=_merged(stored.get("environments", []), [_environment()]),
            launched_from=_merged(_launch_folders(folder), stored.get("launched_from", [])),
            jobs=[job.id for job in jobs],
            fingerprints={job.id: job.fingerprint for job in jobs if job.fingerprint},
        )


def left_at_default(config: Config) -> set[str]:
    """The training fields of one model's config that have today's default."""
    if "model.name" not in config:
        return set()
    is_plain = config["experiment"] == "train"
    shipped = f"train:{config['model.name']}" if is_plain else config["experiment"]
    return _fields_at(config, flatten(load_config(shipped)))


def defaults_of_manifest(manifest: Config) -> Collection[str]:
    """The fields that had their default when the folder was started."""
    if "left_at_default" in manifest or "model.name" not in manifest["config"]:
        return manifest.get("left_at_default", ())
    config = with_new_fields(manifest["config"], manifest["config"])
    older = migrations.older_defaults(config["model.name"]) | migrations.FIRST_QUICKSTART
    return _fields_at(config, older)


def _fields_at(config: Config, defaults: Config) -> set[str]:
    return {
        name
        for name, value in config.items()
        if (name, value) in defaults.items() and section_of(name) in _SECTIONS_WITH_DEFAULTS
    } - {"model.name"}


def binding_fields(config: Config) -> dict[str, Any]:
    """The fields that every launch into one folder must agree on.

    A file may be named by another path each time, since the ids of the jobs hash its content.
    """
    return {
        name: value
        for name, value in config.items()
        if section_of(name) not in _FREE_SECTIONS and not (name in FILE_FIELDS and is_file(value))
    }


def is_file(source: str) -> bool:
    """Unlike pathlib's test, this one never raises, whatever the user typed."""
    return os.path.isfile(expand_home(source))  # noqa: PTH113


def split_files(config: Config) -> list[str]:
    """The paths in `data.split_files`."""
    names = config.get("data.split_files", "").split(",")
    return [name.strip() for name in names if name.strip()]


def _refuse_overwriting(folder: WorkFolder, config: Config) -> None:
    outputs = [folder.manifest, folder.table, folder.report, *folder.path.glob("figures/*")]
    inputs = [value for name, value in config.items() if section_of(name) == "data" and value]
    refuse_overwriting_inputs(outputs, [*inputs, *split_files(config)], "--workdir")
    # A launch beside this one writes its manifest first, so that is looked for last.
    taken = [path for path in outputs[1:] if path.exists()]
    if folder.manifest.exists():
        read_record(folder.manifest)  # Refuses another program's config.json.
    elif taken:
        raise InputError(
            f"{folder.path} is not a work folder, and its {taken[0].relative_to(folder.path)} "
            "could be overwritten. Choose another --workdir."
        )


def _refuse_changes(
    folder: WorkFolder, stored: Config, config: Config, jobs: Sequence[Job]
) -> None:
    old_configs, configs = by_model(stored["config"]), by_model(config)
    pairs = [
        (with_new_fields(old_config, own), own)
        for old_config, own in zip(old_configs.values(), configs.values(), strict=False)
    ]
    keeps_all_models = list(old_configs) == list(configs)[: len(old_configs)]
    is_same_config = keeps_all_models and all(itertools.starmap(_agrees, pairs))
    keeps_all_jobs = set(stored["jobs"]) <= {job.id for job in jobs}
    fingerprints = stored.get("fingerprints", {})
    is_same_data = all(fingerprints.get(job.id) in (None, job.fingerprint) for job in jobs)
    if is_same_config and keeps_all_jobs and is_same_data:
        return

    if not keeps_all_models and stored["config"]["experiment"] == config["experiment"] == "train":
        raise InputError(
            f"{folder.path} holds the results of another config, with model.name "
            f"{','.join(old_configs)}. To add a model, list them all, as in --config "
            f"train:{','.join(old_configs | configs)}. Or choose another --workdir."
        )
    differences = dict.fromkeys(
        f"  {name}: {old.get(name, 'not set')} there, {new.get(name, 'not set')} here"
        for old, new in pairs
        for name in sorted(without_run_section({**old, **new}))
        if old.get(name) != new.get(name)
    )
    # Changed files give the jobs other ids, so the fingerprints are compared as a whole too.
    has_other_data = fingerprints and not {*fingerprints.values()} & {j.fingerprint for j in jobs}
    if is_same_config and (has_other_data or not is_same_data or not differences):
        raise InputError(
            f"The data files have changed since {folder.path} was written, or the code of your "
            "own model has, or an earlier lidjax read the files differently. Choose another "
            "--workdir, so that the results are not mixed."
        )
    raise InputError(
        f"{folder.path} holds the results of another config:\n"
        + "\n".join(differences)
        + "\nChoose another --workdir. More seeds, trials, models or swept values may share one."
    )


def _agrees(stored: Config, config: Config) -> bool:
    """Whether two configs of one model are the same in all that changes a job's result."""
    dropped_fields = binding_fields(stored).keys() - config.keys()
    return not dropped_fields and binding_fields(config).items() <= stored.items()


def with_new_fields(stored: Config, config: Config) -> dict[str, Any]:
    """Adds the fields that did not exist yet."""
    # A budget only chooses the jobs, so any value of its new fields suits the stored results.
    new_fields = {name: value for name, value in config.items() if section_of(name) == "budget"}
    if "model.name" in config and stored.get("model.name") == config["model.name"]:
        new_fields |= migrations.older_defaults(config["model.name"])
    return new_fields | dict(stored)


def without_run_section(config: Config) -> dict[str, Any]:
    return {name: value for name, value in config.items() if section_of(name) != "run"}


def _launch_folders(folder: WorkFolder) -> list[str]:
    """Where the config's relative paths start.

    The first holds if the work folder moves together with the data, and the second if it moves
    alone.
    """
    here = Path.cwd()
    try:
        return [os.path.relpath(here, folder.path.resolve()), str(here)]
    except ValueError:  # On Windows, no relative path leads to another drive.
        return [str(here)]


def _merged(first: list[Any], second: list[Any]) -> list[Any]:
    return first + [item for item in second if item not in first]


def _environment() -> dict[str, Any]:
    return {
        "lidjax": __version__,
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _PACKAGES},
        "device": f"{jax.device_count()} × {jax.devices()[0].device_kind} ({platform.machine()})",
    }
