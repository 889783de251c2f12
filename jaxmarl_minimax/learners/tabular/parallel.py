"""A tabular learner as an `Agent`, so that it can face one in parallel environments."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key, PyTree

from jaxmarl_minimax.core.agent import Rollout, Team
from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.sampling import draw
from jaxmarl_minimax.kernels import kernel, read
from jaxmarl_minimax.learners.tabular.planning import plan_if_due
from jaxmarl_minimax.learners.tabular.player import Learner, Player, Seat, Transition


class TrainState(NamedTuple):
    params: PyTree


@frozen
class TabularAgent:
    """It acts in every environment from the same tables, and then learns from each in turn."""

    player: Player
    seat: Seat
    parallel: int = static()

    unroll = 1

    def init(self, key: Key[Array, ""], team: Team, view: View) -> TrainState:
        return TrainState(self.player.init(key, self.seat))

    def act(
        self, state: TrainState, team: Team, key: Key[Array, ""], view: View, clock: Clock
    ) -> tuple[Int[Array, "batch"], None]:
        behaviour = jax.vmap(lambda at: self.player.behaviour(state.params, self.seat, at, clock))
        return draw(key, behaviour(view.state)), None

    def update(
        self, state: TrainState, team: Team, key: Key[Array, ""], rollout: Rollout, clock: Clock
    ) -> TrainState:
        step: Rollout = jax.tree.map(lambda x: x[0], rollout)
        (other,) = step.other_actions.values()
        discount = jnp.where(step.terminated, 0.0, self.seat.discount)
        played = Transition(
            step.view.state, step.action, other[:, 0], step.reward, discount, step.next_view.state
        )
        tables = _learn_from_each(state.params, self, played, clock, jnp.int32(len(discount)))
        return TrainState(plan_if_due(self.player, tables, self.seat, clock))

    def policy(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch A"]:
        return self.player.policy(params, self.seat)[view.state]

    def values(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch"] | None:
        return self.player.values(params)[view.state] if isinstance(self.player, Learner) else None

    def learnt(self, state: TrainState) -> PyTree:
        return state.params


@kernel
def _learn_from_each(
    tables: PyTree, agent: TabularAgent, played: Transition, clock: Clock, count: Int[Array, ""]
) -> PyTree:
    def learn(i: Array, tables: PyTree) -> PyTree:
        transition = jax.tree.map(lambda column: read(column, i), played)
        return agent.player.update(tables, agent.seat, transition, clock)

    return lax.fori_loop(jnp.int32(0), count, learn, tables)
