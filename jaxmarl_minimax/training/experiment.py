"""An environment and its players."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent
from jaxmarl_minimax.core.pytree import (
    Number,
    as_pytree,
    assign,
    by_path,
    derived,
    from_paths,
    frozen,
    static,
)
from jaxmarl_minimax.core.retracing import watch_code
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import Environment, as_teams, team_names
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.learners.tabular.fixed import FixedPlayer
from jaxmarl_minimax.learners.tabular.player import Learner, Player
from jaxmarl_minimax.metrics import exact, on_request
from jaxmarl_minimax.metrics.episodes import MOST_EPISODES, own_score_names
from jaxmarl_minimax.metrics.snapshot import Metric
from jaxmarl_minimax.solvers.bellman import may_be_slow
from jaxmarl_minimax.training.players import (
    Checked,
    Opponent,
    checked_learner,
    checked_opponents,
)
from jaxmarl_minimax.training.tabular_job import TabularJob
from jaxmarl_minimax.training.team_job import TeamJob

DEFAULT_RESTART = 0.005

Arrays = Mapping[str, Array | np.ndarray | np.number | np.bool]


@frozen
class Experiment:
    """What `train` and `sweep` run: an environment, a learner, and its opponents.

    Attributes:
        env: A `MarkovGame`, a `ZeroSumEnv`, a `SwarmEnv` or a `TeamEnv`.
        learner: Whose policy is scored: an `Agent`, or in a `MarkovGame` a tabular `Learner`. By
            default `MinimaxQ` there, `PPO` in a `ZeroSumEnv` or an adversarial `TeamEnv`, and
            otherwise `SharedDQN`.
        opponent: `"self"`, a second learner with the same settings and its own parameters; another
            learner; `"random"`; or a fixed policy, as `evaluate` takes one. A dictionary of those
            gives each team its own, and `"self"` to the teams that it leaves out.
        restart: The chance, after each step, of cutting a two-player game short to begin a new one:
            by default 0.005, or 0.04 for `PPO` in a `MarkovGame`. It frees learners from states
            that they cannot leave, and does not bias their targets.
        episodes: How many to play for each score, where there is no exact one.
        metrics: Further learning curves by name, each a function from a run to an array. The run
            has `env`, `player`, `tables`, `opponent_tables`, `policies`, `solution` and `key`.
            In a `NumberedGame`, `["exploitability"]` asks for the exact one.
        player: The team that the learner plays. By default the first: in a game, the rows.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> def q_error(run):
        ...     return abs(run.tables.q - run.solution.q).max()
        >>> game, metrics = jm.make("soccer"), {"q_error": q_error}
        >>> experiment = jm.Experiment(game, jm.MinimaxQ(), jm.QLearning(), metrics=metrics)
        >>> {team: type(x).__name__ for team, x in experiment.players.items()}
        {'row': 'MinimaxQ', 'col': 'QLearning'}
    """

    env: PyTree
    learner: Learner | Agent
    opponent: Checked | dict[str, Checked]
    restart: Number | None
    episodes: int | None = static()
    metrics: dict[str, Metric] | None
    player: str | None = static()
    slow: bool = derived()  # whether scores may need a direct method, and so a call to the host

    # A policy can be rebuilt without these, which may be code that the results do not hold.
    training_only = ("metrics",)
    before_added = ("episodes", None), ("metrics", None), ("player", None)

    def __init__(
        self,
        env: Environment,
        learner: Learner | Agent | None = None,
        opponent: Opponent = "self",
        restart: Number | None = None,
        episodes: int | None = None,
        metrics: Mapping[str, Metric | str] | Sequence[str] | None = None,
        player: str | None = None,
    ) -> None:
        names, has_tables = team_names(env), isinstance(env, MarkovGame)
        learner = checked_learner(learner, env)
        checks.check_choice("player", own := names[0] if player is None else player, names)
        if len(names) == 1 and not (opponent is None or str(opponent) == "self"):
            raise ValueError("a swarm has no opponent: it is one team")
        if has_tables or as_teams(env).two_player:
            own_default = getattr(learner, "markov_game_restart", DEFAULT_RESTART)
            if restart is None:
                restart = own_default if has_tables else DEFAULT_RESTART
            checks.check_number("restart", restart, 0, 1)
        elif restart is not None:
            raise ValueError("restart is for two-player games: other episodes end at their horizon")
        if episodes is not None:
            if has_tables:
                raise ValueError("a MarkovGame is scored exactly, so it takes no episodes")
            checks.check_count("episodes", episodes, 1, MOST_EPISODES)
        slow = isinstance(env, MarkovGame) and may_be_slow(env)
        assign(
            self,
            env=env,
            learner=learner,
            opponent=checked_opponents(opponent, env, [name for name in names if name != own]),
            restart=restart,
            episodes=episodes,
            metrics=_checked_metrics(metrics, env),
            player=player,
            slow=checks.is_traced(slow) or bool(slow),
        )
        watch_code(self)

    @property
    def team(self) -> str:
        """The team that the learner plays."""
        return self.player or team_names(self.env)[0]

    @property
    def players(self) -> dict[str, Checked]:
        """Who plays each team."""
        names, opponent = team_names(self.env), self.opponent
        given = opponent if isinstance(opponent, dict) else dict.fromkeys(names, opponent)
        given = given | {self.team: None}
        return {name: self.learner if given.get(name) is None else given[name] for name in names}

    @property
    def job(self) -> TabularJob | TeamJob:
        """What does the work of the methods below. Tables alone are trained in one kernel."""
        players, player, metrics = self.players, self.team, self.metrics or {}
        tabular = {name: x for name, x in players.items() if isinstance(x, Player)}
        if len(tabular) == len(players) and self.restart is not None:
            return TabularJob(self.env, tabular, player, self.restart, metrics, self.slow)
        return TeamJob(self.env, players, player, self.restart, self.episodes, metrics, self.slow)

    @property
    def updates_per_step(self) -> float:
        """How many learners each step updates, on average."""
        return self.job.updates_per_step

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """Names for the axes of the built-in metrics that are not scalars."""
        built_in = exact.AXES if isinstance(self.env, MarkovGame) else {}
        return {name: axes for name, axes in built_in.items() if name not in (self.metrics or {})}

    @property
    def may_be_nan(self) -> tuple[str, ...]:
        """Metrics that a sound run may lack, such as a mean over no episodes."""
        if isinstance(self.env, MarkovGame):
            return *exact.MAY_BE_ENDLESS, *(self.metrics or {})
        listed = getattr(self.env, "may_be_nan", None)
        own = own_score_names(as_teams(self.env)) if listed is None else listed
        return *(name for name in own if name != "return"), *(self.metrics or {})

    def prepare(self) -> PyTree:
        """The context: what all seeds share, such as the game's exact solution."""
        return self.job.prepare()

    def init(
        self, context: PyTree, key: Key[Array, ""], start: Mapping[str, Array] | None = None
    ) -> PyTree:
        """`start` has an earlier run's `policies` and `tables`, which the learner's must fit.

        An opponent that they do not fit starts afresh.
        """
        job = self.job
        run: PyTree = job.init(context, key)
        if start is None:
            return run
        params = {}
        for name, like in job.params(run).items():
            try:
                params[name] = self._restored(name, like, start)
            except ValueError as error:
                if name == job.player:
                    raise ValueError(f"init does not fit this learner: {error}") from None
        return job.warm_start(context, run, params)

    def check_start(self, start: Arrays) -> None:
        """Tables hold a policy, which would go on taking actions that are now illegal."""
        for side in self._tabular_learners():
            legal, policy = getattr(self.env, f"{side}_legal"), np.asarray(start.get(side, ()))
            if policy.shape == legal.shape and (policy[~np.asarray(legal)] > 0).any():
                raise ValueError(
                    f"init's {side} policy takes actions that are illegal in this game"
                )

    def advance(self, context: PyTree, run: PyTree, clock: Clock, stop: Int[Array, ""]) -> PyTree:
        """Play from `clock.step` to `stop`. How a run is cut into calls does not change it."""
        return self.job.advance(context, run, clock, stop)

    def evaluate(self, context: PyTree, run: PyTree) -> tuple[PyTree, dict[str, Array]]:
        """The run, and its metrics now."""
        return self.job.evaluate(context, run)

    def policies(self, run: PyTree) -> dict[str, Array]:
        """A Markov game's two policies, and each network's weights."""
        job = self.job
        agents = [name for name, player in job.players.items() if isinstance(player, Agent)]
        params = job.params(run) if agents else {}
        return job.policy_tables(run) | self.as_kept({x: params[x] for x in agents})

    def as_kept(self, params: Mapping[str, PyTree]) -> dict[str, Array]:
        """Teams' parameters, under the names that they have in `policies`."""
        return by_path({self._prefix(name): x for name, x in params.items()})

    def tables(self, run: PyTree) -> dict[str, Array]:
        """What tabular learners need for a warm start."""
        sides = self._tabular_learners()
        params = self.job.params(run) if sides else {}
        return flat_tables({side: params[side] for side in sides})

    def policy(self, policies: Arrays, player: str | None = None) -> PyTree:
        """A team's policy, from what one run kept.

        Args:
            policies: The `policies` that `train` returned.
            player: Which team's. By default the learner's.

        Returns:
            `[S, A]` probabilities in a `MarkovGame`, and otherwise a `Policy`. A team that did not
            learn gives what it was given.
        """
        job = self.job
        checks.check_choice("player", name := job.player if player is None else player, job.players)
        if isinstance(job, TabularJob) or isinstance(self.env, MarkovGame):
            return policies[name]
        agent = job.players[name]
        if not isinstance(agent, Agent):
            return "random" if isinstance(agent, FixedPlayer) else agent
        params = self._restored(name, job.param_shapes(name), policies)
        return Policy.of(agent, as_teams(self.env), name, params)

    def _tabular_learners(self) -> list[str]:
        players = self.players.items()
        return [k for k, x in players if isinstance(x, Player) and not isinstance(x, FixedPlayer)]

    def _prefix(self, name: str) -> str:
        """What a team's kept parameters are named under."""
        if isinstance(self.players[name], Player):
            return _tables_prefix(name)
        return "network" if name == next(iter(self.players)) else f"{name}_network"

    def _restored(self, name: str, like: PyTree, kept: Arrays) -> PyTree:
        prefix = self._prefix(name)
        if jax.tree.leaves(like) and not any(path.split("/")[0] == prefix for path in kept):
            kind = "tables" if prefix == _tables_prefix(name) else "network"
            raise ValueError(f"that run kept no {kind} for {name}")
        found = from_paths({prefix: like}, kept)[prefix]
        return jax.tree.map(lambda x, old: jnp.asarray(x, old.dtype), found, like)


def flat_tables(by_side: Mapping[str, PyTree]) -> dict[str, Array]:
    return by_path({_tables_prefix(side): tables for side, tables in by_side.items()})


def _tables_prefix(side: str) -> str:
    return f"{side}_tables"


def _checked_metrics(metrics: object, env: PyTree) -> dict[str, Metric] | None:
    if metrics is None:
        return None
    if isinstance(metrics, list | tuple) and all(isinstance(name, str) for name in metrics):
        metrics = {name: name for name in metrics}
    if not isinstance(metrics, Mapping):
        raise ValueError(
            "metrics must be a dictionary from names to functions of a run, or a list of some of"
            f" {', '.join(on_request.METRICS)}"
        )
    named = [(name, metric) for name, metric in metrics.items() if isinstance(metric, str)]
    metrics = {k: x for k, x in metrics.items() if not isinstance(x, str)} | on_request.requested(
        named, env
    )
    for name, metric in metrics.items():
        if not isinstance(name, str) or not name or not callable(metric):
            raise ValueError(f"metrics must map names to functions, not {name!r} to {metric!r}")
    return {name: as_pytree(metric) for name, metric in metrics.items()}
