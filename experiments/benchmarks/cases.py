"""The families of cases: who competes, and when two answers count as the same."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from lidjax.errors import InputError, check_choice
from lidjax.experiments.benchmarks import commands, epochs, measures, scale
from lidjax.experiments.benchmarks.device import ON_GPU

OURS = "lidjax"

Setup = Callable[..., Callable[[], Any]]  # From a case's arguments to the call that is timed.


@dataclasses.dataclass(frozen=True)
class Family:
    arguments: tuple[str, ...]
    contenders: Mapping[str, Setup]  # Ours first.
    agree: Callable[[Any, Any], bool]
    units: int = 1  # Times are reported for each of these in a call.
    describe: Callable[..., dict[str, Any]] = lambda *_: {}  # More columns, from the answer.


def _most_nodes_agree(ours: list[float], theirs: list[float]) -> bool:
    """The peers count a row's copies as neighbours, so nodes that have one must differ."""
    return bool(np.isclose(ours, theirs, rtol=0.02, atol=1e-3).mean() >= 0.9)


def _within(tolerance: float) -> Callable[[Any, Any], bool]:
    return lambda ours, theirs: bool(abs(np.mean(ours) - np.mean(theirs)) <= tolerance)


def _same(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, rtol=1e-4, equal_nan=True)


def _lid_family(arguments: tuple[str, ...], rows: Callable[..., Any], *peers: str) -> Family:
    searches = {OURS: measures.our_log_ratios, **{name: measures.SEARCHES[name] for name in peers}}
    contenders = {name: partial(measures.on_rows, rows, find) for name, find in searches.items()}
    return Family(arguments, contenders, _most_nodes_agree)


def _epoch_family(model: str, rlid_weight: float = 0.0) -> Family:
    layouts = [(a, b) for b in ("sparse", "dense") for a in ("CSR", "edge_index")]
    peers = {
        f"PyG ({edges}, {features})": partial(
            epochs.pyg_epochs, model, rlid_weight, edges, features
        )
        for edges, features in layouts
    }
    contenders = {OURS: partial(epochs.our_epochs, model, rlid_weight), **peers}
    # A few epochs from different random weights: this only catches a model that does not learn.
    return Family(("dataset",), contenders, _within(0.3), units=epochs.EPOCHS_A_CALL)


_DENSE_PEERS = ["faiss", "scikit-learn", "torch", "scikit-dimension"]
_SPARSE_PEERS = ["scikit-learn", "faiss"]
_SLID_PEERS: dict[str, Setup] = {"igraph": measures.igraph_slid, "SciPy": measures.scipy_slid}
if ON_GPU:
    _DENSE_PEERS, _SPARSE_PEERS = ["torch"], ["torch", "torch (CSR)"]
    _SLID_PEERS = {
        "torch": partial(measures.torch_slid, False),
        "torch (CSR)": partial(measures.torch_slid, True),
    }

FAMILIES = {
    "matmul": Family(
        ("size",),
        {OURS: measures.our_product}
        | ({"torch": measures.torch_product} if ON_GPU else {"NumPy": measures.numpy_product}),
        _same,
        describe=lambda _, size: {"flops": 2 * int(size) ** 3},
    ),
    "lid": dataclasses.replace(
        _lid_family(("rows", "columns", "k"), measures.gaussian_rows, *_DENSE_PEERS),
        describe=lambda _, rows, columns, k: {"flops": 2 * int(rows) ** 2 * int(columns)},
    ),
    "flid": _lid_family(("dataset",), measures.dataset_rows, *_SPARSE_PEERS),
    "slid": Family(
        ("dataset",),
        {OURS: measures.our_slid, **_SLID_PEERS},
        _same,
    ),
    "gcn": _epoch_family("gcn"),
    "gat": _epoch_family("gat"),
    "penalty": _epoch_family("gcn", rlid_weight=0.01),
    "csgnn": Family(
        ("dataset",),
        {
            OURS: partial(epochs.our_epochs, "csgnn", 0.0),
            "our GAT": partial(epochs.our_epochs, "gat", 0.0),
        },
        _within(1.0),
        units=epochs.EPOCHS_A_CALL,
    ),
    "vmap": Family(
        ("dataset",),
        {OURS: partial(epochs.our_seeds, True), "our loop": partial(epochs.our_seeds, False)},
        _within(0.005),
    ),
    "accuracy": Family(
        ("model", "dataset"),
        {OURS: epochs.our_accuracies, "PyG": epochs.pyg_accuracies},
        _within(0.01),
        describe=lambda accuracies, *_: {"accuracies": accuracies},
    ),
    "seeds": Family(
        ("dataset",), {OURS: commands.our_seeds, "PyG": commands.pyg_seeds}, _within(0.01)
    ),
    "measure": Family(
        ("dataset",),
        {OURS: commands.our_measure, "scikit-dimension and igraph": commands.peer_measure},
        _same,
    ),
    "scale": Family(
        ("work", "nodes"),
        {OURS: partial(scale.work_on, 1), "a tenth": partial(scale.work_on, 10)},
        _within(float("inf")),  # Two graphs have two answers, and each need only be a number.
    ),
}


def family_of(case: str) -> tuple[Family, list[str]]:
    task, _, peer = case.partition("@")
    name, *arguments = task.split(":")
    check_choice("benchmark family", name, FAMILIES)
    if len(arguments) != len(FAMILIES[name].arguments):
        raise InputError(f"Write the case {case} as {':'.join([name, *FAMILIES[name].arguments])}.")
    family = FAMILIES[name]
    if peer:
        check_choice("peer", peer, family.contenders)
        pair = {contender: family.contenders[contender] for contender in (OURS, peer)}
        family = dataclasses.replace(family, contenders=pair)
    return family, arguments
