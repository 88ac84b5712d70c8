"""The error, coverage and time of `lidjax.dimension`, beside every other estimator.

    python launch.py --config configs/beyond.py --config.studies=accuracy --workdir runs/accuracy

It needs scikit-dimension, which is in the `peers` extra.
"""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lidjax.experiments.beyond.manifolds import Points, with_columns
from lidjax.experiments.beyond.unseen import SHAPES
from lidjax.experiments.studies.cells import OVER_SEEDS, cell
from lidjax.experiments.studies.claims import Claim, Findings, interval_of_mean
from lidjax.experiments.studies.lab import Lab
from lidjax.experiments.studies.registry import job
from lidjax.kernels.rows import padded_size
from lidjax.measures.dimension import dimension
from lidjax.measures.estimators import ESTIMATORS
from lidjax.measures.lid import lid
from lidjax.report.document import MISSING, Table
from lidjax.runs.runner import Row

_K = 20
_BENCHMARK_ROWS = 2500
_BENCHMARK_NAMES = [
    "M1_Sphere",
    "M2_Affine_3to5",
    "M3_Nonlinear_4to6",
    "M4_Nonlinear",
    "M5a_Helix1d",
    "M5b_Helix2d",
    "M6_Nonlinear",
    "M7_Roll",
    "M8_Nonlinear",
    "M9_Affine",
    "M10a_Cubic",
    "M10b_Cubic",
    "M10c_Cubic",
    "M10d_Cubic",
    "M11_Moebius",
    "M12_Norm",
    "M13a_Scurve",
    "M13b_Spiral",
    "Mbeta",
    "Mn1_Nonlinear",
    "Mn2_Nonlinear",
    "Mp1_Paraboloid",
    "Mp2_Paraboloid",
    "Mp3_Paraboloid",
]
_UNSEEN_ROWS = (400, 1500, 5000)
_NOISE_LEVELS = (0.05, 0.15)  # The noise's length over the cloud's radius.
_NOISY_SHAPES = 12  # The first so many, which have up to 9 dimensions.
_SUITES = {"benchmark": 24, "unseen": len(SHAPES), "noisy": _NOISY_SHAPES}
_SUITE_TITLES = ("Benchmark", "Unseen", "Noisy")
_TINY_CLOUDS = 2
_TIMED_SHAPES = ((2500, 3), (2500, 20), (20_000, 3), (20_000, 20), (100_000, 20))
_EVERY_ESTIMATOR_TIMED_AT = (2500, 20)

# Calls of scikit-dimension, given its module `id`. These three have their default settings, but
# DANCo reads its stored calibration, which ends at 100 dimensions, instead of drawing new balls.
PEERS: dict[str, Callable[[Any, Points], Any]] = {
    "DANCo": lambda peer, x: peer.DANCo(ver="DANCoFit", D=min(x.shape[1], 100)).fit(x),
    "TwoNN": lambda peer, x: peer.TwoNN().fit(x),
    "MLE": lambda peer, x: peer.MLE().fit(x),
}
# These compute what our estimator of that name does. Its PH takes minutes, and is left out.
_COUNTERPARTS: dict[str, Callable[[Any, Points], Any]] = {
    "mle": lambda peer, x: peer.MLE().fit(x, n_neighbors=_K + 1, comb="mean"),
    "mle_unbiased": lambda peer, x: peer.MLE(unbiased=True).fit(x, n_neighbors=_K + 1, comb="mean"),
    "mom": lambda peer, x: peer.MOM().fit(x, n_neighbors=_K + 1),
    "twonn": PEERS["TwoNN"],
    "gride": lambda peer, x: peer.GRIDE(n1=_K).fit(x),
    "tle": lambda peer, x: peer.TLE().fit(x, n_neighbors=_K + 1),
    "mind": lambda peer, x: peer.MiND_ML(k=_K, D=x.shape[1]).fit(x),
    "mada": lambda peer, x: peer.MADA().fit(x, n_neighbors=2 * _K),
    "lpca": lambda peer, x: peer.lPCA().fit_pw(x, n_neighbors=_K + 1),
    "ess": lambda peer, x: peer.ESS().fit(x, n_neighbors=_K + 1),
    "danco": lambda peer, x: peer.DANCo().fit(x),
    "correlation": lambda peer, x: peer.CorrInt(k1=_K, k2=2 * _K).fit(x),
    "fishers": lambda peer, x: peer.FisherS().fit(x),
}


def study(lab: Lab) -> Findings:
    seeds = range(lab.budget["seeds"])
    counts = {suite: _TINY_CLOUDS if lab.budget["tiny"] else n for suite, n in _SUITES.items()}

    def results(method: str, suite: str, seed: int, key: str = "error") -> np.ndarray:
        count = counts[suite]
        found = lab.measure(score, method=method, suite=suite, seed=seed, count=count)
        return 100 * found.get(key, count)

    def by_seed(method: str, suite: str, key: str = "error") -> np.ndarray:
        return np.array([abs(results(method, suite, seed, key)).mean() for seed in seeds])

    errors = {m: [by_seed(m, suite) for suite in _SUITES] for m in ("dimension", *PEERS)}
    coverages = [by_seed("dimension", suite, "covered") for suite in _SUITES]
    rows = [["lidjax.dimension", *map(cell, errors["dimension"])]]
    rows += [[f"scikit-dimension's {peer}", *map(cell, errors[peer])] for peer in PEERS]
    rows.append(["Share of our intervals that hold the truth", *map(cell, coverages)])
    caption = f"Mean size of the error, in % of the true dimension. {OVER_SEEDS}"
    exhibits = {"errors": Table(["", *_SUITE_TITLES], rows, caption)}

    rows = []
    timed_at = (200, 3) if lab.budget["tiny"] else _EVERY_ESTIMATOR_TIMED_AT
    for method in lab.subset(["dimension", *ESTIMATORS]):
        first_seed = [cell(abs(results(method, suite, 0)).mean()) for suite in _SUITES]
        ours = cell(_milliseconds(lab, method, timed_at), 0)
        theirs = MISSING
        if method in _COUNTERPARTS:
            theirs = cell(_milliseconds(lab, method, timed_at, peer=True), 0)
        rows.append([method, *first_seed, ours, theirs])
    header = ["Estimator", *_SUITE_TITLES, "Time, ms", "scikit-dimension, ms"]
    caption = (
        f"Mean size of the error in %, at k = {_K} and on one seed. Times are for a warm call on "
        f"{timed_at[0]:,} rows of {timed_at[1]} columns."
    )
    exhibits["estimators"] = Table(header, rows, caption)
    exhibits["times"] = _times_table(lab)

    rows = []
    for suite, title in zip(_SUITES, _SUITE_TITLES, strict=True):
        means = [np.mean([results(m, suite, seed) for seed in seeds], axis=0) for m in errors]
        names = list(SHAPES) if suite != "benchmark" else _BENCHMARK_NAMES
        for name, *each in zip(names, *means, strict=False):
            rows.append([title, name, *map(cell, each)])
    caption = "Error in % of the true dimension, as the mean over the seeds."
    exhibits["clouds"] = Table(["Clouds", "Shape", *errors], rows, caption)

    claims = _claims(errors["dimension"], coverages)
    return Findings("The accuracy of dimension", list(exhibits.values()), claims, exhibits)


def _times_table(lab: Lab) -> Table:
    rows = []
    for shape in [(200, 3)] if lab.budget["tiny"] else _TIMED_SHAPES:
        ours = _milliseconds(lab, "dimension", shape)
        twonn = _milliseconds(lab, "twonn", shape, peer=True)
        danco = np.array(np.nan)
        if shape[0] <= _BENCHMARK_ROWS:
            danco = _milliseconds(lab, "danco", shape, peer=True)
        rows.append([f"{shape[0]:,} × {shape[1]}", cell(ours, 0), cell(twonn, 0), cell(danco, 0)])
    header = ["Rows × columns", "lidjax.dimension", "scikit-dimension's TwoNN", "Its DANCo"]
    return Table(header, rows, "Milliseconds for a warm call on Gaussian rows.")


def _milliseconds(lab: Lab, method: str, shape: tuple[int, int], peer: bool = False) -> np.ndarray:
    found = lab.measure(time_of, method=method, peer=peer, rows=shape[0], columns=shape[1])
    return 1000 * found.get("seconds")


def _claims(errors: list[np.ndarray], coverages: list[np.ndarray]) -> list[Claim]:
    on_benchmark, on_unseen, _ = map(interval_of_mean, errors)
    covered = interval_of_mean(np.average(coverages, axis=0, weights=list(_SUITES.values())))
    error = "Mean size of the error in %, over the seeds"
    share = "Share of all three sets of clouds in %, over the seeds"
    return [
        Claim("dimension is within 5% on the benchmark", error, on_benchmark, below=5),
        Claim("It is within 7% on unseen shapes", error, on_unseen, below=7),
        Claim("Its interval holds the truth for 85% of the clouds", share, covered, above=85),
    ]


@job("beyond.accuracy:score")
def score(method: str, suite: str, seed: int, count: int) -> Row:
    """The relative error on each cloud of a suite. A missing estimate counts as 0."""
    errors, covered = [], []
    for x, truth in _clouds(suite, seed)[:count]:
        if method == "dimension":
            found = dimension(x)
            value = found.value
            covered.append(bool(found.interval[0] <= truth <= found.interval[1]))
        elif method in PEERS:
            value = PEERS[method](scikit_dimension().id, x).dimension_
        else:
            value = lid(x if method == "danco" else _widened(x), _K, estimator=method).value
        errors.append(float(np.nan_to_num(value)) / truth - 1)
    return {"error": errors, "covered": covered}


@job("beyond.accuracy:time")
def time_of(method: str, peer: bool, rows: int, columns: int) -> Row:
    """The best of up to five calls. A call of over two seconds is not repeated."""
    x = np.random.default_rng(0).normal(size=(rows, columns))

    def call(x: Points) -> Any:
        if peer:
            return _COUNTERPARTS[method](scikit_dimension().id, x)
        return float(
            (dimension(x) if method == "dimension" else lid(x, _K, estimator=method)).value
        )

    call(x[:100] if peer else x)  # Imports and compiles.
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 2:
        start = time.perf_counter()
        call(x)
        seconds.append(time.perf_counter() - start)
    return {"seconds": min(seconds)}


def _widened(x: Points) -> Points:
    """Columns of zeros let clouds share compiled programs. Only DANCo would notice them."""
    return with_columns(x, padded_size(x.shape[1]))


@functools.lru_cache(maxsize=4)
def _clouds(suite: str, seed: int) -> list[tuple[Points, float]]:
    """Each cloud with its true dimension."""
    if suite == "benchmark":
        benchmark = scikit_dimension().datasets.BenchmarkManifolds(random_state=seed)
        clouds = benchmark.generate(n=_BENCHMARK_ROWS)
        truths = benchmark.truth["Intrinsic Dimension"]
        return [(clouds[name], float(truths[name])) for name in _BENCHMARK_NAMES]
    return list(_unseen_clouds(seed, noisy=suite == "noisy"))


def _unseen_clouds(seed: int, noisy: bool) -> Iterator[tuple[Points, float]]:
    """Over three seeds, each shape gets each number of rows."""
    shapes = list(SHAPES.values())[: _NOISY_SHAPES if noisy else None]
    for index, (truth, shape, arguments) in enumerate(shapes):
        rng = np.random.default_rng([seed, index, noisy])
        x = shape(rng, _UNSEEN_ROWS[(index + seed) % len(_UNSEEN_ROWS)], *arguments)
        if noisy:
            x = with_columns(x, max(x.shape[1], 12))
            level = _NOISE_LEVELS[(index + seed) % len(_NOISE_LEVELS)]
            x = x + rng.normal(0, level * np.sqrt(x.var(axis=0).mean()), x.shape)
        yield x, truth


def scikit_dimension() -> Any:
    """Imported on first use, since it is optional and slow to load."""
    import skdim

    return skdim
