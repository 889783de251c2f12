"""Scoring a policy where no exact best response can be had, by training an opponent against it."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jaxtyping import Float

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import ZeroSumEnv
from jaxmarl_minimax.core.pytree import as_pytree
from jaxmarl_minimax.envs.views import Against
from jaxmarl_minimax.learners.deep.shared_dqn import SharedDQN
from jaxmarl_minimax.metrics.episodes import DEFAULT_EPISODES
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.train import train

DEFAULT_STEPS = 20_000


def challenge(
    env: ZeroSumEnv,
    policy: Callable[[Any], Float[Array, "A"]],
    steps: int = DEFAULT_STEPS,
    *,
    episodes: int = DEFAULT_EPISODES,
    horizon: int = 400,
    seed: int = 0,
) -> dict[str, Float[Array, ""]]:
    """Train a Q-network to beat the row player's `policy`, and play fresh games against it.

    A better challenger may exist, so the game's value less `value` is at most the policy's
    exploitability, up to sampling error.

    Args:
        env: A game written as functions.
        policy: A function from a state to the odds of each action.
        steps: How long the challenger trains.
        episodes: How many games decide the score.
        horizon: After this many steps, a game is a draw.
        seed: For the challenger and the games.

    Returns:
        `value`, the policy's mean discounted payoff; and `win` and `loss`, the shares of games that
        end with its undiscounted total above and below zero.
    """
    if not isinstance(env, ZeroSumEnv):
        raise ValueError("env must be a ZeroSumEnv; for a MarkovGame, exploitability is exact")
    checks.check_count("horizon", horizon)
    checks.check_count("seed", seed, 0)
    learner = SharedDQN(
        hidden=(128, 128),
        discount=env.discount,
        reward_scale=1.0,
        n_step=3,
        parallel=256,
        batch_size=256,
        replay_size=2**17,
        validate_every=max(steps // 8, 1),
    )
    task = Experiment(Against(env, as_pytree(policy), horizon), learner, episodes=episodes)
    metrics = train(jax.random.key(seed), task, steps, points=1).metrics
    return {name: metrics[name][-1] for name in ("value", "win", "loss")}
