import math

import numpy as np
import pytest
from scipy import stats

from lidjax.report.intervals import mean_interval, with_interval


@pytest.mark.parametrize("count", [2, 5, 100])
def test_the_interval_is_that_of_a_t_test_on_the_finite_values(count):
    values = np.random.default_rng(count).normal(size=count)
    mean, half = mean_interval([None, *values, math.nan, math.inf])
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    np.testing.assert_allclose([mean - half, mean + half], expected)


def test_one_value_has_no_interval_and_none_has_no_mean():
    np.testing.assert_equal(mean_interval([3.0]), (3.0, math.nan))
    assert with_interval([0.887], scale=100) == "88.7"
    assert with_interval([]) == with_interval([None]) == "–"


def test_the_text_scales_both_numbers():
    # The standard error is 0.01 / √3, and t is 4.303 at two degrees of freedom.
    assert with_interval([0.88, 0.89, 0.90], scale=100, digits=2) == "89.00 ± 2.48"


def test_two_seeds_or_an_impossible_bound_give_the_range():
    assert with_interval([0.88, 0.90], scale=100) == "89.0 (88.0 to 90.0)"
    assert with_interval([1, 1, 7]) == "3.0 ± 8.6"
    assert with_interval([1, 1, 7], bounds=(0, math.inf)) == "3.0 (1.0 to 7.0)"
    assert with_interval([0.9, 1, 1], scale=100, bounds=(0, 1)) == "96.7 (90.0 to 100.0)"
