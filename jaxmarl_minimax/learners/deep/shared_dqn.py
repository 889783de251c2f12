"""One Q-network for a whole swarm, trained on every agent's experience."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.environment import SwarmEnv, observation_shape
from jaxmarl_minimax.core.networks import MLP, Compass, Network, check_network
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock, Linear, Number, Ramp, Rate
from jaxmarl_minimax.envs.pursuit.task import Pursuit
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.deep.dqn import DQN, pick


@frozen
class SharedDQN(DQN):
    """Double n-step Q-learning, in which like agents all act from, and teach, one network.

    Attributes:
        network: `"compass"`, the default for the pursuit; `"mlp"`; or a module of your own, from
            `[batch, features]` to `[batch, actions]`.
        discount: From 0 to 1.
        validate_every: After this many steps, and at the end, the network plays the same
            validation episodes, and the best so far is kept. With 0, the last network is.

    The other settings are `DQN`'s.
    """

    learning_rate: Rate = Linear(4e-3, 0.0)
    max_gradient_norm: Number = 5.0
    exploration: Rate = Ramp(1.0, 0.07, 0.1)
    reward_scale: Number = 0.3
    n_step: int = static(default=5)
    replay_size: int = static(default=2**19)
    discount: Number = 0.85
    validate_every: int = static(default=2500)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_network(self.network, ["compass", "mlp"])
        checks.check_number("discount", self.discount, 0, 1)
        checks.check_count("validate_every", self.validate_every, 0)

    def network_for(self, env: SwarmEnv) -> Network:
        if isinstance(self.network, Network):
            return self.network
        if self.network == "compass" and not isinstance(env, Pursuit):
            raise ValueError("the compass network fits only the pursuit; use mlp, or your own")
        if self.network != "mlp" and isinstance(env, Pursuit):
            return Compass(self.hidden or (32, 32))
        return MLP(self.hidden or (64, 64), env.actions)

    def first_params(self, key: Key[Array, ""], env: SwarmEnv) -> Any:
        return self.network_for(env).init(key, jnp.ones(observation_shape(env)))

    def q_values(
        self, params: Any, env: SwarmEnv, inputs: Float[Array, "batch features"]
    ) -> Float[Array, "batch actions"]:
        outputs = self.network_for(env).apply(params, inputs.astype(float))
        checks.check_shape(
            "the network's output", outputs, (len(inputs), env.actions), "[batch, actions]"
        )
        return outputs / self.reward_scale

    def backup(
        self, env: SwarmEnv, inputs: Any, chooser: Float[Array, "batch actions"], judge: Array
    ) -> Float[Array, "batch"]:
        return pick(judge, chooser.argmax(-1))

    def act(
        self,
        params: Any,
        env: SwarmEnv,
        key: Key[Array, ""],
        observations: Float[Array, "batch features"],
        clock: Clock,
    ) -> Int[Array, "batch"]:
        """Epsilon-greedy actions."""
        greedy = self.q_values(params, env, observations).argmax(-1).astype(jnp.int32)
        # A draw that falls below epsilon is uniform there, so it also picks the action.
        scaled = random.uniform(key, greedy.shape) / self.exploration_at(clock)
        return jnp.where(scaled < 1, (scaled * env.actions).astype(jnp.int32), greedy)

    def policy(self, params: Any, env: SwarmEnv) -> "GreedyPolicy":
        return GreedyPolicy(self, env, params)


@frozen
class GreedyPolicy:
    """A function from observations, `[..., features]`, to actions. It is a pytree too."""

    learner: SharedDQN
    env: SwarmEnv
    params: Any

    def __call__(self, observations: Float[ArrayLike, "*batch features"]) -> Int[Array, "*batch"]:
        return _greedy(self, jnp.asarray(observations))

    def q_values(
        self, observations: Float[ArrayLike, "*batch features"]
    ) -> Float[Array, "*batch actions"]:
        inputs, features = jnp.asarray(observations), observation_shape(self.env)[1]
        batch = inputs.shape[:-1]
        checks.check_shape("observations", inputs, (*batch, features), "[..., features]")
        inputs = inputs.reshape(-1, features)
        return self.learner.q_values(self.params, self.env, inputs).reshape(*batch, -1)


@jax.jit
def _greedy(policy: GreedyPolicy, observations: Array) -> Int[Array, "*batch"]:
    return policy.q_values(observations).argmax(-1).astype(jnp.int32)
