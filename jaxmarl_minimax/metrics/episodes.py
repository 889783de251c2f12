"""Whole episodes of frozen policies, played to score them or to watch them."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.pytree import in_any_run, select
from jaxmarl_minimax.core.retracing import call_current
from jaxmarl_minimax.envs.teams import Environment, Scores, Teams, as_teams
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.metrics.play import (
    Frozen,
    PoliciesLike,
    Position,
    begin,
    checked_policies,
    take_step,
)

DEFAULT_EPISODES = 512
MOST_EPISODES = 2**20
_AGENTS_SCORED, _LEAST_EPISODES = 8192, 8
_AGENTS_AT_ONCE = {"cpu": 1024, "default": 2**20}  # a CPU is fastest within its cache
_EVALUATION_STREAM = 2**32 - 2  # out of reach of the streams that a run splits from its key


class Outcome(NamedTuple):
    """An episode so far. Rewards are means over each team's agents.

    Attributes:
        total: Each team's total reward.
        payoff: The same, discounted if the environment has a discount.
        length: The steps taken.
        terminated: Whether the episode has come to its own end.
        over: Whether it has ended in any way.
    """

    total: dict[str, Float[Array, "*episodes"]]
    payoff: dict[str, Float[Array, "*episodes"]]
    length: Int[Array, "*episodes"]
    terminated: Bool[Array, "*episodes"]
    over: Bool[Array, "*episodes"]


class Frame(NamedTuple):
    """A state, and the step that led to it. Where none did, actions and rewards are 0."""

    state: PyTree
    actions: dict[str, Int[Array, "..."]]
    rewards: dict[str, Float[Array, "..."]]


def evaluate(
    env: Environment,
    policy: PoliciesLike,
    episodes: int | None = None,
    seed: checks.Seed = 0,
    *,
    player: str | None = None,
) -> Scores:
    """Score policies on episodes that no run trains or validates on.

    Args:
        env: Any environment, which need not be the one that the policy was trained in.
        policy: A trained policy, a function, `"random"`, or one of the environment's baselines,
            such as the pursuit's `"scripted"`. For several teams, a dictionary of those.
        episodes: How many. By default 512, or fewer for over 16 agents.
        seed: Which: a whole number, or a JAX key.
        player: Whose `return` it is. By default the first team's.

    Returns:
        An agent's mean `return`, each team's as `{team}_return` where there are several, and the
        environment's own scores.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> policies = {"row": [1.0, 0.0], "col": [0.0, 1.0]}
        >>> jm.evaluate(jm.make("matching-pennies"), policies, episodes=8)["return"].item()
        -1.0
    """
    teams = as_teams(env)
    episodes = default_episodes(teams) if episodes is None else episodes
    key = evaluation_key(episodes, seed)
    checks.check_choice("player", player := player or teams.names[0], teams.names)
    return call_current(
        score, teams, checked_policies(teams, policy), key, episodes=episodes, player=player
    )


@functools.partial(jax.jit, static_argnames=("episodes", "player"))
def score(
    env: Teams, policies: Mapping[str, Frozen], key: Key[Array, ""], episodes: int, player: str
) -> Scores:
    """An agent's mean return, which a two-player game discounts, and the environment's scores."""
    env = env.for_scoring()
    outcome, _, measured = play(env, policies, key, episodes, lambda x: env.measure(x.state))
    returns = outcome.payoff if env.two_player else outcome.total
    each = env.names if len(env.names) > 1 and not env.two_player else ()
    scores = {"return": returns[player].mean()} | {f"{x}_return": returns[x].mean() for x in each}
    return scores | env.summarise(measured)


def play(
    env: Teams,
    policies: Mapping[str, Frozen],
    key: Key[Array, ""],
    episodes: int,
    watch: Callable[[Frame], PyTree],
    horizon: int | None = None,
) -> tuple[Outcome, PyTree, PyTree]:
    """Each episode's outcome, and what `watch` makes of its first frame and of each later one."""
    teams, discount = env.teams, 1 if env.discount is None else env.discount
    idle = {name: jnp.zeros(team.agents, jnp.int32) for name, team in teams.items()}
    unpaid = {name: jnp.zeros(team.agents) for name, team in teams.items()}
    Carry = tuple[Position, Outcome]

    def wait(carry: Carry, key: Key[Array, ""]) -> tuple[Carry, PyTree]:
        return carry, (idle, unpaid)

    def move(carry: Carry, key: Key[Array, ""]) -> tuple[Carry, PyTree]:
        position, so_far = carry
        step, actions, position = take_step(env, policies, key, position, {})
        paid, weight = jax.tree.map(jnp.mean, step.reward), discount**so_far.length
        outcome = Outcome(
            jax.tree.map(jnp.add, so_far.total, paid),
            jax.tree.map(lambda payoff, x: payoff + weight * x, so_far.payoff, paid),
            so_far.length + 1,
            step.all_terminated,
            step.over,
        )
        return select(so_far.over, wait(carry, key), ((position, outcome), (actions, step.reward)))

    def advance(carry: Carry, key: Key[Array, ""]) -> tuple[Carry, PyTree]:
        carry, moved = lax.cond(in_any_run(~carry[1].over), move, wait, carry, key)
        return carry, watch(Frame(carry[0].state, *moved))

    def episode(key: Key[Array, ""]) -> tuple[Outcome, PyTree, PyTree]:
        start_key, play_key = random.split(key)
        position, zeros = begin(env, policies, start_key), dict.fromkeys(teams, jnp.zeros(()))
        start = position, Outcome(zeros, zeros, jnp.int32(0), jnp.bool(False), jnp.bool(False))
        end, watched = lax.scan(advance, start, random.split(play_key, horizon or env.horizon))
        return end[1], watch(Frame(position.state, idle, unpaid)), watched

    # Equal groups, the last filled out with further episodes, so that one program plays them all.
    at_once = _AGENTS_AT_ONCE.get(jax.default_backend(), _AGENTS_AT_ONCE["default"])
    groups = -(-episodes // max(at_once // env.agents, 1))
    played = lax.map(jax.vmap(episode), random.split(key, (groups, -(-episodes // groups))))
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:episodes], played)


def own_score_names(env: Teams) -> list[str]:
    """What the environment's `summarise` gives."""

    def scores(env: Teams, key: Key[Array, ""]) -> Scores:
        at_random = dict.fromkeys(env.names)
        return env.summarise(play(env, at_random, key, 1, lambda x: env.measure(x.state))[2])

    env = env.for_scoring()
    measures = jax.eval_shape(lambda key: env.measure(env.reset(key)), jax.random.key(0))
    return [] if measures is None else list(jax.eval_shape(scores, env, jax.random.key(0)))


def evaluation_key(episodes: int, seed: checks.Seed) -> Key[Array, ""]:
    """The key of a user's episodes, once their number and seed are checked."""
    checks.check_count("episodes", episodes, 1, MOST_EPISODES)
    return random.fold_in(checks.seed_key(seed), jnp.uint32(_EVALUATION_STREAM))


def default_episodes(env: Teams) -> int:
    return min(max(_AGENTS_SCORED // env.agents, _LEAST_EPISODES), DEFAULT_EPISODES)
