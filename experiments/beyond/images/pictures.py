"""The pictures that are transformed. Those of the test are never seen by the calibration."""

import dataclasses
import functools
import gzip
import os
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Complex, Float, UInt8
from scipy import ndimage

from lidjax.experiments.beyond.draws import Random, choose, log_uniform

Images = Float[np.ndarray, "rows pixels channels"]  # Square, from 0 for black to 1 for white.
Positions = Complex[np.ndarray, "rows pixels"]  # x + iy. An image spans -1 to 1 each way.

_DEBIAN_FASHION_MNIST = "/usr/share/datasets/fashion-mnist"
_CANVAS = 112  # Its pixels span -2 to 2, which leaves room to move.
_POSITIONS_AT_ONCE = 2**17
_TEST_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")


@dataclasses.dataclass(frozen=True)
class Picture:
    """A picture with a margin, and the number of pixels across an image that is taken of it."""

    canvas: Float[np.ndarray, "canvas canvas channels"]
    side: int

    @property
    def grid(self) -> Positions:
        """The pixels of an image that nothing has moved."""
        steps = (2 * np.arange(self.side) + 1) / self.side - 1
        return np.asarray(steps[None] + 1j * steps[:, None], np.complex64).reshape(1, -1)

    def at(self, positions: Positions) -> Images:
        flat = positions.ravel()
        padded = np.pad(flat, (0, -len(flat) % _POSITIONS_AT_ONCE))  # So that it compiles once.
        pieces = padded.reshape(-1, _POSITIONS_AT_ONCE)
        values = np.concatenate([_interpolated(self.canvas, piece) for piece in pieces])
        return values[: len(flat)].reshape(*positions.shape, -1)


@jax.jit
def _interpolated(canvas: Array, positions: Array) -> Array:
    indices = [(part + 2) * _CANVAS / 4 - 0.5 for part in (positions.imag, positions.real)]

    def of_channel(channel: Array) -> Array:
        return jax.scipy.ndimage.map_coordinates(channel, indices, order=1, mode="mirror")

    return jax.vmap(of_channel, in_axes=2, out_axes=1)(canvas)


def garment(rng: Random, test: bool) -> Picture:
    """An item of Fashion-MNIST."""
    images = fashion_mnist("t10k" if test else "train")
    margined = np.pad(images[rng.integers(len(images))], 14)
    return _picture(rng, margined[:, :, None] / 255, side=28)


def photograph(rng: Random, test: bool) -> Picture:
    """A square of a photograph, in colour or grey. Squares of blank sky or wall are passed over."""
    photographs = _photographs(test)
    while True:
        whole = photographs[rng.integers(len(photographs))]
        size = int(log_uniform(rng, 56, min(whole.shape[:2])))
        top, left = rng.integers(np.array(whole.shape[:2]) - size + 1)
        square = np.rot90(whole[top : top + size, left : left + size], int(rng.integers(4)))
        if square[size // 4 : -size // 4, size // 4 : -size // 4].mean(axis=2).std() > 0.08:
            break
    side = choose(rng, {16: 2, 24: 3, 32: 4})
    in_colour = rng.random() < 0.25
    return _picture(rng, square if in_colour else square.mean(axis=2, keepdims=True), side)


def patches(rng: Random, rows: int) -> Float[np.ndarray, "rows columns"]:
    """Grey squares from all over a photograph. Their dimension is not known."""
    whole = _photographs(False)[rng.integers(2)].mean(axis=2)
    side = int(rng.integers(6, 20))
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(whole, np.float32), (side, side))
    tops, lefts = rng.integers(windows.shape[:2], size=(rows, 2)).T
    return windows[tops, lefts].reshape(rows, -1)


def _picture(rng: Random, square: np.ndarray, side: int) -> Picture:
    zoom = _CANVAS / len(square)
    blur = max(rng.uniform(-0.3, 1.5), 0.3 / max(zoom, 1) ** 4) * len(square) / (2 * side)
    blurred = ndimage.gaussian_filter(square, (blur, blur, 0))
    channels = [
        ndimage.zoom(channel, zoom, order=3, grid_mode=True, mode="reflect")
        for channel in np.moveaxis(blurred, 2, 0)
    ]
    return Picture(np.asarray(np.stack(channels, axis=2).clip(0, 1), np.float32), side)


@functools.cache
def _photographs(test: bool) -> list[np.ndarray]:
    """The sample images of scikit-image for the test, and otherwise those of scikit-learn."""
    if test:
        from skimage import data

        return [getattr(data, name)() / 255 for name in _TEST_PHOTOGRAPHS]
    from sklearn.datasets import load_sample_images

    return [image / 255 for image in load_sample_images().images]


@functools.cache
def fashion_mnist(part: str = "train") -> UInt8[np.ndarray, "items 28 28"]:
    """The images (Xiao et al., 2017), where Debian's dataset-fashion-mnist puts them."""
    return _idx_file(f"{part}-images-idx3", header=16).reshape(-1, 28, 28)


def fashion_mnist_labels() -> UInt8[np.ndarray, "items"]:
    return _idx_file("train-labels-idx1", header=8)


def _idx_file(name: str, header: int) -> np.ndarray:
    folder = Path(os.environ.get("FASHION_MNIST", _DEBIAN_FASHION_MNIST))
    content = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)
