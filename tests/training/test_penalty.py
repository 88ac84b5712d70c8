"""The relative weight of the RLID penalty, and the precision of what it is read from."""

import re

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from training.test_open_trainer import KEY, SPLIT, TASK, LinenGCN, gradient_of, one_step

import lidjax
from lidjax import models, training
from lidjax.models.methods import METHODS
from lidjax.training.scores import cross_entropy


def test_a_relative_weight_is_the_ratio_of_the_gradients_norms():
    model = models.MLP(num_classes=4, hidden=8, dropout=0.0)

    def run(weight):
        return one_step(model, settings=training.Settings(rlid_weight=weight, rlid_relative=True))

    weights = np.float32([0.0, 0.5, -2.0])
    before, after = jax.vmap(run)(weights)
    found = jax.vmap(lambda tree: ravel_pytree(tree)[0])(gradient_of(before, after))

    def both_terms(params):
        output = model.apply({"params": params}, None, TASK.features)
        loss = cross_entropy(output.logits, TASK.labels, SPLIT.train)
        return loss, lidjax.rlid_penalty(output.representation)

    params = jax.tree.map(lambda leaf: leaf[0], before.variables["params"])
    task, penalty = (ravel_pytree(g)[0] for g in jax.jit(jax.jacrev(both_terms))(params))
    direction = penalty * np.linalg.norm(task) / np.linalg.norm(penalty)
    np.testing.assert_allclose(found, task + weights[:, None] * direction, atol=1e-4)


@pytest.mark.parametrize(("size", "added"), [(1e30, 1), (1e-30, 1), (0.0, 0)])
def test_balancing_does_not_depend_on_the_penaltys_size(size, added):
    task = {"a": np.float32([3, 0]), "b": np.float32(4)}
    penalty = {"a": np.float32([0, size]), "b": np.float32(0)}
    found = training.balance_gradients(task, penalty, weight=0.2)
    np.testing.assert_allclose(ravel_pytree(found)[0], [3, added, 4], rtol=1e-5)


def precisions_of_products(model):
    def one_epoch():
        state = training.init(model, TASK, SPLIT, KEY)
        return training.step(model, state, TASK, SPLIT)

    def direct_call():
        return model.init_with_output(KEY, TASK.graph, TASK.features)

    program = jax.make_jaxpr(one_epoch if isinstance(model, LinenGCN) else direct_call)()
    return set(re.findall(r"precision=\(?([\w.]+)", str(program)))


@pytest.mark.parametrize("name", ["gat", "gcnii", "csgnn", "sage_lstm", "own"])
def test_no_product_is_left_to_tf32(name):
    model = LinenGCN(4) if name == "own" else METHODS[name].build(4, {})
    assert precisions_of_products(model) == {"Precision.HIGHEST"}


def test_a_precision_that_the_user_chose_is_respected():
    with jax.default_matmul_precision("tensorfloat32"):
        assert precisions_of_products(models.GCN(num_classes=4)) == {"Precision.HIGH"}
