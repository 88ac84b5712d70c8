"""lidjax beside its peers, which the `peers` extra installs. Leave the machine otherwise idle.

python launch.py --config configs/benchmarks.py --workdir runs/benchmarks
"""

from ml_collections import ConfigDict

from lidjax.configs import base
from lidjax.errors import check_choice

_CITATIONS = ("cora", "citeseer", "pubmed")


def _dense(rows: int) -> tuple[str, ...]:
    return tuple(f"lid:{rows}:{columns}:{k}" for k in (4, 20) for columns in (16, 64, 512))


def _searches(k: int) -> tuple[str, ...]:
    rows = (
        *("manifold:100000:64:5", "manifold:100000:64:10", "manifold:90000:48:4"),
        *("patches", "wide:fashion", "wide:tokens", "lid:100000:64", "lid:100000:512"),
        *(f"lid:20000:{columns}" for columns in (16, 64, 512)),
        *(f"narrow:{name}" for name in ("cube", "smtp", "shuttle", "cover")),
    )
    return tuple(f"{case}:{k}" for case in rows)


_SPARSE = tuple(f"flid:{name}" for name in ("pubmed", "cs", "physics"))
_ON_GRAPHS = (
    *(f"slid:{name}" for name in ("squirrel", "photo", "computers")),
    *(f"slid:{name}" for name in ("cora", "pubmed", "cs", "physics")),
    *(f"{model}:{name}" for model in ("gcn", "gat") for name in (*_CITATIONS, "computers")),
    *(f"{family}:{name}" for family in ("penalty", "csgnn") for name in ("cora", "pubmed")),
    *(f"{family}:cora" for family in ("vmap", "seeds")),
)
_KINDS = ("dimension5", "patches", "cube", "dimension10")
_ON_A_CARD = (  # Two groups of nine, each of which compiles at once.
    *("exact:patches:100000", "exact:wide:20000", "exact:dimension5:1000000"),
    *("jit:gaussian:20000", "jit:wide:20000", "jit:patches:100000"),
    *("pruning:dimension5:131072", "pruning:dimension5:1000000", "pruning:gaussian:131072"),
    *("matmul:8192", "lid:20000:64:4", "clouds:256:64:3", "flid:pubmed", "slid:pubmed"),
    *(f"{model}:computers@PyG (edge_index, dense)" for model in ("gcn", "gat")),
    *("penalty:cora@PyG (edge_index, dense)", "vmap:cora"),
)
_CASES = {
    "speed": ("matmul:2048", *_ON_GRAPHS, "measure:cora"),
    "search": (
        *("matmul:2048", *_searches(4), *_SPARSE, *_searches(20)),
        *("index:103200:64:10", "growth:1000000:64:5"),
    ),
    "jit": (
        *(f"jit:{kind}:65536" for kind in _KINDS),
        *("jit:gaussian:16384", "clouds:256:64:3", "clouds:256:64:64"),
    ),
    "methods": tuple(
        f"method:{name}"
        for name in ("tree", "tiles", "all_pairs", "scan", "sparse", "table", "forest")
    ),
    "recall": ("recall:fashion", "recall_manifold:1000000:64:10"),
    "training": (  # Each races only PyG's fastest layout.
        "gcn:cora@PyG (CSR, sparse)",
        "gcn:citeseer@PyG (edge_index, sparse)",
        "gcn:pubmed@PyG (edge_index, sparse)",
        "added_epoch:pubmed:avx2@PyG (edge_index, sparse)",
        "gat:pubmed@PyG (edge_index, sparse)",
        "seeds:cora",
        "batches:1000000@PyG (CSR)",
    ),
    "slid": tuple(
        f"slid:{name}@igraph" for name in ("cora", "pubmed", "cs", "physics", "photo", "1000000")
    ),
    "start": ("start:measure:second", "start:measure:first", "start:quickstart:first"),
    "large": ("matmul:2048", *_dense(100_000)),
    "gpu": _ON_A_CARD,
    "scale": tuple(f"scale:{work}:1000000" for work in ("measure", "sketch", "epoch")),
    "accuracy": tuple(
        f"accuracy:{model}:{name}" for name in _CITATIONS for model in ("gcn", "gat", "sage_mean")
    ),
}
VARIANTS = tuple(_CASES)


def get_config(variant: str = "speed") -> ConfigDict:
    check_choice("benchmark", variant, VARIANTS)
    config = base.get_config("benchmarks")
    config.cases = _CASES[variant]
    has_short_calls = variant in ("gpu", "training")
    config.calls = 15 if has_short_calls else 5  # The most timed calls of a contender,
    config.seconds = 3.0  # and the time after which no other starts.
    config.give_up_factor = 1.5  # A peer this much slower than another, plus 10 s, is stopped.
    # So many cases compile at once, which saves a card's time. They are still timed in turn.
    config.run.warm_together = 9 if variant == "gpu" else 0
    return config
