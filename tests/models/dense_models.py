"""Each model's equations in float64, with a dense adjacency `a` and plain loops."""

import math
from fractions import Fraction

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, softmax


def relu(h):
    return np.maximum(h, 0)


def elu(h):
    return np.where(h > 0, h, np.expm1(np.minimum(h, 0)))


def linear(layer, h):
    return h @ layer["kernel"] + layer.get("bias", 0)


def normalized(a):
    scale = np.where(a.any(axis=1), a.sum(axis=1), 1) ** -0.5
    return scale[:, None] * a * scale


def norm(model, p, name, h):
    if model.norm == "none":
        return h
    axis = int(model.norm == "layer")
    h = h - h.mean(axis, keepdims=True)
    return h / np.sqrt(h.var(axis, keepdims=True) + 1e-5) * p[name]["scale"] + p[name]["bias"]


def mean_over(a):
    return a / np.where(a.any(axis=1), a.sum(axis=1), 1)[:, None]


def gcn(model, p, name, a, h, last):
    return normalized(a + np.eye(len(a))) @ linear(p[name], h) + p[f"{name}_bias"]


def gat(model, p, name, a, h, last):
    heads, outputs = model.output_heads if last else model.heads, []
    for head, z in enumerate(np.split(linear(p[name], h), heads, axis=1)):
        scores = np.add.outer(z @ p[f"{name}_receiver"][head], z @ p[f"{name}_sender"][head])
        attention = (a + np.eye(len(a))) * softmax(np.maximum(scores, 0.2 * scores), axis=1)
        outputs.append(mean_over(attention) @ z)
    return (np.mean(outputs, axis=0) if last else np.hstack(outputs)) + p[f"{name}_bias"]


def splinecnn(model, p, name, a, h, last):
    basis = BSpline.design_matrix(a.sum(axis=1) / max(a.sum(axis=1).max(), 1), [0, 0, 1, 1], 1)
    knots = np.split(p[f"{name}_knots"]["kernel"], 2, axis=1)
    kernels = np.einsum("ik,kde->ide", basis.toarray(), knots)
    return np.einsum("ij,jd,ide->ie", mean_over(a), h, kernels) + linear(p[f"{name}_root"], h)


def graphsage(model, p, name, a, h, last, samples=None):
    if model.aggregator == "gcn":
        return linear(p[f"{name}_neighbors"], mean_over(a + np.eye(len(a))) @ h)
    if model.aggregator == "mean":
        summary = mean_over(a) @ h
    elif model.aggregator == "pool":
        z = relu(linear(p[f"{name}_pool"], h))
        summary = np.array([z[row > 0].max(axis=0, initial=0) for row in a])
    else:
        summary = cell = np.zeros((len(a), model.hidden))
        for nodes in samples:
            gates = (
                linear(p[f"{name}_lstm_input"], h[nodes]) + summary @ p[f"{name}_lstm_recurrent"]
            )
            i, f, g, o = np.split(gates, 4, axis=1)
            cell = expit(f) * cell + expit(i) * np.tanh(g)
            summary = expit(o) * np.tanh(cell) * a.any(axis=1)[:, None]
    return linear(p[f"{name}_neighbors"], summary) + linear(p[f"{name}_self"], h)


def mlp(model, p, name, a, h, last):
    return linear(p[name], h)


def stack(layer, activation=relu):
    def run(model, p, a, h, **_):
        for depth in range(model.layers):
            last = depth == model.layers - 1 and not model.head
            out = layer(model, p, f"layer_{depth}", a, h, last)
            out = out + (linear(p[f"skip_{depth}"], h) if model.residual else 0)
            if last:
                return out, h
            h = activation(norm(model, p, f"norm_{depth}", out))
        return linear(p["head"], h), h

    return run


def gcnii(model, p, a, x, **_):
    h = initial = relu(linear(p["input"], x))
    for depth, kernel in enumerate(p["kernels"], start=1):
        s = (1 - model.alpha) * normalized(a + np.eye(len(a))) @ h + model.alpha * initial
        beta = np.log(1 + model.theta / depth)
        h = relu((1 - beta) * s + beta * s @ kernel)
    return linear(p["head"], h), h


def logistic(model, p, a, x, **_):
    return linear(p["head"], x), linear(p["head"], x)


def label_propagation(model, p, a, x, labels, **_):
    y = known = labels[:, None] == np.arange(model.num_classes)
    for _ in range(model.steps):
        y = (model.alpha * normalized(a) @ y + (1 - model.alpha) * known).clip(0, 1)
    return y, y


def csgnn(model, p, a, x, labels, topology, attributes=None):
    def joint(layer, h):
        return linear(layer["h"], h) + linear(layer["t"], topology)

    known = (a > 0) & np.outer(labels >= 0, labels >= 0)
    share = Fraction(int((known & (labels[:, None] != labels)).sum()), max(int(known.sum()), 1))
    rank = math.ceil(int(a.sum()) * share) if model.dropping else 0
    h = norm(model, p, "norm_input", linear(p["input"], x)) if model.project else x
    for depth in range(model.layers):
        weights = mean_over(a)
        if model.attention:
            own, other = joint(p[f"p_{depth}"], h), linear(p[f"q_{depth}"], h)
            assert own.shape[1] == math.ceil(h.shape[1] * math.sqrt(model.feature_smoothness))
            for i in np.flatnonzero(a.any(axis=1)):
                scores = (own[i] - other[a[i] > 0]) @ own[i]
                weights[i, a[i] > 0] = softmax(elu(-scores if model.flip_sign else scores))
        if rank:
            kept = weights * (weights >= np.sort(weights[a > 0])[rank - 1])
            weights = kept * weights.sum() / kept.sum() if model.rescale else kept
        kernel = p[f"surrounding_{depth}"]["kernel"]
        if model.concatenate:
            out = np.hstack([h, weights @ h]) @ np.vstack([p[f"context_{depth}"]["kernel"], kernel])
        else:
            out = (h + weights @ h) @ kernel
        if attributes is not None:
            out += linear(p[f"edges_{depth}"], np.einsum("ij,ije->ie", weights, attributes))
        h = relu(norm(model, p, f"norm_{depth}", out + h if model.residual else out))
    return joint(p["head"], h), h
