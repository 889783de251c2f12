"""Scoring a policy where no exact best response can be had, by training an opponent against it."""

import jax.numpy as jnp

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent
from jaxmarl_minimax.core.retracing import call_current
from jaxmarl_minimax.envs.teams import Environment, Scores, as_teams
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.catalogue import as_challenger, default_challenger
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.learners.tabular.player import Learner
from jaxmarl_minimax.metrics.episodes import DEFAULT_EPISODES, evaluate, evaluation_key
from jaxmarl_minimax.metrics.match import outcomes, wins_and_losses
from jaxmarl_minimax.metrics.play import PolicyLike, checked_policies
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.train import train

DEFAULT_STEPS = 20_000
_TRIAL_EPISODES = 2048
_TRIALS = 2**32 - 3  # a stream apart from those of training and of the scored games


def challenge(
    env: Environment,
    policy: PolicyLike,
    steps: int = DEFAULT_STEPS,
    *,
    player: str | None = None,
    learner: Agent | Learner | None = None,
    init: Policy | None = None,
    episodes: int = DEFAULT_EPISODES,
    horizon: int | None = None,
    seed: checks.Seed = 0,
) -> Scores:
    """Approximate exploitability: train the other teams against `policy`, and play fresh games.

    A better challenger may exist, so up to sampling error:

        the game's value - value  <=  the policy's exploitability

    Args:
        env: Any environment with two teams or more.
        policy: As `evaluate` takes one.
        steps: How long the challenger trains.
        player: Whose policy it is. By default the team that it was trained in, or else the first:
            in a game, the row player.
        learner: The challenger. By default `PPO` in an adversarial `TeamEnv`, and elsewhere a
            `SharedDQN` with two layers of 128.
        init: An opponent to start from, such as the one that `policy` was trained against. The
            challenger is then the strongest of three: that one as it is, that one trained further,
            and one trained from scratch. They are compared on games of their own.
        episodes: How many games decide the score.
        horizon: The most steps in one. By default the environment's, or 400 in a two-player game,
            which is then a draw.
        seed: For the challenger and the games.

    Returns:
        From the policy's own side: `value`, its mean payoff, discounted if the environment has a
        discount; and `win` and `loss`, the shares of games in which its undiscounted total is above
        and below the challenger's. The environment's own scores come with them.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> heads, learner = [1.0, 0.0], jm.QLearning()
        >>> jm.challenge(jm.make("matching-pennies"), heads, 100, learner=learner)["value"].item()
        -1.0

    References:
        Timbers et al., "Approximate exploitability: learning a best response", 2022.
    """
    teams, key = as_teams(env), evaluation_key(episodes, seed)
    if player is None and isinstance(policy, Policy) and policy.team.name in teams.names:
        player = policy.team.name
    checks.check_choice("player", player := player or teams.names[0], teams.names)
    checks.check_count("horizon", horizon := teams.horizon if horizon is None else horizon)
    lineup = challenged(env, policy, player, seed, steps, learner, init, horizon)
    frozen = checked_policies(teams, lineup)
    played = call_current(outcomes, teams, frozen, key, episodes=episodes, horizon=horizon)
    win, loss = wins_and_losses(teams, played, player)
    own = evaluate(env, lineup, episodes, seed) if hasattr(env, "summarise") else {}
    own = {name: x for name, x in own.items() if not name.endswith("return")}
    return own | {"value": played.payoff[player].mean(), "win": win.mean(), "loss": loss.mean()}


def challenged(
    env: Environment,
    policy: PolicyLike,
    player: str,
    seed: checks.Seed,
    steps: int = DEFAULT_STEPS,
    learner: Agent | Learner | None = None,
    init: Policy | None = None,
    horizon: int | None = None,
) -> dict[str, PolicyLike]:
    """Each team's policy: `player`'s as given, and the others' as `challenge` trains them."""
    teams, key = as_teams(env), checks.seed_key(seed)
    horizon = teams.horizon if horizon is None else horizon
    checks.check_count("steps", steps)
    if not (others := [name for name in teams.names if name != player]):
        raise ValueError("a lone team has nobody to challenge it: score its policy by evaluate")
    if init is not None and not (isinstance(init, Policy) and [init.team.name] == others):
        raise ValueError(f"init must be a trained Policy of the one team that faces {player}")

    def trained(learner: Agent | Learner, start: Policy | None) -> dict[str, PolicyLike]:
        restart = 1 / horizon if teams.two_player else None
        experiment = Experiment(env, learner, {player: policy}, restart, player=others[0])
        kept = train(key, experiment, steps, points=1, init=start).policies
        return {name: experiment.policy(kept, name) for name in teams.names}

    def earnings(lineup: dict[str, PolicyLike]) -> float:
        """The plain total counts a late loss in full, and the discounted one an early loss more."""
        frozen, trial = checked_policies(teams, lineup), random.fold_in(key, jnp.uint32(_TRIALS))
        played = call_current(
            outcomes, teams, frozen, trial, episodes=_TRIAL_EPISODES, horizon=horizon
        )
        return float((played.total[player] + played.payoff[player]).mean())

    fresh = trained(default_challenger(env, steps) if learner is None else learner, None)
    if init is None:
        return fresh
    further = trained(as_challenger(init.agent) if learner is None else learner, init)
    return min([fresh, further, {player: policy, others[0]: init}], key=earnings)
