import jax.numpy as jnp
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.core.schedules import Clock, rate_at


@pytest.mark.parametrize(
    ("rate", "expected"),
    [(0.3, 0.3), (jm.Linear(1, 0.2), 0.6), (jm.Geometric(1, 0.01), 0.1), (jm.ByVisits(3), 0.25)],
)
def test_halfway_through_a_run_too_long_for_float32_to_count(rate, expected):
    clock = Clock(jnp.int32(10**9), jnp.int32(2 * 10**9))
    assert rate_at(rate, clock, jnp.int32(9)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: jm.MinimaxQ(step_size=0), r"step_size must be a number in \(0, 1\], not 0"),
        (lambda: jm.MinimaxQ(exploration=1.5), r"exploration must be a number in \[0, 1\]"),
        (lambda: jm.MinimaxQ(exploration="0.1"), "not '0.1'"),
        (lambda: jm.MinimaxQ(exploration=lambda step: 0.1), "a number or a schedule"),
        (lambda: jm.MinimaxQ(initial_value=float("nan")), "initial_value"),
        (lambda: jm.Geometric(1, 0), "end"),
        (lambda: jm.ByVisits(-1), "scale"),
    ],
)
def test_bad_rates_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
