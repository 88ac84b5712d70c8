"""The rows that the neighbour search is timed on. A case's arguments arrive as text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lidjax
from lidjax.data.catalogue.download import data_folder
from lidjax.errors import check_choice


def gaussian(rows: str, columns: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((int(rows), int(columns)), np.float32)


def manifold(rows: str, columns: str, dimension: str) -> np.ndarray:
    """sin(zW + b), with z uniform in the unit cube of this dimension."""
    generator = np.random.default_rng(0)
    cube = generator.random((int(rows), int(dimension)), np.float32)
    weights = generator.normal(size=(int(dimension), int(columns))) * 2 / int(dimension) ** 0.5
    phases = generator.uniform(0, 2 * np.pi, int(columns))
    return np.sin(cube @ np.float32(weights) + np.float32(phases))


def features(dataset: str) -> Any:
    return lidjax.load(dataset).features


def named(name: str) -> np.ndarray:
    check_choice("set of rows", name, _NAMED)
    return np.ascontiguousarray(_NAMED[name](), np.float32)


def of_kind(kind: str, rows: str) -> np.ndarray:
    """So many rows of one of the kinds that the compiled search is timed on."""
    check_choice("kind of rows", kind, _KINDS)
    return _KINDS[kind](rows)


def _drawn(name: str, rows: str) -> np.ndarray:
    return np.random.default_rng(0).choice(named(name), int(rows), replace=False)


def _patches() -> np.ndarray:
    """100,000 patches of 4 × 4 × 3 from scikit-learn's two sample images."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    cut = partial(extract_patches_2d, patch_size=(4, 4), max_patches=50_000, random_state=0)
    return np.concatenate([cut(image) for image in load_sample_images().images]).reshape(-1, 48)


def _fashion_mnist() -> np.ndarray:
    from lidjax.experiments.beyond.images.pictures import fashion_mnist

    return fashion_mnist().reshape(-1, 784)


def _token_vectors() -> np.ndarray:
    """Those of DistilGPT2's first 32,000 tokens."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("distilbert/distilgpt2", "model.safetensors"), "np") as weights:
        return weights.get_tensor("transformer.wte.weight")[:32_000]


def _outlier_table(name: str) -> np.ndarray:
    """One of ADBench's tables (Han et al., 2022)."""
    return np.load(data_folder() / "outliers" / f"{name}.npz")["X"]


_NAMED: dict[str, Callable[[], np.ndarray]] = {
    "patches": _patches,
    "fashion": _fashion_mnist,
    "tokens": _token_vectors,
    "cube": lambda: np.random.default_rng(0).random((100_000, 3)),
    **{name: partial(_outlier_table, name) for name in ("smtp", "shuttle", "cover")},
}
_KINDS: dict[str, Callable[[str], np.ndarray]] = {
    "dimension5": partial(manifold, columns="64", dimension="5"),
    "dimension10": partial(manifold, columns="64", dimension="10"),
    "gaussian": partial(gaussian, columns="64"),
    "wide": partial(gaussian, columns="1024"),
    "patches": partial(_drawn, "patches"),
    "cube": partial(_drawn, "cube"),
}
