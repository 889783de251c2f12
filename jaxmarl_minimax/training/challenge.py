"""Scoring a policy where no exact best response can be had, by training an opponent against it."""

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent
from jaxmarl_minimax.core.retracing import call_current
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import Environment, Scores, as_teams
from jaxmarl_minimax.learners.catalogue import default_challenger
from jaxmarl_minimax.learners.tabular.player import Learner
from jaxmarl_minimax.metrics.episodes import DEFAULT_EPISODES, evaluation_key
from jaxmarl_minimax.metrics.match import outcomes, wins_and_losses
from jaxmarl_minimax.metrics.play import PolicyLike, checked_policies
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.train import train

DEFAULT_STEPS = 20_000


def challenge(
    env: Environment,
    policy: PolicyLike,
    steps: int = DEFAULT_STEPS,
    *,
    player: str | None = None,
    learner: Agent | Learner | None = None,
    episodes: int = DEFAULT_EPISODES,
    horizon: int | None = None,
    seed: checks.Seed = 0,
) -> Scores:
    """Train the other teams against `policy`, and play fresh games against them.

    A better challenger may exist, so the game's value less `value` is at most the policy's
    exploitability, up to sampling error.

    Args:
        env: Any environment with two teams or more.
        policy: As `evaluate` takes one.
        steps: How long the challenger trains.
        player: Whose policy it is. By default the first team's: in a game, the row player's.
        learner: The challenger. By default a `SharedDQN` with two layers of 128.
        episodes: How many games decide the score.
        horizon: The most steps in one. By default the environment's, or 400 in a two-player game,
            which is then a draw.
        seed: For the challenger and the games.

    Returns:
        From the policy's own side: `value`, its mean payoff, discounted if the environment has a
        discount; and `win` and `loss`, the shares of games in which its undiscounted total is above
        and below the challenger's.
    """
    teams, key = as_teams(env), evaluation_key(episodes, seed)
    checks.check_choice("player", player := player or teams.names[0], teams.names)
    checks.check_count("horizon", horizon := teams.horizon if horizon is None else horizon)
    checks.check_count("steps", steps)
    if not (others := [name for name in teams.names if name != player]):
        raise ValueError("a lone team has nobody to challenge it: score its policy by evaluate")
    experiment = Experiment(
        env,
        default_challenger(steps) if learner is None else learner,
        {player: policy},
        restart=1 / horizon if teams.zero_sum else None,
        episodes=None if isinstance(env, MarkovGame) else episodes,
        player=others[0],
    )
    kept = train(checks.seed_key(seed), experiment, steps, points=1).policies
    policies = {name: experiment.policy(kept, name) for name in teams.names}
    frozen = checked_policies(teams, policies)
    played = call_current(outcomes, teams, frozen, key, episodes=episodes, horizon=horizon)
    win, loss = wins_and_losses(teams, played, player)
    return {"value": played.payoff[player].mean(), "win": win.mean(), "loss": loss.mean()}
