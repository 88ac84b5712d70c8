import jax
import numpy as np
import pytest

from lidjax.experiments.beyond.calibration import clouds, fit, surveys
from lidjax.experiments.beyond.images import pictures, sets
from lidjax.experiments.beyond.images.transformations import FAMILIES
from lidjax.experiments.beyond.manifolds import points_on
from lidjax.measures.dimension import calibration
from lidjax.measures.dimension.sample import draw_sample
from lidjax.measures.dimension.survey import survey

PHOTOGRAPHS = {pictures.photograph: 1}


def made_up(seed):
    return [clouds.random_cloud(np.random.default_rng([seed, 99]))]


def photographed(seed):
    split = sets.Split(sets.VALIDATION.families, {}, pictures=PHOTOGRAPHS)
    return [
        clouds.Cloud(
            sets.pixels(np.random.default_rng([seed, 99]), split, 600, 3 + seed), 3 + seed, ""
        )
    ]


def test_the_calibration_surveys_a_cloud_as_dimension_does():
    x = points_on("torus", 4, 1000, 0)
    drawn, _ = draw_sample(x, np.ones(len(x), bool), "euclidean")
    found, expected = surveys.survey_of(x), survey(drawn, queries=512)[0]
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("source", "count", "error"), [(made_up, 40, 0.03), (photographed, 12, 0.1)]
)
def test_the_shipped_calibration_fits_clouds_that_it_never_saw(source, count, error, monkeypatch):
    """This fails if the survey or the features change, and the calibration is not regenerated."""
    monkeypatch.setattr(clouds, "MAX_ROWS", 1500)
    features, truths, _, _ = surveys.examples_of(source, range(count))
    value, low, high = np.exp(fit.predictions(calibration.shipped(), features)).T
    assert np.median(abs(value / truths - 1)) < error
    assert np.mean((low <= truths) & (truths <= high)) >= 0.8


@pytest.mark.parametrize("family", FAMILIES)
def test_a_scene_has_as_many_directions_as_numbers(family):
    """Tiny steps from one image span d directions, whatever else is in the batch."""
    rng = np.random.default_rng(0)
    scene = sets.random_scene(rng, sets.Split({family: 1}, {}, pictures=PHOTOGRAPHS), 7)
    z = rng.normal(0, 0.5, (5, 1, 7)) + rng.normal(0, 3e-4, (5, 20, 7))
    images = np.float64(scene(z.reshape(-1, 7))).reshape(5, 20, -1)
    np.testing.assert_allclose(scene(z[0, :2]).reshape(2, -1), images[0, :2], atol=1e-5)
    singular_values = np.linalg.svd(images - images[:, :1], compute_uv=False)
    # A pixel that crosses a kink of the interpolation adds a direction, at some places.
    assert np.median(singular_values[:, 6] / singular_values[:, 7]) > 3


def test_no_family_or_network_is_in_two_parts():
    parts = (sets.CALIBRATION, sets.VALIDATION, sets.TEST)
    assert sorted(name for part in parts for name in part.families) == sorted(FAMILIES)
    assert sorted(name for part in parts for name in part.networks) == sorted(sets.NETWORKS)


@pytest.mark.slow
def test_fitting_learns_the_dimension(monkeypatch, tmp_path):
    monkeypatch.setattr(clouds, "MAX_ROWS", 500)
    features, truths, _, _ = surveys.stored_examples(made_up, 2, tmp_path)
    parameters = fit.with_coverage(fit.fit(features, truths, 1, 500), features, truths)
    value, low, high = np.exp(fit.predictions(parameters, features)).T
    assert np.median(abs(value / truths - 1)) < 0.05
    assert np.mean((low <= truths) & (truths <= high)) == pytest.approx(0.95, abs=0.01)
