"""Surveys of the calibration clouds, kept on disk in batches so that a run can resume."""

from pathlib import Path

import jax
import numpy as np

from lidjax.experiments.beyond.calibration.clouds import random_cloud
from lidjax.measures.dimension.features import Features, features
from lidjax.measures.dimension.sample import Sample, draw_sample
from lidjax.measures.dimension.survey import SHAPES, Survey, survey

BATCH = 250
_QUERIES = 512  # Half of what `dimension` uses: twice as fast, and only a little noisier.


def survey_of(points: np.ndarray, metric: str = "euclidean") -> Survey:
    sample = draw_sample(points, np.ones(len(points), bool), metric)
    return survey(sample, _search_with_numpy, _QUERIES)


def labelled_features(number: int, folder: Path) -> tuple[Features, np.ndarray, np.ndarray]:
    """The features of one batch of clouds, with their true dimensions and their kinds."""
    path = folder / f"surveys-{number}.npz"
    if not path.exists():
        surveys, dimensions, kinds = [], [], []
        for seed in range(number * BATCH, (number + 1) * BATCH):
            cloud = random_cloud(seed)
            surveys.append(jax.tree.leaves(survey_of(cloud.points, cloud.metric)))
            dimensions.append(cloud.dimension)
            kinds.append(cloud.kind)
        leaves = [np.array(leaf, np.float32) for leaf in zip(*surveys, strict=True)]
        unfinished = path.with_suffix(".part.npz")
        np.savez(unfinished, *leaves, dimension=dimensions, kind=kinds)
        unfinished.replace(path)
    example, structure = jax.tree.flatten(survey_of(np.eye(3)))
    with np.load(path) as stored:
        leaves = [stored[f"arr_{i}"] for i in range(len(example))]
        true_dimensions, cloud_kinds = stored["dimension"], stored["kind"]
    each = [features(jax.tree.unflatten(structure, one)) for one in zip(*leaves, strict=True)]
    stacked = jax.tree.map(lambda *arrays: np.array(arrays, np.float32), *each)
    return stacked, true_dimensions, cloud_kinds


def _search_with_numpy(sample: Sample, queries: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """What `knn` finds, which would compile for every width of cloud.

    Only the first SHAPES queries get their indices, as the survey reads no others.
    """
    points = sample.points.astype(np.float64)
    if sample.metric == "euclidean":
        points -= points.mean(axis=0)
    lengths = np.einsum("ij,ij->i", points, points)
    count = min(k, len(points) - 1)
    indices, distances = [], []
    for block in np.array_split(np.arange(min(queries, len(points))), 1 + len(points) // 1000):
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
        nearest = np.sort(np.partition(squares, count, axis=1)[:, :count], axis=1)
        distances.append(np.sqrt(nearest.clip(min=1e-18)))
        for row in squares[block < SHAPES]:
            near = np.argpartition(row, count)[:count]
            indices.append(near[np.argsort(row[near])])
    missing = ((0, 0), (0, k - count))
    padded_distances = np.pad(np.vstack(distances), missing, constant_values=np.inf)
    return np.pad(np.vstack(indices), missing), padded_distances
