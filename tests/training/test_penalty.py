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


def test_a_relative_weight_is_the_ratio_of_the_gradients_norms():
    model = models.MLP(num_classes=4, hidden=8, dropout=0.5)

    def run(weight):
        return one_step(model, settings=training.Settings(rlid_weight=weight, rlid_relative=True))

    before, after = jax.vmap(run)(np.float32([0.0, 0.5, -2.0]))
    found = gradient_of(before, after)

    def penalty_without_dropout(params):
        output = model.apply({"params": params}, None, TASK.features)
        return lidjax.rlid_penalty(output.representation, even_gradient=True)

    params = jax.tree.map(lambda leaf: leaf[0], before.variables["params"])
    penalty_gradient = jax.jit(jax.grad(penalty_without_dropout))(params)

    matrices_reached = 0
    for (task, *penalized), penalty in zip(
        jax.tree.leaves(found), jax.tree.leaves(penalty_gradient), strict=True
    ):
        added = 0
        if task.ndim == 2 and penalty.any():
            added = penalty * np.linalg.norm(task) / np.linalg.norm(penalty)
            matrices_reached += 1
        np.testing.assert_allclose(penalized, [task + 0.5 * added, task - 2 * added], atol=1e-4)
    assert matrices_reached == 1


@pytest.mark.parametrize(("size", "added"), [(1e30, 1), (1e-30, 1), (0.0, 0)])
def test_each_matrix_is_balanced_alone_whatever_the_penaltys_size(size, added):
    task = {"a": np.float32([[3, 4]]), "b": np.float32([[50, 0]]), "bias": np.float32([7])}
    penalty = {"a": np.float32([[0, size]]), "b": np.float32([[0, 1]]), "bias": np.float32([1])}
    found = training.balance_gradients(task, penalty, weight=0.2)
    np.testing.assert_allclose(ravel_pytree(found)[0], [3, 4 + added, 50, 10, 7], rtol=1e-5)


def test_balancing_refuses_parameters_that_it_could_not_act_on():
    with pytest.raises(lidjax.InputError, match="two axes"):
        training.balance_gradients(np.ones(4), np.ones(4))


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
