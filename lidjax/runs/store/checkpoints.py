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

from lidjax.kernels.sharding import is_leader
from lidjax.runs.store import migrations
from lidjax.runs.store.workfolder import FORMAT, DamagedFileError, check_format

_SUBFOLDER = "state"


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
