"""Whole processes, from start to exit. The peers' scripts import nothing of ours."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lidjax
from lidjax.experiments.benchmarks.device import TORCH_DEVICE
from lidjax.experiments.benchmarks.epochs import pyg_inputs, split_masks
from lidjax.experiments.benchmarks.timing import Call

_SEEDS, _EPOCHS = 20, 200

_PEER_MEASURE = """
import sys, igraph, numpy as np, skdim
task = np.load(sys.argv[1])
skdim.id.MLE(unbiased=False).fit(task["x"], n_neighbors=5, n_jobs=-1)
graph = igraph.Graph(len(task["x"]), task["pairs"].T).simplify()
one, two, three = (np.array(graph.neighborhood_size(None, h, mindist=1)) for h in (1, 2, 3))
print(np.nanmean(three / (one + two)))
"""


def our_seeds(dataset: str) -> Call:
    """With an empty compilation cache."""
    fields = {"data.source": dataset, "seeds": _SEEDS, "train.epochs": _EPOCHS}
    fields |= {"train.patience": 0, "train.rlid_every": 0}
    flags = [f"--config.{name}={value}" for name, value in fields.items()]

    def call() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            _python(
                "-m",
                "lidjax",
                "run",
                "--config=train",
                *flags,
                "--workdir",
                folder,
                LIDJAX_CACHE=folder,
            )
            with Path(folder, "results.csv").open() as file:
                return [float(row["test_accuracy"]) for row in csv.DictReader(file)]

    return call


def pyg_seeds(dataset: str) -> Call:
    return _on_saved_task(dataset, str(Path(__file__).with_name("pyg.py")))


def our_measure(dataset: str) -> Call:
    """With a warm one. The answer is SLID, as the peer has no rule for FLID's ties."""

    def call() -> float:
        return json.loads(_python("-m", "lidjax", "measure", dataset, "--json"))["slid"]

    call()
    return call


def peer_measure(dataset: str) -> Call:
    return _on_saved_task(dataset, "-c", _PEER_MEASURE)


def _on_saved_task(dataset: str, *script: str) -> Call:
    pairs, x, labels = pyg_inputs(lidjax.load(dataset))
    masks = [split_masks(labels, seed) for seed in range(_SEEDS)]
    folder = tempfile.TemporaryDirectory()  # It lasts as long as the call below refers to it.
    np.savez(
        f"{folder.name}/task",
        pairs=pairs,
        x=x.toarray(),
        labels=labels,
        masks=np.array(masks),
        epochs=_EPOCHS,
        device=TORCH_DEVICE,
    )
    return lambda: json.loads(_python(*script, f"{folder.name}/task.npz"))


def _python(*arguments: str, **variables: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True)
