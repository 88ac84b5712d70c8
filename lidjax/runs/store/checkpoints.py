"""Pytrees on disk, through orbax, with a checksum."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lidjax.errors import InputError
from lidjax.kernels.sharding import is_leader
from lidjax.runs.store import migrations
from lidjax.runs.store.workfolder import FORMAT, DamagedFileError, check_format

_SUBFOLDER = "state"
_EPOCH_DIGITS = 9


def save(path: Path, tree: Any) -> None:
    """Stores each leaf under its key path. The folder `path` appears only once it is whole."""
    if not is_leader():
        return
    arrays = {name: np.asarray(leaf) for name, leaf in _named_leaves(tree).items()}
    content = {"format": np.array(FORMAT), "checksum": _checksum(arrays), **arrays}

    partial = path.absolute().with_suffix(".partial")
    for leftover in path.parent.glob(f"{partial.name}*"):
        shutil.rmtree(leftover)
    try:
        _checkpointer().save(partial / _SUBFOLDER, content)
    except ValueError as error:  # This is how the storage library reports a full disk.
        error_code = re.search(r"os_error_code='(\d+)'", str(error))
        if error_code is None:
            raise
        raise OSError(int(error_code[1]), os.strerror(int(error_code[1])), str(path)) from error
    shutil.rmtree(path, ignore_errors=True)
    partial.rename(path)


def restore(path: Path, like: Any) -> Any:
    """A tree of NumPy arrays with the structure of `like`, whatever device wrote it.

    Raises:
        DamagedFileError: If the folder cannot be read, or does not match its checksum.
        KeyError: If it is sound, but lacks a leaf of `like`.
    """
    try:
        stored = _checkpointer().restore(path.absolute() / _SUBFOLDER)
        arrays = {name: np.asarray(array) for name, array in stored.items()}
        version = int(arrays.pop("format"))
    except MemoryError:
        raise
    except Exception as error:  # Orbax has no error type of its own for a broken folder.
        raise DamagedFileError(path) from error

    check_format(version, path)
    if version != 1 or "checksum" in arrays:  # Format 1 has no checksum.
        checksum = arrays.pop("checksum", np.zeros(0))
        if not np.array_equal(checksum, _checksum(arrays)):
            raise DamagedFileError(path)
    arrays = migrations.migrated_arrays(arrays, version)
    leaves = [arrays[name] for name in _named_leaves(like)]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def save_progress(folder: Path, progress: Any, epoch: int) -> None:
    """Adds a checkpoint to a group's folder, and then removes the older ones."""
    older = _checkpoints_in(folder)
    save(folder / f"{epoch:0{_EPOCH_DIGITS}d}", progress)
    for checkpoint in older:
        shutil.rmtree(checkpoint)


def has_progress(folder: Path) -> bool:
    return bool(_checkpoints_in(folder))


def restore_progress(folder: Path, like: Any) -> Any:
    """The newest checkpoint in a group's folder."""
    newest = _checkpoints_in(folder)[-1]
    try:
        return restore(newest, like)
    except (DamagedFileError, KeyError) as error:
        raise InputError(
            f"The checkpoint {newest} is damaged. Remove it and repeat the command, which then "
            "trains these runs from their first epoch."
        ) from error


def _checkpoints_in(folder: Path) -> list[Path]:
    """From the oldest to the newest. Each is named after its epoch."""
    return sorted(folder.glob("[0-9]" * _EPOCH_DIGITS))


def _checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _checkpointer() -> Any:
    """For the leader alone. Orbax's v1 interface would wait for every process of a cluster."""
    import orbax.checkpoint as ocp

    active_processes = {0} if jax.process_count() > 1 else None
    options = ocp.options.MultiprocessingOptions(active_processes=active_processes)
    handler = ocp.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)


def _named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}
