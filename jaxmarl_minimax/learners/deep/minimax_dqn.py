"""Minimax-Q with a network in place of the table."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import ZeroSumEnv, action_counts
from jaxmarl_minimax.core.networks import MLP, Embedded, Network, check_network
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock, Geometric, Rate
from jaxmarl_minimax.learners.deep.dqn import DQN, Memory
from jaxmarl_minimax.learners.deep.replay import Experience
from jaxmarl_minimax.learners.tabular.player import Transition, uniform
from jaxmarl_minimax.solvers.certificate import MatrixSolution
from jaxmarl_minimax.solvers.matrix import solve_each_legal

_STATES_AT_ONCE = 1024


@frozen
class MinimaxDQN(DQN):
    """A network gives each state's payoff matrix, and learns towards

        reward + discount * (the value of the matrix game that the target network gives next)

    Attributes:
        network: `"mlp"`, or a module of your own, from `[batch, features]` to `[batch, A, B]` or
            `[batch, A * B]`.

    The other settings are `DQN`'s. The discount is the game's.
    """

    learning_rate: Rate = Geometric(4e-3, 2e-5)
    exploration: Rate = 0.3
    parallel: int = static(default=128)
    double: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_network(self.network, ["mlp"])

    def network_for(self, env: ZeroSumEnv) -> Network:
        if isinstance(self.network, Network):
            return self.network
        hidden, outputs = self.hidden or (64, 64), math.prod(action_counts(env))
        indices = getattr(env, "indices", None)
        return Embedded(indices, hidden, outputs) if indices else MLP(hidden, outputs)

    def first_params(self, key: Key[Array, ""], env: ZeroSumEnv) -> Any:
        return self.network_for(env).init(key, self._seen(env, jax.vmap(env.reset)(key[None])))

    def q_values(self, params: Any, env: ZeroSumEnv, inputs: Any) -> Float[Array, "batch A B"]:
        observations, (rows, cols) = self._seen(env, inputs), action_counts(env)
        outputs = self.network_for(env).apply(params, observations)
        shape = len(observations), rows, cols
        if outputs.shape != (len(observations), rows * cols):
            checks.check_shape("the network's output", outputs, shape, "[batch, A, B]")
        return outputs.reshape(shape) / self.reward_scale

    def backup(
        self, env: ZeroSumEnv, inputs: Any, chooser: Float[Array, "batch A B"], judge: Array
    ) -> Float[Array, "batch"]:
        solution = solve_each_legal(chooser, *jax.vmap(env.legal)(inputs))
        played = solution.row[:, :, None] * solution.col[:, None, :]
        return (played * judge).sum((1, 2)) if self.double else solution.value

    def solve(self, params: Any, env: ZeroSumEnv, states: Any) -> MatrixSolution:
        """The matrix game that the network gives for each of a batch of states, solved."""
        return solve_each_legal(self.q_values(params, env, states), *jax.vmap(env.legal)(states))

    def behaviour(
        self, memory: Memory, env: ZeroSumEnv, states: Any, clock: Clock
    ) -> Float[Array, "worlds A"]:
        exploration, anything = self.exploration_at(clock), uniform(jax.vmap(env.legal)(states)[0])
        maxmin = self.solve(memory.params, env, states).row
        return (1 - exploration) * maxmin + exploration * anything

    def update(
        self,
        memory: Memory,
        env: ZeroSumEnv,
        key: Key[Array, ""],
        played: Transition,
        over: Bool[Array, "worlds"],
        clock: Clock,
    ) -> Memory:
        joint = played.action * action_counts(env)[1] + played.other_action
        new = Experience(played.state, joint, played.reward, played.discount, played.successor)
        return self.learn(memory, env, key, new, over, clock)

    def tabulate(
        self, memory: Memory, env: ZeroSumEnv, states: int
    ) -> tuple[Float[Array, "S A"], Float[Array, "S"]]:
        """The policy and values in every state of a game whose states are indices."""
        solve, every = self.policy(memory.params, env).solve, jnp.arange(states, dtype=jnp.int32)
        solution = lax.map(solve, every, batch_size=_STATES_AT_ONCE)
        return solution.row, solution.value

    def policy(self, params: Any, env: ZeroSumEnv) -> "MaxminPolicy":
        return MaxminPolicy(self, env, params)

    def _seen(self, env: ZeroSumEnv, states: Any) -> Array:
        by_index = isinstance(self.network_for(env), Embedded)
        return states if by_index else jax.vmap(env.observe)(states)


@frozen
class MaxminPolicy:
    """A function from one state to the odds of each action. It is a pytree too."""

    learner: MinimaxDQN
    env: ZeroSumEnv
    params: Any

    def __call__(self, state: Any) -> Float[Array, "A"]:
        return self.solve(state).row

    def solve(self, state: Any) -> MatrixSolution:
        """The state's matrix game, solved. Its `value` is what the learner believes."""
        return _solve_state(self, state)


@jax.jit
def _solve_state(policy: MaxminPolicy, state: Any) -> MatrixSolution:
    states = jax.tree.map(lambda x: jnp.asarray(x)[None], state)
    return jax.tree.map(lambda x: x[0], policy.learner.solve(policy.params, policy.env, states))
