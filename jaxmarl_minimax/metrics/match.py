"""Two policies against each other: exactly where there are tables, and sampled elsewhere."""

import functools
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Bool, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.retracing import call_current
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import Environment, Teams, as_teams
from jaxmarl_minimax.metrics.episodes import Outcome, evaluation_key, play
from jaxmarl_minimax.metrics.play import Frozen, PolicyLike, checked_policies
from jaxmarl_minimax.solvers import match as exact
from jaxmarl_minimax.solvers.match import Score
from jaxmarl_minimax.solvers.response import as_table

_TABULAR_EPISODES, _SAMPLED_EPISODES = 100_000, 4096
_NEGLIGIBLE_WEIGHT, _LONGEST_HORIZON = 1e-4, 10_000


def match(
    game: Environment,
    row: PolicyLike,
    col: PolicyLike,
    *,
    episodes: int | None = None,
    seed: checks.Seed = 0,
    horizon: int | None = None,
) -> Score:
    """Play `row` against `col`, calling a draw after each step with probability 1 - discount.

    A `MarkovGame` is solved. There leading axes broadcast, so `match(game, rows[:, None], cols)` is
    a cross-play table. Anything else is sampled, and the team with the larger total wins.

    Args:
        game: A `MarkovGame`, a `ZeroSumEnv`, or a `TeamEnv` with two teams.
        row: The first team's policy, as for `evaluate`. In a `MarkovGame` also `[..., S, A]`; or
            `[A]`, the same in every state.
        col: The second team's.
        episodes: How many to sample: 4,096 by default. A `MarkovGame` samples only `win` and
            `loss`, from 100,000, and only if its running totals are too many to list.
        seed: Which episodes: a whole number, or a JAX key.
        horizon: The most steps in a sampled episode. By default a `TeamEnv`'s own. A `ZeroSumEnv`
            is played until the discount leaves a weight of 1e-4, or for 10,000 steps.

    Returns:
        The first team's expected discounted payoff, `value`; the probabilities `win`, `loss` and
        `draw`; `percent_won`, of the games decided; and the expected `length`.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.match(jm.make("matching-pennies"), [1.0, 0.0], [0.75, 0.25]).percent_won.item()
        75.0
    """
    if isinstance(game, MarkovGame):
        if horizon is not None:
            raise ValueError("a MarkovGame is solved, so give it a horizon by with_horizon")
        rows, cols = as_table(game, "row", row), as_table(game, "col", col)
        episodes = _TABULAR_EPISODES if episodes is None else episodes
        return exact.match(game, rows, cols, episodes=episodes, seed=seed)
    env, episodes = as_teams(game), _SAMPLED_EPISODES if episodes is None else episodes
    if len(env.names) != 2:
        raise ValueError(f"a match needs two teams, and this has {len(env.names)}: use evaluate")
    horizon = _default_horizon(env) if horizon is None else horizon
    checks.check_count("horizon", horizon)
    policies, key = checked_policies(env, (row, col)), evaluation_key(episodes, seed)
    played = call_current(outcomes, env, policies, key, episodes=episodes, horizon=horizon)
    return _score(env, played)


@functools.partial(jax.jit, static_argnames=("episodes", "horizon"))
def outcomes(
    env: Teams, policies: Mapping[str, Frozen], key: Key[Array, ""], episodes: int, horizon: int
) -> Outcome:
    return play(env, policies, key, episodes, lambda _: None, horizon)[0]


def wins_and_losses(env: Teams, outcome: Outcome, player: str) -> tuple[Array, Array]:
    """Whether `player`'s total beat every other team's, and whether it fell short of one.

    A two-player game that outlasts the horizon is a draw. One with an illegal action gives NaN.
    """
    others = jnp.stack([total for name, total in outcome.total.items() if name != player])
    lead = outcome.total[player] - others.max(0)
    decided: Bool[ArrayLike, "..."] = outcome.over if env.two_player else True
    win, loss = (jnp.where(jnp.isnan(lead), lead, decided & (x > 0)) for x in (lead, -lead))
    return win, loss


def _score(env: Teams, outcome: Outcome) -> Score:
    """Weighting by the chance that no draw has been called gives what the tables would."""
    first, discount = (
        env.names[0],
        jnp.asarray(1.0 if env.discount is None else env.discount, float),
    )
    reached = discount ** (outcome.length - 1)
    win, loss = ((reached * x).mean() for x in wins_and_losses(env, outcome, first))
    length = jnp.where(discount < 1, (1 - discount * reached) / (1 - discount), outcome.length)
    return Score(outcome.payoff[first].mean(), win, loss, length.mean(), jnp.bool(False))


def _default_horizon(env: Teams) -> int:
    if not env.two_player:
        return env.horizon
    if checks.is_traced(env.discount) or env.discount == 1:
        return _LONGEST_HORIZON
    steps = math.log(_NEGLIGIBLE_WEIGHT) / math.log(env.discount) if env.discount else 1
    return min(math.ceil(steps), _LONGEST_HORIZON)
