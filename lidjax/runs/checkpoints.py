"""Pytrees on disk, through orbax, and trained runs out of a work folder."""

import dataclasses
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from lidjax.data.dataset import Split
from lidjax.errors import InputError
from lidjax.kernels.sharding import is_leader
from lidjax.models.base import Output
from lidjax.runs import recipe
from lidjax.runs.workfolder import FORMAT, WorkFolder, read_record
from lidjax.training.batches import predict
from lidjax.training.settings import Settings
from lidjax.training.step import init
from lidjax.training.task import Task

_ITEM = "state"


def save(path: Path, tree: Any) -> None:
    """`path` appears only once it is whole. Leaves are stored under their key paths."""
    if not is_leader():
        return
    arrays = {name: np.asarray(leaf) for name, leaf in _named_leaves(tree).items()}
    partial = path.absolute().with_suffix(".partial")
    for leftover in path.parent.glob(f"{partial.name}*"):
        shutil.rmtree(leftover)
    try:
        _checkpointer().save(partial / _ITEM, {"format": np.array(FORMAT), **arrays})
    except ValueError as error:  # How the storage library reports a full disk.
        code = re.search(r"os_error_code='(\d+)'", str(error))
        if code is None:
            raise
        raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
    shutil.rmtree(path, ignore_errors=True)
    partial.rename(path)


def restore(path: Path, like: Any) -> Any:
    """A tree shaped as `like`, of host arrays, whatever device wrote it."""
    try:
        stored = _checkpointer().restore(path.absolute() / _ITEM)
        if stored["format"] > FORMAT:
            raise InputError(f"{path} is from a newer lidjax. Upgrade lidjax.")
        leaves = [np.asarray(stored[name]) for name in _named_leaves(like)]
    except InputError:
        raise
    except Exception as error:  # Orbax has no error type of its own for a broken folder.
        raise InputError(f"{path} is missing or damaged. Restore it, or remove it.") from error
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def _checkpointer() -> Any:
    """For the leader alone. Orbax's v1 interface would wait for every process of a cluster."""
    import orbax.checkpoint as ocp

    active = {0} if jax.process_count() > 1 else None
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(active_processes=active)}
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_zarr3=True, **alone), **alone)


def _named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


@dataclasses.dataclass(frozen=True)
class Run:
    """A trained model with the data that it was trained on."""

    model: nn.Module
    variables: Any
    task: Task
    split: Split
    settings: Settings

    def predict(self) -> Output:
        return predict(self.model, self.variables, self.task, self.split, self.settings)


def load_run(
    workdir: str | os.PathLike[str], seed: int = 0, where: Mapping[str, Any] | None = None
) -> Run:
    """The run of this seed in a work folder, at its best validation epoch.

    After a sweep, `where` picks the setting by columns of results.csv, such as
    `{"train.learning_rate": 0.01}`.
    """
    folder, wanted = WorkFolder(Path(workdir)), {"seed": seed, **(where or {})}
    if not folder.manifest.exists():
        raise InputError(f"{workdir} is not a work folder: it has no {folder.manifest.name}.")
    records = filter(None, map(folder.finished, read_record(folder.manifest)["jobs"]))
    found = [
        (record["spec"], row)
        for record in records
        for row in record["rows"]
        if "parameters" in row and wanted.items() <= {**record["spec"], **row}.items()
    ]
    if len(found) != 1:
        raise InputError(
            f"{len(found)} trained runs in {workdir} match {wanted}. "
            "Pick one by its seed and by `where`, with the swept columns of results.csv."
        )
    [(spec, row)] = found
    data, model = (section(spec, name) for name in ("data", "model"))
    dataset = recipe.load_dataset(data)
    made, split = recipe.build(dataset, data, model), recipe.split_for(dataset, data, seed)
    like = jax.eval_shape(lambda: init(made.model, made.task, split, jax.random.key(0)).variables)
    group_id, index = row["parameters"]
    stacked = restore(folder.parameters(group_id), like)
    variables = jax.tree.map(lambda leaf: leaf[index], stacked)
    return Run(made.model, variables, made.task, split, Settings(**section(spec, "train")))


def section(fields: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The fields "name.x", as "x"."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): v for key, v in fields.items() if key.startswith(prefix)}
