"""Work in processes of its own, most of it timed from start to exit.

The peers' scripts import nothing of ours.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lidjax
from lidjax.errors import InputError, check_choice
from lidjax.experiments.benchmarks import epochs, scale
from lidjax.experiments.benchmarks.device import TORCH_DEVICE
from lidjax.experiments.benchmarks.timing import Call, Timed, timed

_SEEDS, _EPOCHS = 20, 200
_SHORT_RUN, _LONG_RUN = 20, 120  # In epochs. Their times differ by that of the added epochs.

# The variables that hold XLA, torch and the libraries under them to an instruction set.
_INSTRUCTION_SETS = {
    "native": {},
    "avx2": {
        # XLA's library, YNNPACK, ignores the first flag. The second keeps XLA from calling it.
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    },
}

_PEER_MEASURE = """
import sys, igraph, numpy as np, skdim
task = np.load(sys.argv[1])
skdim.id.MLE(unbiased=False).fit(task["x"], n_neighbors=5, n_jobs=-1)
graph = igraph.Graph(len(task["x"]), task["pairs"].T).simplify()
one, two, three = (np.array(graph.neighborhood_size(None, h, mindist=1)) for h in (1, 2, 3))
print(np.nanmean(three / (one + two)))
"""

# Python imports from the current directory first, so this runs the code of that checkout.
_BASELINE_EPOCHS = """
import json, statistics, sys, timeit
from lidjax.experiments.benchmarks import epochs
call = epochs.our_epochs("gcn", 0.0, sys.argv[1])
score = float(call())
seconds = statistics.median(timeit.repeat(lambda: float(call()), number=1, repeat=5))
print(json.dumps([score, seconds]))
"""


def baseline_epochs(dataset: str) -> Call:
    """Our own GCN epochs in another version, whose checkout `LIDJAX_BASELINE` names."""
    checkout = Path(os.environ.get("LIDJAX_BASELINE", ""))
    if not checkout.name or not (checkout / "lidjax").is_dir():
        raise InputError("Set LIDJAX_BASELINE to a checkout of the version to compare with")

    def call() -> Timed:
        command = [sys.executable, "-c", _BASELINE_EPOCHS, dataset]
        return Timed(*json.loads(subprocess.check_output(command, cwd=checkout, text=True)))

    return call


def our_seeds(dataset: str) -> Call:
    """`lidjax run` with an empty compilation cache. Like the peer, it records no RLID curve."""
    fields = {"data.source": dataset, "seeds": _SEEDS, "train.epochs": _EPOCHS}
    fields |= {"train.patience": 0, "train.rlid_every": 0}
    flags = [f"--config.{name}={value}" for name, value in fields.items()]

    def call() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            command = ["run", "--config=classic:gcn", *flags, "--workdir", folder]
            _python("-m", "lidjax", *command, LIDJAX_CACHE=folder)
            with Path(folder, "results.csv").open() as file:
                return [float(row["test_accuracy"]) for row in csv.DictReader(file)]

    return call


def pyg_seeds(dataset: str) -> Call:
    return _on_saved_task(_seeds_task(dataset), str(Path(__file__).with_name("pyg.py")))


def our_added_epoch(dataset: str, instructions: str) -> Call:
    """What one more epoch costs the shipped `classic:gcn`, with its RLID curve."""
    return _in_new_process(instructions, _print_our_added_epoch, dataset)


def pyg_added_epoch(edges: str, features: str, dataset: str, instructions: str) -> Call:
    return _in_new_process(instructions, _print_pyg_added_epoch, edges, features, dataset)


def pyg_batches(layout: str, nodes: str) -> Call:
    """pyg-lib is built for one version of torch, so `PYG_PYTHON` may name another Python."""
    data = scale.large_graph(int(nodes))
    pairs, x, labels = epochs.pyg_inputs(data)
    task = {"pairs": pairs, "x": x, "labels": labels, "train": epochs.split_masks(labels, 0)[0]}
    task |= {"batch_size": scale.BATCH_SIZE, "fanout": scale.FANOUT}
    script = str(Path(__file__).with_name("pyg_batches.py"))
    python = os.environ.get("PYG_PYTHON", sys.executable)
    call = _on_saved_task(task, script, after_task=(layout,), python=python)
    return lambda: Timed(*call())


def our_measure(dataset: str) -> Call:
    """With a warm compilation cache. The answer is SLID: the peer has no rule for FLID's ties."""

    def call() -> float:
        return json.loads(_python("-m", "lidjax", "measure", dataset, "--json"))["slid"]

    call()
    return call


def peer_measure(dataset: str) -> Call:
    return _on_saved_task(_seeds_task(dataset), "-c", _PEER_MEASURE)


def _print_our_added_epoch(dataset: str) -> None:
    from lidjax.runs import runner
    from lidjax.runs.config import configuration
    from lidjax.runs.train import experiment

    shipped = configuration.flatten(configuration.load_config("classic:gcn"))

    def train(num_epochs: int) -> float:
        """One seed, as `lidjax run` trains it, but without early stopping."""
        fields = {"data.source": dataset, "seeds": 1, "train.patience": 0}
        config = {**shipped, **fields, "train.epochs": num_epochs}
        with tempfile.TemporaryDirectory() as folder:
            [row] = runner.run_experiment(experiment, config, Path(folder)).rows
        return row["test_accuracy"]

    for num_epochs in (_SHORT_RUN, _LONG_RUN):  # Each length has its own compiled program.
        train(num_epochs)
    _print_added_epoch(train)


def _print_pyg_added_epoch(edges: str, features: str, dataset: str) -> None:
    trainer, masks = epochs.pyg_trainer("gcn", edges, features, dataset)
    trainer.fit(0, masks, 2)  # To warm up.
    _print_added_epoch(lambda num_epochs: trainer.fit(0, masks, num_epochs)[1])


def _print_added_epoch(train: Callable[[int], float]) -> None:
    """Prints the long run's accuracy, and the seconds that each of its added epochs took."""
    short, long = timed(lambda: train(_SHORT_RUN)), timed(lambda: train(_LONG_RUN))
    seconds = (long.seconds - short.seconds) / (_LONG_RUN - _SHORT_RUN)
    print(json.dumps([long.answer, seconds]))


def _in_new_process(instructions: str, function: Callable[..., None], *arguments: str) -> Call:
    """The libraries choose their instructions as they load, so this process is too late."""
    check_choice("instruction set", instructions, _INSTRUCTION_SETS)
    code = f"import sys, {__name__} as module; module.{function.__name__}(*sys.argv[1:])"
    variables = _INSTRUCTION_SETS[instructions]
    return lambda: Timed(*json.loads(_python("-c", code, *arguments, **variables)))


def _seeds_task(dataset: str) -> dict[str, Any]:
    pairs, x, labels = epochs.pyg_inputs(lidjax.load(dataset))
    masks = np.array([epochs.split_masks(labels, seed) for seed in range(_SEEDS)])
    data = {"pairs": pairs, "x": x.toarray(), "labels": labels, "masks": masks}
    return {**data, "epochs": _EPOCHS, "device": TORCH_DEVICE}


def _on_saved_task(
    task: dict[str, Any],
    *script: str,
    after_task: tuple[str, ...] = (),
    python: str = sys.executable,
) -> Call:
    """Runs a script on the file of `task`, and reads what it prints as JSON."""
    folder = tempfile.TemporaryDirectory()  # It lasts as long as the call below refers to it.
    np.savez(f"{folder.name}/task", **task)

    def call() -> Any:
        command = [python, *script, f"{folder.name}/task.npz", *after_task]
        return json.loads(subprocess.check_output(command, text=True))

    return call


def _python(*arguments: str, **variables: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | variables, text=True)
