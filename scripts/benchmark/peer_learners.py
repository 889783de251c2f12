"""Minimax-Q as others would write it, with the littman preset, against a random opponent.

Each function trains, and returns its updates a second and its last run's Q and V.
"""

import jax
import jax.numpy as jnp
import numpy as np

from scripts.benchmark.peer_solvers import by_linrax
from scripts.benchmark.timing import once, timed

EXPLORATION, LAST_STEP_SIZE = 0.2, 0.01


def in_python(game, steps, maxmin):
    """One call of an LP solver for each update."""
    train = _scalar_loop(game, lambda function: function, maxmin)
    (q, values), seconds = once(train, steps)
    return steps / seconds, q, values


def in_numba(game, steps):
    """A compiled scalar loop, with a float64 simplex after each update and no check on it."""
    import numba

    compiled = numba.njit(fastmath=True, error_model="numpy")
    train = _scalar_loop(game, compiled, compiled(_simplex(*game.reward.shape[1:3])))
    (q, values), _, seconds = timed(train, steps)
    return steps / seconds, q, values


def on_linrax(game, steps, seeds):
    """`vmap` of `scan`."""
    states, rows, cols, _ = game.reward.shape
    # linrax can cycle for ever on tied payoffs, so it gets them with the ties broken.
    jitter = 1e-3 * jax.random.uniform(jax.random.key(0), (rows, cols))

    def pick(draw, probabilities):
        return jnp.minimum((probabilities.cumsum() <= draw).sum(), len(probabilities) - 1)

    def update(tables, inputs):
        (q, values, policy, state), (draws, step_size) = tables, inputs
        a = pick(draws[0], (1 - EXPLORATION) * policy[state] + EXPLORATION / rows)
        joint = state, a, (draws[1] * cols).astype(int)
        outcome = *joint, pick(draws[2], game.prob[joint])
        following, ended = game.successor[outcome], game.terminal[outcome]
        target = game.reward[outcome] + game.discount * ~ended * values[following]
        q = q.at[joint].add(step_size * (target - q[joint]))
        value, strategy = by_linrax(q[state] + jitter)
        following = jnp.where(ended, jnp.searchsorted(starts, draws[3]), following)
        return (q, values.at[state].set(value), policy.at[state].set(strategy), following), None

    def train(key):
        tables = (
            jnp.ones((states, rows, cols)),
            jnp.ones(states),
            jnp.full((states, rows), 1 / rows),
        )
        inputs = jax.random.uniform(key, (steps, 4)), jnp.geomspace(1, LAST_STEP_SIZE, steps)
        return jax.lax.scan(update, (*tables, game.initial.argmax()), inputs)[0][:2]

    starts = game.initial.cumsum()
    keys = jax.random.split(jax.random.key(0), seeds)
    (q, values), _, seconds = timed(jax.jit(jax.vmap(train)), keys)
    return seeds * steps / seconds, q[-1], values[-1]


def _scalar_loop(game, compiled, maxmin):
    states, rows, cols, outcomes = game.reward.shape
    reward, prob, discount = np.array(game.reward), np.array(game.prob), float(game.discount)
    successor = np.where(game.terminal, -1, game.successor).astype(np.int32)
    starts = np.flatnonzero(game.initial)
    start_odds = np.array(game.initial)[starts]

    @compiled
    def pick(draw, probabilities, weight, floor):
        for i in range(len(probabilities) - 1):
            draw -= weight * probabilities[i] + floor
            if draw < 0:
                return i
        return len(probabilities) - 1

    @compiled
    def train(steps):
        q, values = np.ones((states, rows, cols), np.float32), np.ones(states, np.float32)
        policy = np.full((states, rows), 1 / rows, np.float32)
        tableau, labels = np.empty((rows + 1, cols + 1)), np.empty(rows + cols, np.int32)
        state, step_size, decay = -1, 1.0, LAST_STEP_SIZE ** (1 / steps)
        for _ in range(steps):
            if state < 0:
                state = starts[pick(np.random.random(), start_odds, 1.0, 0.0)]  # noqa: NPY002
            a = pick(np.random.random(), policy[state], 1 - EXPLORATION, EXPLORATION / rows)  # noqa: NPY002
            draw = np.random.random() * cols  # noqa: NPY002
            b = int(draw)
            k = pick(draw - b, prob[state, a, b], 1.0, 0.0) if outcomes > 1 else 0
            following = successor[state, a, b, k]
            target = reward[state, a, b, k] + (
                discount * values[following] if following >= 0 else 0
            )
            q[state, a, b] += step_size * (target - q[state, a, b])
            values[state] = maxmin(q[state], policy[state], tableau, labels)
            state, step_size = following, step_size * decay
        return q, values

    return train


def _simplex(rows, cols):
    def maxmin(payoff, strategy, tableau, labels):
        """Maximise sum(y) subject to (payoff + shift) y <= 1. The strategy is the dual."""
        shift = 16.0  # every value in the benchmark's games lies within this of zero
        for i in range(rows):
            for j in range(cols):
                tableau[i, j] = payoff[i, j] + shift
            tableau[i, cols], labels[i], strategy[i] = 1, i, 0
        for j in range(cols):
            tableau[rows, j], labels[rows + j] = -1, -1
        tableau[rows, cols] = 0
        for _ in range(10 * (rows + cols)):
            entering, gain = -1, -1e-12
            for j in range(cols):
                if tableau[rows, j] < gain:
                    entering, gain = j, tableau[rows, j]
            if entering < 0:
                break
            leaving, tightest = 0, 1e300
            for i in range(rows):
                entry = tableau[i, entering]
                if entry > 1e-10 and tableau[i, cols] < tightest * entry:
                    leaving, tightest = i, tableau[i, cols] / entry
            scale = 1 / tableau[leaving, entering]
            tableau[leaving, entering] = 1
            for j in range(cols + 1):
                tableau[leaving, j] *= scale
            for i in range(rows + 1):
                if i != leaving:
                    factor, tableau[i, entering] = tableau[i, entering], 0
                    for j in range(cols + 1):
                        tableau[i, j] -= factor * tableau[leaving, j]
            labels[leaving], labels[rows + entering] = labels[rows + entering], labels[leaving]
        value = 1 / tableau[rows, cols]
        for j in range(cols):
            if labels[rows + j] >= 0:
                strategy[labels[rows + j]] = tableau[rows, j] * value
        return value - shift

    return maxmin
