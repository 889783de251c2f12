"""Independent DQN with shared parameters."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Rollout, Team
from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.environment import Network, View
from jaxmarl_minimax.core.pytree import Number, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Linear, Ramp, Rate
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.deep.base import inputs_for, pick
from jaxmarl_minimax.learners.deep.dqn import DQN, TrainState

_DISCOUNT = 0.85


@lists_settings
@frozen
class SharedDQN(DQN):
    """Independent DQN with shared parameters: one Q-network for all the agents of a team.

    Each agent acts epsilon-greedily on its own observation o, and the network learns from all their
    transitions. With double Q-learning and n-step returns, the target of Q(o, a) is

        r[0] + ... + discount^(n-1) r[n-1] + discount^n Q_target(o', argmax over a' of Q(o', a'))

    Illegal actions are never taken or backed up. The policy that is scored is greedy.

    Attributes:
        network: `"mlp"`; the name of the environment's own, such as the pursuit's `"compass"`; or a
            module from `[batch, features]` to `[batch, actions]`. None is the environment's own if
            it has one, and otherwise the MLP.
        discount: From 0 to 1. None is a two-player game's or a `TeamEnv`'s own, or else 0.85.
        validate_every: After this many steps, and at the end, the network plays the same
            validation episodes, and the best so far is kept. With 0, or if another team learns
            too, the last network is.
        normalise: Whether observations are divided by the environment's `observation_scale`.

    Example:
        >>> import optax, jaxmarl_minimax as jm
        >>> learner = jm.SharedDQN(network="mlp", hidden=(128, 128), optimiser=optax.adamw(1e-3))
        >>> experiment = jm.Experiment(jm.make("pursuit"), learner)

    References:
        - Tan, "Multi-agent reinforcement learning: independent vs. cooperative agents", 1993.
        - van Hasselt, Guez and Silver, "Deep reinforcement learning with double Q-learning", 2016.
    """

    learning_rate: Rate = Linear(4e-3, 0.0)
    max_gradient_norm: Number = 5.0
    exploration: Rate = Ramp(1.0, 0.07, 0.1)
    reward_scale: Number = 0.3
    n_step: int = static(default=5)
    replay_size: int = static(default=2**19)
    discount: Number | None = None
    validate_every: int = static(default=2500)
    normalise: bool = static(default=True)

    before_added = (("normalise", False),)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.discount is not None:
            checks.check_number("discount", self.discount, 0, 1)
        checks.check_count("validate_every", self.validate_every, 0)
        checks.check_flag("normalise", self.normalise)

    def act(
        self, state: TrainState, team: Team, key: Key[Array, ""], view: View, clock: Clock
    ) -> tuple[Int[Array, "batch"], None]:
        """Epsilon-greedy, among the legal actions."""
        greedy = self.policy(state.params, team, view)
        # A draw that falls below epsilon is uniform there, so it also picks the action.
        scaled = random.uniform(key, greedy.shape) / self.exploration_at(clock)
        if view.legal is None:
            anything = (scaled * team.actions).astype(jnp.int32)
        else:
            counts = view.legal.cumsum(-1)
            anything = (counts > (scaled * counts[:, -1])[:, None]).argmax(-1).astype(jnp.int32)
        return jnp.where(scaled < 1, anything, greedy), None

    def policy(self, params: PyTree, team: Team, view: View) -> Int[Array, "batch"]:
        """The greedy legal actions."""
        return _best_legal(self.q_values(params, team, view), view)

    def q_values(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch *actions"]:
        return super().q_values(params, team, team.normalised(view) if self.normalise else view)

    def chosen_q(
        self, params: PyTree, team: Team, view: View, index: Int[Array, "batch"]
    ) -> Float[Array, "batch"]:
        """A network that values each action apart need not work out the others."""
        network = self.network_for(team)
        own_q_values = type(self).q_values is not SharedDQN.q_values
        if own_q_values or not hasattr(network, "apply_to_actions"):
            return super().chosen_q(params, team, view, index)
        inputs = inputs_for(network, team.normalised(view) if self.normalise else view)
        return network.apply_to_actions(params, inputs, index) / self.reward_scale

    def values(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch"]:
        """The largest legal Q-value."""
        q = self.q_values(params, team, view)
        return self.backup(team, view, q, q)

    def backup(
        self,
        team: Team,
        view: View,
        online: Float[Array, "batch actions"],
        target: Float[Array, "batch actions"],
    ) -> Float[Array, "batch"]:
        return pick(target, _best_legal(online, view))

    def q_shape(self, team: Team) -> tuple[int]:
        return (team.actions,)

    def q_index(self, team: Team, step: Rollout) -> Int[Array, "batch"]:
        return step.action

    def discount_for(self, team: Team) -> Number:
        return next(x for x in (self.discount, team.discount, _DISCOUNT) if x is not None)

    def network_for(self, team: Team) -> Network:
        own = self.special_network(team)
        return super().network_for(team) if own is None else own


def _best_legal(q: Float[Array, "batch actions"], view: View) -> Int[Array, "batch"]:
    allowed = q if view.legal is None else jnp.where(view.legal, q, -jnp.inf)
    return allowed.argmax(-1).astype(jnp.int32)
