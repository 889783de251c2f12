import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmarl_minimax as jm

STEP = [(-1, 0), (1, 0), (0, 1), (0, -1), (0, 0)]


def play(pitch, goal_rows, cells, holder, actions, first):
    """The rules, one move at a time. Returns the goal, or the position that follows."""
    cells = list(cells)
    for mover in (first, 1 - first):
        target = tuple(np.add(cells[mover], STEP[actions[mover]]))
        if target == cells[1 - mover]:
            holder = 1 - mover
        elif target in pitch:
            cells[mover] = target
        elif mover == holder and target[0] in goal_rows and actions[mover] == (3, 2)[mover]:
            return (1, -1)[mover]
    return (*cells, holder)


@pytest.mark.parametrize(
    ("rows", "cols", "goal_rows"), [(4, 5, [1, 2]), (5, 3, [1, 2, 3]), (1, 2, [0])]
)
def test_the_tables_follow_the_rules(rows, cols, goal_rows):
    game, pitch = jm.make("soccer", rows=rows, cols=cols), list(np.ndindex(rows, cols))
    states = [(a, b, holder) for a, b in itertools.permutations(pitch, 2) for holder in (0, 1)]
    reward, successor, terminal = map(np.asarray, (game.reward, game.successor, game.terminal))
    assert reward.shape == (len(states), 5, 5, 2)
    for index in np.ndindex(reward.shape):
        *cells, holder = states[index[0]]
        tabled = reward[index] if terminal[index] else states[successor[index]]
        assert tabled == play(pitch, goal_rows, cells, holder, index[1:3], index[3])
    assert not reward[~terminal].any()
    if (rows, cols) == (4, 5):
        starts = [states[i] for i in np.flatnonzero(game.initial)]
        assert starts == [((1, 3), (2, 1), 0), ((1, 3), (2, 1), 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cols": 1}, "cols must be"),
        ({"rows": 2.5}, "rows must be"),
        ({"rows": 99, "cols": 99}, "700"),
        ({"row": 3}, "did you mean 'rows'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jm.make("soccer", **options)


def test_a_subclass_of_large_soccer_keeps_its_rules_in_training():
    @jm.frozen
    class Costly(type(jm.make("large-soccer"))):
        cost: float = 0.0

        def observe(self, state):
            return state.holder[None]

        def step(self, key, state, row, col):
            step = super().step(key, state, row, col)
            return step._replace(reward=step.reward - self.cost)

    (env,), key, stand = Costly(4, 5, cost=0.25).for_training(), jax.random.key(0), jnp.int32(4)
    state = env.reset(key)
    assert env.observe(state).shape == (1,)
    assert env.step(key, state, stand, stand).reward == -0.25
