import numpy as np
import optax
import pytest

from lidjax.configs import tuned
from lidjax.runs.config import configuration
from lidjax.runs.train import recipe
from lidjax.runs.train.optimizers import find_optimizer
from lidjax.training import Settings


def fields_of(variant):
    return configuration.flatten(configuration.load_config(f"tuned:{variant}"))


@pytest.mark.parametrize("variant", tuned.VARIANTS)
def test_a_variant_sets_only_fields_that_its_method_has(variant):
    fields = fields_of(variant)
    assert fields.keys() == configuration.training_defaults(fields["model.name"]).keys()


@pytest.mark.parametrize(
    ("variant", "num_nodes", "num_splits"), [("luo_photo", 7650, 1), ("luo_chameleon", 890, 10)]
)
def test_the_seeds_cover_the_published_splits(variant, num_nodes, num_splits, benchmark_data):
    fields = fields_of(variant)
    data = configuration.section(fields, "data")
    dataset = recipe.load_dataset(data)
    splits = [recipe.split_for(dataset, data, seed) for seed in range(fields["seeds"])]
    assert dataset.num_nodes == num_nodes
    assert len({split.test.tobytes() for split in splits}) == num_splits


def test_the_rate_of_cosine_adam_falls_along_half_a_cosine():
    settings = Settings(learning_rate=0.1, weight_decay=0.0, epochs=4)
    optimizer = find_optimizer(fields_of("luo_computers")["optimizer"])(settings)
    params = np.zeros(1, np.float32)
    state = optimizer.init(params)
    for epoch in range(4):
        # Under a constant gradient, Adam's step is the learning rate.
        update, state = optimizer.update(np.ones(1, np.float32), state, params)
        params = optax.apply_updates(params, update)
        np.testing.assert_allclose(-update, 0.05 * (1 + np.cos(np.pi * epoch / 4)), rtol=1e-4)
