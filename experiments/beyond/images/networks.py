"""Trained networks, through whose layers the transformed images pass."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jaxtyping import Array

from lidjax.experiments.beyond.images.pictures import Images, fashion_mnist, fashion_mnist_labels
from lidjax.experiments.beyond.manifolds import Points

Network = Callable[[Images], list[Points]]

_STEPS = 1000
_BATCH = 64
_IMAGES_AT_ONCE = 256


class Classifier(nn.Module):
    """A classifier of Fashion-MNIST, which returns its logits and its hidden layers."""

    channels: tuple[int, ...]
    widths: tuple[int, ...]
    activation: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, list[Array]]:
        layers = []
        for channels in self.channels:
            x = self.activation(nn.Conv(channels, (4, 4), strides=2)(x))
            layers.append(x.reshape(len(x), -1))
        x = x.reshape(len(x), -1)
        for width in self.widths:
            x = self.activation(nn.Dense(width)(x))
            layers.append(x)
        return nn.Dense(10)(x), layers


class Transformer(nn.Module):
    """The same, from 16 patches. Each of its layers is the mean over the patches."""

    width: int = 96
    depth: int = 3

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, list[Array]]:
        x = nn.Conv(self.width, (7, 7), strides=7)(x).reshape(len(x), -1, self.width)
        x += self.param("positions", nn.initializers.normal(0.3), x.shape[1:])[None]
        layers = []
        for _ in range(self.depth):
            x += nn.MultiHeadAttention(num_heads=2)(nn.LayerNorm()(x))
            x += nn.Dense(self.width)(nn.gelu(nn.Dense(self.width)(nn.LayerNorm()(x))))
            layers.append(x.mean(axis=1))
        return nn.Dense(10)(nn.LayerNorm()(layers[-1])), layers


def _classifier_layers(model: nn.Module, images: Images) -> list[Points]:
    return _in_batches(_trained(model), images)


@functools.cache
def _trained(model: nn.Module) -> Callable[[np.ndarray], list[Array]]:
    images = np.asarray(fashion_mnist()[:, :, :, None] / 255, np.float32)
    labels = fashion_mnist_labels()
    optimizer = optax.adam(optax.cosine_decay_schedule(3e-3, _STEPS))

    def loss(parameters: Any, images: Array, labels: Array) -> Array:
        logits, _ = model.apply(parameters, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(parameters: Any, state: Any, images: Array, labels: Array) -> tuple[Any, Any]:
        updates, state = optimizer.update(jax.grad(loss)(parameters, images, labels), state)
        return optax.apply_updates(parameters, updates), state

    parameters = model.init(jax.random.key(0), images[:1])
    state = optimizer.init(parameters)
    for batch in np.random.default_rng(0).integers(len(images), size=(_STEPS, _BATCH)):
        parameters, state = step(parameters, state, images[batch], labels[batch])

    @jax.jit
    def layers(images: Array) -> list[Array]:
        grey = jax.image.resize(images.mean(axis=3), (len(images), 28, 28), "linear")
        outputs: Any = model.apply(parameters, grey[:, :, :, None])
        return outputs[1]

    return layers


def _pretrained_layers(name: str, side: int, every: int, images: Images) -> list[Points]:
    """Every so many layers of a model of Hugging Face, each as the mean over the positions."""
    import torch

    @torch.no_grad()
    def layers(batch: np.ndarray) -> list[Any]:
        pixels = torch.from_numpy((batch - 0.45) / 0.225).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
        resized = torch.nn.functional.interpolate(pixels, side, mode="bilinear")
        states = _pretrained(name)(resized, output_hidden_states=True).hidden_states[every::every]
        return [state.mean(dim=(2, 3) if state.ndim == 4 else 1) for state in states]

    return _in_batches(layers, images)


@functools.cache
def _pretrained(name: str) -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(name).eval()


def _in_batches(layers: Callable[[np.ndarray], list[Any]], images: Images) -> list[Points]:
    rows, pixels, channels = images.shape
    side = round(pixels**0.5)
    padded = np.pad(np.asarray(images, np.float32), ((0, -rows % _IMAGES_AT_ONCE), (0, 0), (0, 0)))
    batches = padded.reshape(-1, _IMAGES_AT_ONCE, side, side, channels)
    return [np.concatenate(parts)[:rows] for parts in zip(*map(layers, batches), strict=True)]


NETWORKS: dict[str, Network] = {
    "MLP": functools.partial(_classifier_layers, Classifier((), (256, 256, 128), nn.relu)),
    "Smooth MLP": functools.partial(_classifier_layers, Classifier((), (384, 128), jnp.tanh)),
    "CNN": functools.partial(_classifier_layers, Classifier((8, 16), (256, 96), nn.relu)),
    "Deep CNN": functools.partial(_classifier_layers, Classifier((8, 16, 32), (128,), nn.gelu)),
    "Transformer": functools.partial(_classifier_layers, Transformer()),
    "ResNet-18": functools.partial(_pretrained_layers, "microsoft/resnet-18", 32, 1),
    "DINOv2": functools.partial(_pretrained_layers, "facebook/dinov2-small", 42, 3),
}
