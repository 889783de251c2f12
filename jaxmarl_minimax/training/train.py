"""One whole run, as a pure function."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key, PyTree, UInt32

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.job import DEFAULT_EVALUATIONS, check_experiment, evaluation_steps
from jaxmarl_minimax.core.pytree import frozen, static, unchecked
from jaxmarl_minimax.core.retracing import call_current
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.teams import SIDES
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.metrics.snapshot import split_tables
from jaxmarl_minimax.training.experiment import Experiment, flat_tables
from jaxmarl_minimax.training.team_job import TeamJob, holds_functions


@frozen
class Training:
    """What one run leaves.

    Attributes:
        step: The steps taken before each evaluation.
        metrics: The curves by name, each with the evaluations as its first axis.
        policies: What a sweep keeps: `row` and `col` for a Markov game, and each network's weights.
        tables: What the learner has learnt: for Minimax-Q, `q`, `values`, `policy` and `visits`;
            for a DQN, `params`, `target` and `optimiser`; for another `Agent`, its train state.
        opponent_tables: The same for the opponent, or None if it does not learn. Several
            opponents' are a dictionary by team.
        player: The team that the learner played.
    """

    step: Int[Array, "P"]
    metrics: dict[str, Array]
    policies: dict[str, Array]
    tables: PyTree
    opponent_tables: PyTree
    player: str = static()

    @property
    def row(self) -> Float[Array, "*batch S A"]:
        """The row player's final policy in a Markov game."""
        return self.policies["row"]

    @property
    def col(self) -> Float[Array, "*batch S B"]:
        """The column player's."""
        return self.policies["col"]


def train(
    key: Key[Array, ""] | UInt32[Array, "2"],
    experiment: Experiment,
    steps: int,
    *,
    points: int | Sequence[int] = DEFAULT_EVALUATIONS,
    init: Training | Policy | None = None,
) -> Training:
    """Run one seed. It is pure: `jit` it with `steps` static, and `vmap` it over keys or settings.

    Args:
        key: `jax.random.key(k)` gives seed k of a `sweep`.
        experiment: The game and its players.
        steps: How many joint actions to play; for a network, how many in each parallel environment.
        points: How many times to evaluate, evenly from step 0 to the end; or the steps themselves.
        init: An earlier run, whose tables or weights this one starts from; or a policy, whose
            weights the learner does.

    Returns:
        The learning curves `metrics`, taken at `step`; the final `policies`, which in a Markov game
        are also `row` and `col`; and each side's `tables` and `opponent_tables`.

    Example:
        >>> import jax, jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.MarkovGame.from_matrix([[4, 1], [1, 2]]))
        >>> run = jm.train(jax.random.key(0), experiment, steps=1000)
        >>> [round(p, 3) for p in run.row[0].tolist()], run.metrics["exploitability"].shape
        ([0.25, 0.75], (21,))
    """
    check_experiment(experiment)
    if not hasattr(key, "shape"):
        raise ValueError(f"key must be a JAX key, such as jax.random.key(0), not {key!r}")
    start = None if init is None else _start(experiment, init)
    trained = call_current(_train, key, experiment, evaluation_steps(steps, points), start)
    return _with_usable_functions(trained, experiment)


def _start(experiment: Experiment, earlier: Training | Policy) -> dict[str, Array]:
    if isinstance(earlier, Policy):
        return experiment.as_kept({experiment.team: earlier.params})
    if not isinstance(earlier, Training):
        raise ValueError(
            f"init must be a Policy or what train returned, not a {type(earlier).__name__}"
        )
    other = SIDES[earlier.player == "row"]
    tables = {earlier.player: earlier.tables, other: earlier.opponent_tables}
    start = earlier.policies | flat_tables(tables)
    if not checks.is_traced(experiment, start):
        experiment.check_start(start)
    return start


def _with_usable_functions(trained: Training, experiment: Experiment) -> Training:
    """A function made under `jit`, such as a Flax `TrainState`'s `tx`, holds dead tracers.

    So the trained arrays move into a train state that is made here, from the caller's settings.
    """
    leaves, structure = jax.tree.flatten((trained.tables, trained.opponent_tables))
    if not holds_functions(structure) or not isinstance(job := experiment.job, TeamJob):
        return trained
    fresh = split_tables(job.first_learnt(), job.player, len(job.players))
    tables, opponent_tables = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
    return unchecked(trained, tables=tables, opponent_tables=opponent_tables)


@jax.jit
def _train(
    key: Array, experiment: Experiment, stops: Int[Array, "P"], start: dict[str, Array] | None
) -> Training:
    context = experiment.prepare()

    def train_and_evaluate(
        run: PyTree, span: tuple[Array, Array]
    ) -> tuple[PyTree, dict[str, Array]]:
        step, stop = span
        run = experiment.advance(context, run, Clock(step, stops[-1]), stop)
        return experiment.evaluate(context, run)

    starts = jnp.pad(stops[:-1], (1, 0))
    run, metrics = lax.scan(
        train_and_evaluate, experiment.init(context, key, start), (starts, stops)
    )
    job = experiment.job
    tables = split_tables(job.learnt(run), job.player, len(job.players))
    return Training(stops, metrics, experiment.policies(run), *tables, job.player)
