"""`lidjax.dimension` on transformed images, of families that its calibration has never seen.

    python launch.py --config configs/beyond.py --config.studies=real_data --workdir runs/real

It needs the `peers` extra and Fashion-MNIST, and downloads a network from Hugging Face.
"""

import functools
from collections.abc import Iterator

import numpy as np

from lidjax.experiments.beyond.accuracy import PEERS, scikit_dimension
from lidjax.experiments.beyond.draws import Random
from lidjax.experiments.beyond.images import sets
from lidjax.experiments.beyond.images.pictures import photograph
from lidjax.experiments.beyond.manifolds import Points
from lidjax.experiments.beyond.near_copies import with_near_copies
from lidjax.experiments.studies.cells import OVER_SEEDS, cell
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.measures.dimension import dimension
from lidjax.measures.dimension.change import dimension_change
from lidjax.report.document import MISSING, Table
from lidjax.runs.runner import Row

_DIMENSIONS = (1, 2, 3, 5, 8, 12, 16, 20, 30, 40)  # Each has two sets of each kind.
_ROWS = 2000
_KINDS = {"pixels": "Pixels", "layers": "A network's layers", "side_by_side": "Side by side"}
_BANDS = ((1, 5), (8, 16), (20, 40))
_GROWING_ROWS = (500, 2000, 8000, 30_000)
_GROWING_DIMENSIONS = (3, 8, 16, 30)
_CHANGES = ((4, 4), (10, 10), (20, 20), (4, 5), (10, 12), (20, 25))

# The tiny budget needs no download.
_TINY = sets.Split({"waves": 1}, {}, pictures={photograph: 1})
_TINY_ROWS = 200


def study(lab: Lab) -> Findings:
    tiny = lab.budget["tiny"]
    seeds, kinds = range(lab.budget["seeds"]), lab.subset(_KINDS)
    truths = np.repeat(_dimensions(tiny), 2)

    def results(method: str, copies: bool, key: str = "value") -> np.ndarray:
        """By seed, kind and set. DANCo takes seconds for each set, and gets one seed."""
        request = functools.partial(lab.measure, estimate, method=method, copies=copies, tiny=tiny)
        return np.array(
            [
                [request(kind=kind, seed=seed).get(key, len(truths)) for kind in kinds]
                for seed in (seeds[:1] if method == "DANCo" else seeds)
            ]
        )

    def errors(method: str, copies: bool) -> np.ndarray:
        return 100 * abs(results(method, copies) / truths - 1)

    def held(copies: bool) -> np.ndarray:
        low, high = (results("dimension", copies, end) for end in ("low", "high"))
        return np.where(np.isnan(low), np.nan, 100 * ((low <= truths) & (truths <= high)))

    def width(copies: bool) -> np.ndarray:
        low, high = (results("dimension", copies, end) for end in ("low", "high"))
        return 100 * (np.minimum(high, 1e4) - low) / truths

    def by_seed(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1).mean(axis=1)

    both = (False, True)
    rows = [["Error of lidjax.dimension", *(cell(by_seed(errors("dimension", c))) for c in both)]]
    rows += [[f"Error of {p}", *(cell(by_seed(errors(p, c))) for c in both)] for p in PEERS]
    rows.append(["Our 95% intervals that hold the truth", *(cell(by_seed(held(c))) for c in both)])
    rows.append(["Their mean width", *(cell(by_seed(width(c))) for c in both)])
    caption = (
        "In %. Errors are mean sizes, and they and the widths are relative to the true dimension. "
        f"The peers are scikit-dimension's, and DANCo has one seed. {OVER_SEEDS}"
    )
    exhibits = {"errors": Table(["", "Real data", "With 2 to 5% of near copies"], rows, caption)}

    parts: dict[str, tuple] = {_KINDS[kind]: np.s_[:, i] for i, kind in enumerate(kinds)}
    for low, high in _BANDS[:1] if tiny else _BANDS:
        parts[f"d from {low} to {high}"] = np.s_[:, :, (low <= truths) & (truths <= high)]
    columns = [errors("dimension", False), held(False), width(False)]
    columns += [errors(peer, False) for peer in PEERS]
    rows = [[name, *(cell(c[part].mean()) for c in columns)] for name, part in parts.items()]
    header = ["Sets", "Our error", "Intervals that hold", "Width", *PEERS]
    exhibits["parts"] = Table(header, rows, "The same without near copies, in parts.")
    exhibits |= {"growth": _growth_table(lab), "changes": _changes_table(lab)}

    error, share = "Mean size of the error in %, over the seeds", "Share in %, over the seeds"
    clean, spoilt = (interval_of_mean(by_seed(errors("dimension", c))) for c in both)
    holds = interval_of_mean(by_seed(held(False)))
    claims = [
        Claim("dimension is within 8% on real data", error, clean, below=8),
        Claim("It is within 10% with near copies", error, spoilt, below=10),
        Claim("Its interval holds the truth for 93% of the sets", share, holds, above=93),
    ]
    return Findings(
        "The dimension of real data",
        list(exhibits.values()),
        claims,
        exhibits,
        [exhibits["errors"]],
    )


def _growth_table(lab: Lab) -> Table:
    tiny, seeds = lab.budget["tiny"], range(lab.budget["seeds"])
    sizes = [_TINY_ROWS] if tiny else list(_GROWING_ROWS)
    rows = []
    for d in _GROWING_DIMENSIONS[:1] if tiny else _GROWING_DIMENSIONS:
        for seed in seeds:
            found = lab.measure(growth, d=d, seed=seed, sizes=sizes, tiny=tiny)
            estimates = found.get("estimates", len(sizes), 3)
            cells = [f"{cell(v)} ({cell(low)} to {cell(high)})" for v, low, high in estimates]
            rows.append([str(d), *cells])
    header = ["Truth", *(f"{size:,} rows" for size in sizes)]
    return Table(header, rows, "Each line is one set of images, as its rows grow.")


def _changes_table(lab: Lab) -> Table:
    tiny, seeds = lab.budget["tiny"], range(lab.budget["seeds"])
    groups: dict[str, list[np.ndarray]] = {}
    for seed in seeds:
        for before, after in _CHANGES[-3:-2] if tiny else _CHANGES:
            found = lab.measure(change_of_images, before=before, after=after, seed=seed, tiny=tiny)
            name = "Stronger transformations" if before == after else "A fifth or a quarter more"
            groups.setdefault(name, []).append(found.get("judged", 4)[None])
        if not tiny:
            found = lab.measure(change_of_layers, seed=seed)
            groups.setdefault("A later layer", []).append(found.get("judged", len(_DIMENSIONS), 4))
    rows = []
    for name, parts in groups.items():
        judged = np.concatenate(parts)
        shares = [MISSING if np.isnan(share) else f"{share:.0%}" for share in judged.mean(axis=0)]
        rows.append([name, str(len(judged)), *shares])
    header = [
        "Second set",
        "Pairs",
        "Holds the truth",
        "Excludes 0",
        "Own intervals apart",
        "Width",
    ]
    caption = "The paired interval. Its width is relative to that of the two sets' own, added up."
    return Table(header, rows, caption)


@job("beyond.real_data:estimate")
def estimate(method: str, kind: str, seed: int, copies: bool, tiny: bool) -> Row:
    """Each set's estimate, with its interval if it is ours. A peer's missing estimate is 0."""
    rng = np.random.default_rng([seed, list(_KINDS).index(kind)])
    clouds = _sets(kind, seed, tiny)
    if copies:
        clouds = [with_near_copies(rng, x, rng.uniform(0.02, 0.05)) for x in clouds]
    if method in PEERS:
        fitted = (PEERS[method](scikit_dimension().id, np.asarray(x, np.float64)) for x in clouds)
        return {"value": [float(np.nan_to_num(one.dimension_)) for one in fitted]}
    value, low, high = np.array([_value_and_interval(x) for x in clouds]).T
    return {"value": value, "low": low, "high": high}


@job("beyond.real_data:growth")
def growth(d: int, seed: int, sizes: list[int], tiny: bool) -> Row:
    x = sets.pixels(np.random.default_rng([seed, d, 3]), _split(tiny), max(sizes), d)
    return {"estimates": [_value_and_interval(x[:size]) for size in sizes]}


@job("beyond.real_data:change_of_images")
def change_of_images(before: int, after: int, seed: int, tiny: bool) -> Row:
    """The first set holds some numbers at 0 or, if it has them all, uses them more weakly."""
    rng = np.random.default_rng([seed, before, after])
    scene = sets.random_scene(rng, _split(tiny), after)
    z = rng.normal(size=(_TINY_ROWS if tiny else _ROWS, after))
    scales = 0.8 if before == after else rng.permutation(after) < before
    first, second = (scene(numbers).reshape(len(z), -1) for numbers in (z * scales, z))
    return {"judged": _judged(first, second, after - before)}


@job("beyond.real_data:change_of_layers")
def change_of_layers(seed: int) -> Row:
    layers = _sets("layers", seed, False)
    return {"judged": [_judged(*pair, 0) for pair in zip(layers[::2], layers[1::2], strict=True)]}


def _judged(first: Points, second: Points, truth: int) -> list[float]:
    """The columns of the table of changes, for one pair."""
    change = dimension_change(first, second)
    low, high = change.interval
    own = np.array([change.before.interval, change.after.interval])
    are_apart = own[:, 0].max() > own[:, 1].min()
    judged = [
        low <= truth <= high,
        not low <= 0 <= high,
        are_apart,
        (high - low) / np.diff(own).sum(),
    ]
    return [float(value) for value in judged]


def _value_and_interval(x: Points) -> list[float]:
    found = dimension(x)
    return [float(value) for value in (found.value, *found.interval)]


def _dimensions(tiny: bool) -> tuple[int, ...]:
    return _DIMENSIONS[2:3] if tiny else _DIMENSIONS


def _split(tiny: bool) -> sets.Split:
    return _TINY if tiny else sets.TEST


@functools.lru_cache(maxsize=9)
def _sets(kind: str, seed: int, tiny: bool) -> list[Points]:
    def two_sets(rng: Random, d: int) -> Iterator[Points]:
        arguments = (rng, _split(tiny), _TINY_ROWS if tiny else _ROWS, d)
        if kind == "layers":  # An earlier and a later layer, of the same images.
            yield from sets.layers(*arguments)[rng.integers(2) :: 2]
        else:
            yield from (getattr(sets, kind)(*arguments) for _ in range(2))

    key = [seed, list(_KINDS).index(kind)]
    return [x for d in _dimensions(tiny) for x in two_sets(np.random.default_rng([*key, d]), d)]
