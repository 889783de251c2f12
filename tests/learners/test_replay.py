import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxmarl_minimax.learners.deep.replay import Experience, Replay, Window


def numbered(numbers):
    return Experience(*[jnp.asarray(numbers)] * 5)


@pytest.mark.parametrize(("block", "capacity"), [(4, 10), (3, 12), (7, 8), (5, 5)])
def test_the_replay_holds_exactly_the_latest_rows_as_it_wraps(block, capacity):
    replay = Replay.empty(numbered(np.zeros(block, int)), capacity)
    sample = jax.jit(Replay.sample, static_argnums=(2, 4))
    for added in range(10):
        stored = (added + 1) * block
        replay = replay.add(numbered(np.arange(stored - block, stored) + 1), added)
        batch = sample(replay, jax.random.key(added), 4000, added + 1, capacity)
        rows, counts = np.unique(batch.action, return_counts=True)
        assert rows.tolist() == list(range(max(stored - capacity, 0) + 1, stored + 1))
        assert counts.max() < 1.5 * counts.min()
        assert all((field == batch.action).all() for field in batch)


@settings(max_examples=25)
@given(n=st.integers(1, 4), endings=st.text(" tx", min_size=5, max_size=9))
def test_n_step_transitions_stop_at_the_end_of_an_episode(n, endings):
    """Step t pays t + 1 and leads to state t + 1. It may terminate (x) or be truncated (t)."""
    window = Window.empty(numbered([0.0]), n)
    for t, ending in enumerate(endings):
        new = Experience(*jnp.array([[t], [t], [t + 1], [0.5 * (ending != "x")], [t + 1]]))
        window, released = window.push(new, jnp.array([ending != " "]))
        if (first := t - n + 1) >= 0:
            last = next((i for i in range(first, t) if endings[i] != " "), t)
            reward = sum(0.5 ** (i - first) * (i + 1) for i in range(first, last + 1))
            discount = 0.5 ** (last - first + 1) * (endings[last] != "x")
            assert np.ravel(released).tolist() == [first, first, reward, discount, last + 1]
