"""One whole run, as a pure function."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key, UInt32

from jaxmarl_minimax.core.fingerprint import with_current_code
from jaxmarl_minimax.core.job import DEFAULT_POINTS, check_experiment, evaluation_steps
from jaxmarl_minimax.core.pytree import frozen
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.training.experiment import Experiment


@frozen
class Training:
    """What one run leaves.

    Attributes:
        step: The steps taken before each point of the learning curves.
        metrics: The curves by name, each with the points as its first axis.
        policies: What a sweep keeps: `row` and `col` for a Markov game, and a network's weights.
        tables: What the learner has learnt: for Minimax-Q, `q`, `values`, `policy` and `visits`;
            for a network, `params`, `target` and `optimiser`.
        opponent_tables: The same for the opponent, or None if it does not learn.
    """

    step: Int[Array, "P"]
    metrics: dict[str, Array]
    policies: dict[str, Array]
    tables: Any
    opponent_tables: Any

    @property
    def row(self) -> Float[Array, "S A"]:
        """The learner's final policy in a Markov game."""
        return self.policies["row"]

    @property
    def col(self) -> Float[Array, "S B"]:
        """The opponent's."""
        return self.policies["col"]


def train(
    key: Key[Array, ""] | UInt32[Array, "2"],
    experiment: Experiment,
    steps: int,
    *,
    points: int | Sequence[int] = DEFAULT_POINTS,
) -> Training:
    """Run one seed. It is pure: `jit` it with `steps` static, and `vmap` it over keys or settings.

    Args:
        key: `jax.random.key(k)` gives seed k of a `sweep`.
        experiment: The game and its players.
        steps: How many joint actions to play; for a network, how many gradient steps to take.
        points: How many times to evaluate, evenly from step 0 to the end; or the steps themselves.

    Example:
        >>> import jax, jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]))
        >>> train(jax.random.key(0), experiment, steps=1000).row.tolist()
        [[0.25, 0.75]]
    """
    check_experiment(experiment)
    if not hasattr(key, "shape"):
        raise ValueError(f"key must be a JAX key, such as jax.random.key(0), not {key!r}")
    with with_current_code(experiment):
        return _train(key, experiment, evaluation_steps(steps, points))


@jax.jit
def _train(key: Array, experiment: Experiment, stops: Int[Array, "P"]) -> Training:
    context = experiment.prepare()

    def reach_point(run: Any, span: tuple[Array, Array]) -> tuple[Any, dict[str, Array]]:
        start, stop = span
        run = experiment.advance(context, run, Clock(start, stops[-1]), stop)
        return experiment.evaluate(context, run)

    starts = jnp.pad(stops[:-1], (1, 0))
    run, metrics = lax.scan(reach_point, experiment.init(context, key), (starts, stops))
    return Training(stops, metrics, experiment.policies(run), *experiment.loop.tables(run))
