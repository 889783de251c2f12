"""Minimax-Q with a network in place of the table."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Rollout, Team
from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.environment import View, ZeroSumEnv
from jaxmarl_minimax.core.pytree import Number, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Geometric, Rate
from jaxmarl_minimax.envs.sampling import draw
from jaxmarl_minimax.envs.teams import action_counts
from jaxmarl_minimax.learners.deep.dqn import DQN, TrainState
from jaxmarl_minimax.learners.tabular.player import uniform
from jaxmarl_minimax.solvers.certificate import MatrixSolution
from jaxmarl_minimax.solvers.matrix import solve_each_legal


@lists_settings
@frozen
class MinimaxDQN(DQN):
    """Minimax-Q with a network in place of the table, for a `MarkovGame` or a `ZeroSumEnv`.

    The network gives each state's payoff matrix Q(s). The learner samples that matrix's maxmin
    strategy, and trains Q(s, a, b) towards

        reward + discount * max over p of  min over b' of  sum_a' p(a') Q_target(s', a', b')

    The discount is the game's. With `n_step` above 1, the targets depend on the opponent.

    Attributes:
        network: None or `"mlp"`; or a module of your own, from `[batch, features]` to
            `[batch, A, B]` or `[batch, A * B]`.
        exploring_starts: In a `MarkovGame`, the share of training games that start in a uniformly
            random state. A best response goes where self-play from the start does not.
        smoothing: The policy is the mean of the maxmin strategies with this added to each row in
            turn, in the network's units. It is within that of optimal in the network's matrix, and
            keeps every near-best action, where a small error could make a pure one stall for ever.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.make("large-soccer"), jm.MinimaxDQN(hidden=(128, 128)))

    References:
        Fan, Wang, Xie and Yang, "A theoretical analysis of deep Q-learning", 2020.
    """

    learning_rate: Rate = Geometric(4e-3, 2e-5)
    exploration: Rate = 0.3
    replay_size: int = static(default=2**20)
    double: bool = static(default=False)
    exploring_starts: Number = 0.8
    smoothing: Number = 0.005

    before_added = ("exploring_starts", 0.0), ("smoothing", 0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_number("smoothing", self.smoothing, 0)
        checks.check_number("exploring_starts", self.exploring_starts, 0, 1)
        if isinstance(self.network, str):
            checks.check_choice("network", self.network, ["mlp"])

    def act(
        self, state: TrainState, team: Team, key: Key[Array, ""], view: View, clock: Clock
    ) -> tuple[Int[Array, "batch"], None]:
        """A sample from the maxmin strategy, mixed with uniform exploration."""
        assert view.legal is not None
        maxmin = _solved(team, view, self.q_values(state.params, team, view)).row
        exploration = self.exploration_at(clock)
        return draw(key, (1 - exploration) * maxmin + exploration * uniform(view.legal)), None

    def policy(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch A"]:
        """The smoothed maxmin strategy of each state's matrix."""
        q, bonus = self.q_values(params, team, view), self.smoothing / self.reward_scale
        favoured = q[None] + bonus * jnp.eye(team.actions)[:, None, :, None]
        return jax.vmap(lambda q: _solved(team, view, q).row)(favoured).mean(0)

    def values(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch"]:
        """The value of each state's matrix game."""
        return _solved(team, view, self.q_values(params, team, view)).value

    def backup(
        self,
        team: Team,
        view: View,
        online: Float[Array, "batch A B"],
        target: Float[Array, "batch A B"],
    ) -> Float[Array, "batch"]:
        solution = _solved(team, view, online)
        played = solution.row[:, :, None] * solution.col[:, None, :]
        return (played * target).sum((1, 2)) if self.double else solution.value

    def q_shape(self, team: Team) -> tuple[int, int]:
        return action_counts(_game(team))

    def q_index(self, team: Team, step: Rollout) -> Int[Array, "batch"]:
        (other,) = step.other_actions.values()
        return step.action * self.q_shape(team)[1] + other[:, 0]

    def discount_for(self, team: Team) -> Number:
        return _game(team).discount


def _solved(team: Team, view: View, q: Float[Array, "batch A B"]) -> MatrixSolution:
    return solve_each_legal(q, *jax.vmap(_game(team).legal)(view.state))


def _game(team: Team) -> ZeroSumEnv:
    if team.game is None:
        raise ValueError(
            "MinimaxDQN needs two players who both see the state: a MarkovGame or a ZeroSumEnv."
            " Other teams take a learner such as SharedDQN()"
        )
    return team.game
