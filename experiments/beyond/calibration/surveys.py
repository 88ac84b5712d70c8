"""The features of the calibration's clouds, kept on disk in batches so that a run can resume."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from tqdm import tqdm

from lidjax.experiments.beyond.calibration.clouds import Cloud
from lidjax.measures.dimension.features import Features, features
from lidjax.measures.dimension.sample import Sample, draw_sample
from lidjax.measures.dimension.survey import Found, Survey, survey

BATCH = 100
_QUERIES = 512  # Half of what `dimension` uses: twice as fast, and only a little noisier.

Source = Callable[[int], Iterable[Cloud]]  # The clouds of a seed.


class Examples(NamedTuple):
    """Some clouds' features, with the dimension, the kind and the seed of each."""

    features: Features
    dimensions: Float[np.ndarray, "clouds"]
    kinds: np.ndarray
    seeds: Int[np.ndarray, "clouds"]

    def where(self, kept: Bool[np.ndarray, "clouds"]) -> "Examples":
        return jax.tree.map(lambda array: array[kept], self)


def survey_of(points: np.ndarray, metric: str = "euclidean") -> Survey:
    sample, _ = draw_sample(points, np.ones(len(points), bool), metric)
    return survey(sample, _search_with_numpy, _QUERIES)[0]


def examples_of(source: Source, seeds: Iterable[int]) -> Examples:
    each = [
        (features(survey_of(cloud.points, cloud.metric)), cloud.dimension, cloud.kind, seed)
        for seed in seeds
        for cloud in source(seed)
    ]
    return Examples(*jax.tree.map(lambda *parts: np.array(parts), *each))


def stored_examples(source: Source, batches: int, folder: Path) -> Examples:
    each = []
    for number in tqdm(range(batches), source.__name__, disable=None):
        path = folder / f"{source.__name__}-{number}.npz"
        if not path.exists():
            made = examples_of(source, range(number * BATCH, (number + 1) * BATCH))
            unfinished = path.with_suffix(".part.npz")
            np.savez(unfinished, *jax.tree.leaves(made))
            unfinished.replace(path)
        with np.load(path) as stored:
            *arrays, dimensions, kinds, seeds = stored.values()
        each.append(Examples(Features(*arrays), dimensions, kinds, seeds))
    return joined(*each)


def joined(*parts: Examples) -> Examples:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _search_with_numpy(sample: Sample, queries: int, k: int) -> Found:
    """What `knn` finds, which would compile for every width of cloud."""
    points = sample.points.toarray() if sparse.issparse(sample.points) else sample.points
    points = points.astype(np.float64)
    if sample.metric == "euclidean":
        points -= points[0]
    lengths = np.einsum("ij,ij->i", points, points)
    count = min(k, len(points) - 1)
    indices, distances = [], []
    for block in np.array_split(np.arange(len(points))[:queries], 1 + len(points) // 2000):
        if sample.metric == "precomputed":
            squares = points[block] ** 2
        elif sample.metric == "jaccard":
            shared = points[block] @ points.T
            squares = (1 - shared / (lengths[block, None] + lengths - shared)) ** 2
        else:
            squares = (-2 * points[block]) @ points.T
            squares += lengths
            squares += lengths[block, None]
        squares[np.arange(len(block)), block] = np.inf
        squares = squares.astype(np.float32)
        near = np.argpartition(squares, count, axis=1)[:, :count]
        near_squares = np.take_along_axis(squares, near, axis=1)
        indices.append(np.take_along_axis(near, near_squares.argsort(axis=1), axis=1))
        distances.append(np.sqrt(np.sort(near_squares, axis=1).clip(min=1e-18)))
    missing = ((0, 0), (0, k - count))
    padded_distances = np.pad(np.vstack(distances), missing, constant_values=np.inf)
    return Found(np.pad(np.vstack(indices), missing), padded_distances)
