"""The families of cases: who competes, and when two answers count as the same."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from lidjax.errors import InputError, check_choice
from lidjax.experiments.benchmarks import (
    commands,
    epochs,
    measures,
    methods,
    queries,
    row_sets,
    scale,
    searches,
    startup,
    traced,
)
from lidjax.experiments.benchmarks.device import ON_GPU
from lidjax.experiments.benchmarks.timing import Call

OURS = "lidjax"

Setup = Callable[..., Call]  # From a case's arguments to the call that is timed.


@dataclasses.dataclass(frozen=True)
class Family:
    arguments: tuple[str, ...]
    contenders: Mapping[str, Setup]  # Ours first.
    agree: Callable[[Any, Any], bool]
    units: int = 1  # Times are reported for each of these in a call.
    describe: Callable[..., dict[str, Any]] = lambda *_: {}  # More columns, from the answer.
    stops_slow_peers: bool = True
    on_request: tuple[str, ...] = ()  # Peers that race only if a case names them.


def _most_nodes_agree(ours: list[float], theirs: list[float]) -> bool:
    """Of those that the peer answered. It counts a row's copies as neighbours, so some differ."""
    answered = np.isfinite(theirs)
    return bool(np.isclose(ours, theirs, rtol=0.02, atol=1e-3)[answered].mean() >= 0.9)


def _within(tolerance: float) -> Callable[[Any, Any], bool]:
    return lambda ours, theirs: bool(abs(np.mean(ours) - np.mean(theirs)) <= tolerance)


def _same(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, rtol=1e-4, equal_nan=True)


def _on_rows(rows: Callable[..., Any], contender: Setup, *arguments: str) -> Call:
    return contender(rows(*arguments))


def _on_rows_at_k(rows: Callable[..., Any], contender: Setup, *arguments: str) -> Call:
    return contender(rows(*arguments[:-1]), int(arguments[-1]))


def _lid_family(arguments: tuple[str, ...], rows: Callable[..., Any], *peers: str) -> Family:
    """A case's last argument is k."""
    setups = {OURS: searches.ours, **{name: searches.PEERS[name] for name in peers}}
    contenders = {name: partial(_on_rows_at_k, rows, setup) for name, setup in setups.items()}
    return Family((*arguments, "k"), contenders, _most_nodes_agree)


def _flid_family() -> Family:
    at_any_k = _lid_family(("dataset",), row_sets.features, *_SPARSE_PEERS)
    contenders = {name: partial(_at_k_4, setup) for name, setup in at_any_k.contenders.items()}
    return Family(("dataset",), contenders, _most_nodes_agree)


def _at_k_4(setup: Setup, *arguments: str) -> Call:
    return setup(*arguments, "4")


def _recall_family(arguments: tuple[str, ...], rows: Callable[..., Any]) -> Family:
    setups = {
        OURS: queries.our_approximate,
        "faiss HNSW": queries.hnsw,
        "pynndescent": queries.nn_descent,
    }
    return Family(
        arguments,
        {name: partial(_on_rows, rows, setup) for name, setup in setups.items()},
        agree=lambda ours, theirs: min(ours, theirs) >= queries.RECALL,
        describe=lambda recall, *_: {"recall": recall},
        stops_slow_peers=False,  # They spend time on their settings that does not count.
    )


def _search_family(setups: dict[str, Setup], agree: Callable[[Any, Any], bool]) -> Family:
    contenders = {name: partial(_on_rows, row_sets.of_kind, each) for name, each in setups.items()}
    return Family(("kind", "rows"), contenders, agree, stops_slow_peers=False)


def _roughly_the_same(ours: Any, theirs: Any) -> bool:
    """The peers' products lose the digits of the shortest distances."""
    return bool(np.isclose(np.mean(ours), np.mean(theirs), rtol=0.05))


def _pyg_in_each_layout(setup: Setup) -> dict[str, Setup]:
    return {
        f"PyG ({edges}, {features})": partial(setup, edges, features)
        for features in ("sparse", "dense")
        for edges in ("CSR", "edge_index")
    }


def _epoch_family(model: str, rlid_weight: float = 0.0) -> Family:
    peers = _pyg_in_each_layout(partial(epochs.pyg_epochs, model, rlid_weight))
    contenders: dict[str, Setup] = {OURS: partial(epochs.our_epochs, model, rlid_weight), **peers}
    # A few epochs from different random weights: this only catches a model that does not learn.
    return Family(("dataset",), contenders, _within(0.3), units=epochs.EPOCHS_A_CALL)


_MANIFOLD = ("rows", "columns", "dimension")
_DENSE_PEERS = ["faiss", "scikit-learn", "torch"]
_TREE = ["cKDTree"]  # It is raced wherever the dimension is low enough for it to stand a chance.
_SPARSE_PEERS = ["scikit-learn", "faiss", "torch (CSR)"]
_SLID_PEERS: dict[str, Setup] = {"igraph": measures.igraph_slid, "SciPy": measures.scipy_slid}
if ON_GPU:
    _DENSE_PEERS, _SPARSE_PEERS, _TREE = ["torch"], ["torch", "torch (CSR)"], []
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
        _lid_family(("rows", "columns"), row_sets.gaussian, *_DENSE_PEERS, "scikit-dimension"),
        on_request=("scikit-dimension",),
    ),
    "manifold": _lid_family(_MANIFOLD, row_sets.manifold, *_DENSE_PEERS, *_TREE),
    "wide": _lid_family(("name",), row_sets.named, *_DENSE_PEERS),
    "patches": _lid_family((), partial(row_sets.named, "patches"), *_DENSE_PEERS, *_TREE),
    "narrow": _lid_family(("name",), row_sets.named, "cKDTree", "scikit-learn"),
    "jit": _search_family(
        {OURS: traced.ours, _DENSE_PEERS[0]: partial(traced.peer, _DENSE_PEERS[0])},
        _roughly_the_same,
    ),
    "pruning": _search_family({OURS: traced.ours, "all pairs": traced.of_all_pairs}, _same),
    "exact": _search_family({OURS: traced.plain_call, "float64": traced.in_float64}, _same),
    "clouds": Family(
        ("clouds", "rows", "columns"),
        {OURS: traced.our_clouds, "written out": traced.clouds_written_out},
        _roughly_the_same,
    ),
    "flid": _flid_family(),
    "growth": Family(
        _MANIFOLD,
        {OURS: partial(scale.lid_of_manifold, 1), "a tenth": partial(scale.lid_of_manifold, 10)},
        _within(0.5),
    ),
    "index": Family(
        _MANIFOLD,
        {
            OURS: partial(_on_rows, row_sets.manifold, queries.our_batches),
            "faiss": partial(_on_rows, row_sets.manifold, queries.faiss_batches),
        },
        lambda ours, theirs: np.allclose(ours, theirs, rtol=1e-3),
        units=queries.BATCHES,
    ),
    "method": Family(
        ("method",),
        {OURS: methods.on_the_host, "compiled": methods.compiled},
        lambda ours, theirs: np.allclose(ours, theirs, rtol=0.01),
        stops_slow_peers=False,
    ),
    "recall": _recall_family(("name",), row_sets.named),
    "recall_manifold": _recall_family(_MANIFOLD, row_sets.manifold),
    "slid": Family(
        ("dataset",),
        {OURS: measures.our_slid, **_SLID_PEERS},
        _same,
    ),
    "gcn": _epoch_family("gcn"),
    "gat": _epoch_family("gat"),
    "penalty": _epoch_family("gcn", rlid_weight=0.01),
    "baseline": Family(
        ("dataset",),
        {OURS: partial(epochs.our_epochs, "gcn", 0.0), "the baseline": commands.baseline_epochs},
        _within(0.005),
        units=epochs.EPOCHS_A_CALL,
    ),
    "added_epoch": Family(
        ("dataset", "instructions"),
        {OURS: commands.our_added_epoch, **_pyg_in_each_layout(commands.pyg_added_epoch)},
        _within(0.02),
        stops_slow_peers=False,  # A call takes far longer than the one epoch that counts.
    ),
    "batches": Family(
        ("nodes",),
        {
            OURS: scale.our_batches,
            "PyG (CSR)": partial(commands.pyg_batches, "CSR"),
            "PyG (edge_index)": partial(commands.pyg_batches, "edge_index"),
        },
        _within(0.1),  # Mean losses, from different first weights. Guessing gives 1.4.
        stops_slow_peers=False,  # They spend time on the graph that does not count.
    ),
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
    "start": Family(
        ("command", "launch"), {OURS: startup.our_command, "JAX alone": startup.jax_alone}, _same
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
    racing = [name for name in family.contenders if name not in family.on_request]
    if peer:
        check_choice("peer", peer, family.contenders)
        racing = [OURS, peer]
    contenders = {name: family.contenders[name] for name in racing}
    return dataclasses.replace(family, contenders=contenders), arguments
