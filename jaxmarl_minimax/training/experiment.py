"""An environment and its players."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import SwarmEnv, ZeroSumEnv, refuse_masked_swarm
from jaxmarl_minimax.core.fingerprint import watch_code
from jaxmarl_minimax.core.pytree import assign, derived, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Number
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.learners.deep.minimax_dqn import MinimaxDQN
from jaxmarl_minimax.learners.deep.shared_dqn import SharedDQN
from jaxmarl_minimax.learners.tabular.fixed import FixedPlayer
from jaxmarl_minimax.learners.tabular.minimax_q import MinimaxQ
from jaxmarl_minimax.learners.tabular.player import Learner, Player
from jaxmarl_minimax.metrics.episodes import score
from jaxmarl_minimax.solvers.bellman import may_be_slow
from jaxmarl_minimax.solvers.response import as_policy
from jaxmarl_minimax.training.duel import DuelLoop
from jaxmarl_minimax.training.swarm import SwarmLoop
from jaxmarl_minimax.training.tabular import TabularLoop

DEFAULT_RESTART = 0.005


@frozen
class Experiment:
    """A learner in an environment. In a two-player game it takes the rows, against an opponent.

    Attributes:
        env: A `MarkovGame`, a `ZeroSumEnv` or a `SwarmEnv`.
        learner: Whose policy is scored. By default `MinimaxQ`, `MinimaxDQN` or `SharedDQN`, for
            those three kinds of environment.
        opponent: `"self"`, a second learner with the same settings and its own tables; `"random"`;
            a fixed policy, `[S, B]` or `[B]`; or another learner.
        restart: The chance, after each step, of cutting a two-player game short to begin a new one:
            0.005 by default. It frees learners from states that they cannot leave, and does not
            bias their targets.
        episodes: How many to play for each score, where there is no exact one.
    """

    env: Any
    learner: Any
    opponent: Any
    restart: Number | None
    episodes: int | None = static()
    slow: bool = derived()  # whether scores may need a direct method, and so a call to the host

    def __init__(
        self,
        env: MarkovGame | ZeroSumEnv | SwarmEnv,
        learner: Learner | MinimaxDQN | SharedDQN | None = None,
        opponent: Player | MinimaxDQN | str | ArrayLike | Sequence[Any] | None = "self",
        restart: Number | None = None,
        episodes: int | None = None,
    ) -> None:
        learner = _learner(learner, env)
        if isinstance(learner, SharedDQN):
            if restart is not None or not (opponent is None or str(opponent) == "self"):
                raise ValueError(
                    "a swarm has no opponent and no restart: those are for two players"
                )
            opponent = None
        else:
            opponent = _opponent(opponent, env)
            restart = DEFAULT_RESTART if restart is None else restart
            checks.check_number("restart", restart, 0, 1)
        if episodes is not None:
            if isinstance(env, MarkovGame):
                raise ValueError("a MarkovGame is scored exactly, so it takes no episodes")
            checks.check_count("episodes", episodes, 1, 2**20)
        assign(
            self, env=env, learner=learner, opponent=opponent, restart=restart, episodes=episodes
        )
        slow = isinstance(env, MarkovGame) and may_be_slow(env)
        assign(self, slow=checks.is_traced(slow) or bool(slow))
        watch_code(self)

    @property
    def loop(self) -> Any:
        """The loop that suits these players, which does the work of the methods below."""
        if isinstance(self.learner, SharedDQN):
            return SwarmLoop(self.env, self.learner, self.episodes)
        players = self.learner, self.learner if self.opponent is None else self.opponent
        restart: Any = self.restart
        if any(isinstance(player, MinimaxDQN) for player in players):
            return DuelLoop(self.env, *players, restart, self.episodes, self.slow)
        return TabularLoop(self.env, *players, restart, self.slow)

    @property
    def updates_per_step(self) -> int:
        return self.loop.updates_per_step

    @property
    def axes(self) -> dict[str, tuple[str, ...]]:
        return self.loop.axes

    @property
    def may_be_nan(self) -> tuple[str, ...]:
        """Metrics that a sound run may lack, such as a mean over no episodes.

        They are those that the environment lists, or else any of its own scores.
        """
        if hasattr(self.env, "may_be_nan") or not self._has_own_scores:
            return getattr(self.env, "may_be_nan", ())
        scores = jax.eval_shape(lambda env: score(env, None, jax.random.key(0), 1), self.env)
        return tuple(name for name in scores if name != "return")

    @property
    def _has_own_scores(self) -> bool:
        return isinstance(self.learner, SharedDQN) and hasattr(self.env, "summarise")

    def prepare(self) -> Any:
        return self.loop.prepare()

    def init(self, context: Any, key: Key[Array, ""]) -> Any:
        return self.loop.init(context, key)

    def advance(self, context: Any, run: Any, clock: Clock, stop: Int[Array, ""]) -> Any:
        """Play from `clock.step` to `stop`. How a run is cut into calls does not change it."""
        return self.loop.advance(context, run, clock, stop)

    def evaluate(self, context: Any, run: Any) -> tuple[Any, dict[str, Array]]:
        return self.loop.evaluate(context, run)

    def policies(self, run: Any) -> dict[str, Array]:
        return self.loop.policies(run)

    def policy(self, policies: dict[str, Any]) -> Any:
        """The learner's policy, from what one run kept: `[S, A]` odds, or else a function."""
        return self.loop.policy(policies)


def _learner(learner: Any, env: Any) -> Any:
    refuse_masked_swarm(env)
    suited: tuple[Any, ...]
    if isinstance(env, MarkovGame):
        suited = MinimaxQ, Learner, MinimaxDQN
    elif isinstance(env, ZeroSumEnv | SwarmEnv) and not isinstance(env, type):
        suited = (MinimaxDQN,) if isinstance(env, ZeroSumEnv) else (SharedDQN,)
        checks.check_pytree("env", env)
    else:
        raise ValueError(
            f"env must be a MarkovGame, such as make('soccer'), or have the methods of a SwarmEnv"
            f" or a ZeroSumEnv; check_env says what {env!r} lacks"
        )
    if learner is None:
        return suited[0]()
    if isinstance(learner, type) or not isinstance(learner, suited):
        shown = repr(learner) if isinstance(learner, type | str) else type(learner).__name__
        raise ValueError(
            f"learner must be one that suits a {type(env).__name__}, such as"
            f" {suited[0].__name__}(), not {shown}"
        )
    checks.check_pytree("learner", learner)
    return learner


def _opponent(opponent: Any, env: Any) -> Any:
    if isinstance(opponent, str):
        checks.check_choice("opponent", opponent, ["self", "random"])
        return FixedPlayer(None) if opponent == "random" else None
    if isinstance(opponent, type):
        raise ValueError(f"opponent must be an instance, such as MinimaxQ(), not {opponent!r}")
    is_random = isinstance(opponent, FixedPlayer) and opponent.prob is None
    if opponent is None or is_random or isinstance(opponent, MinimaxDQN):
        return opponent
    if not isinstance(env, MarkovGame):
        raise ValueError("in a game with no tables, opponent must be self, random or a MinimaxDQN")
    if isinstance(opponent, SharedDQN):
        raise ValueError("SharedDQN is for swarms; as an opponent, use MinimaxDQN")
    if isinstance(opponent, FixedPlayer):  # made for another game, perhaps
        opponent = opponent.prob
    elif isinstance(opponent, Player):
        checks.check_pytree("opponent", opponent)
        return opponent
    policy = as_policy("opponent", opponent, env.col_legal)
    checks.check_shape("opponent", policy, env.col_legal.shape, "[S, B]")
    return FixedPlayer(policy[0] if jnp.asarray(opponent).ndim == 1 else policy)
