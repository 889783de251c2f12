"""What a metric is given."""

import dataclasses
from collections.abc import Callable, Mapping

import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Key, PyTree

from jaxmarl_minimax.solvers.certificate import GameSolution


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A run at one evaluation. A metric is a function from this to an array.

    Attributes:
        env: The experiment's environment.
        player: The team that the learner plays.
        tables: What the learner has learnt, as `train` returns it.
        opponent_tables: The same for the opponent, or None. Several are a dictionary by team.
        policies: By team: `[S, A]` probabilities in a Markov game, and otherwise what `match` and
            `rollout` take.
        key: For sampling. It is the same at each evaluation of a run, and training never uses it.
        solution: What `solve_game` gives, or None where there are no tables.
    """

    env: PyTree
    player: str
    tables: PyTree
    opponent_tables: PyTree
    policies: Mapping[str, PyTree]
    key: Key[Array, ""]
    solution: GameSolution | None


Metric = Callable[[Snapshot], ArrayLike]


def split_tables(learnt: Mapping[str, PyTree], player: str, teams: int) -> tuple[PyTree, PyTree]:
    """`tables` and `opponent_tables`, from what each team that learns has learnt."""
    others = {name: tables for name, tables in learnt.items() if name != player}
    return learnt[player], (others if teams > 2 else next(iter(others.values()), None))


def measure(metrics: Mapping[str, Metric], run: Snapshot) -> dict[str, Array]:
    arrays = {}
    for name, metric in metrics.items():
        value = metric(run)
        try:
            arrays[name] = jnp.asarray(value)
        except (TypeError, ValueError) as error:
            kind = type(value).__name__
            raise ValueError(f"the metric {name} must return one array, not a {kind}") from error
    return arrays
