"""What the deep Q-learners share: their settings, and the step from experience to new weights."""

import abc
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Rollout, Team
from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.environment import Network, View
from jaxmarl_minimax.core.pytree import Number, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Rate, check_rate
from jaxmarl_minimax.kernels import native
from jaxmarl_minimax.learners.deep.base import (
    DeepLearner,
    check_only_params,
    dense_network,
    inputs_for,
    pick,
    rate_now,
)
from jaxmarl_minimax.learners.deep.replay import (
    MOST_ROWS,
    Experience,
    Replay,
    Window,
    without_the_dead,
)


class Weights(NamedTuple):
    """The online network's parameters, the target network's, and the optimiser's state."""

    params: PyTree
    target: PyTree
    optimiser: optax.OptState


class TrainState(NamedTuple):
    """`Weights`, and the experience that is kept."""

    params: PyTree
    target: PyTree
    optimiser: optax.OptState
    window: Window
    replay: Replay


@lists_settings
@frozen
class DQN(DeepLearner, abc.ABC):
    """The abstract base of `SharedDQN` and `MinimaxDQN`: deep Q-learning with a target network.

    At each step of a run it adds `parallel` transitions to its replay, and takes one gradient step
    on the squared error between Q and the n-step target

        r[0] + discount r[1] + ... + discount^(n-1) r[n-1] + discount^n backup(next observation)

    A target counts nothing after a termination. After a truncation it counts the value of the true
    last observation. To vary a DQN, subclass one of the two and override `backup`.

    Attributes:
        exploration: The probability of a uniform legal action: a number or a schedule.
        target_rate: The share of the way that the target network moves to the online one each step.
        reward_scale: The network learns Q times this, which should be of the order of 1.
        huber: Whether the loss is Huber's instead of squared error.
        double: Double Q-learning: the online network chooses the next action, and the target
            network values it.
        n_step: How many rewards a target adds up before it bootstraps, up to 32.
        parallel: Transitions a step, rounded to whole parallel environments.
        batch_size: Transitions in each gradient step.
        replay_size: How many of the latest transitions are kept, up to `2**23`.

    Example:
        >>> import jax, jaxmarl_minimax as jm
        >>> @jm.frozen
        ... class SoftDQN(jm.SharedDQN):
        ...     temperature: float = 0.1
        ...     def backup(self, team, view, online, target):
        ...         weights = jax.nn.softmax(online / self.temperature, where=view.legal)
        ...         return (weights * target).sum(-1)
        >>> isinstance(SoftDQN(n_step=1), jm.DQN)
        True

    References:
        - Mnih et al., "Human-level control through deep reinforcement learning", 2015.
        - van Hasselt, Guez and Silver, "Deep reinforcement learning with double Q-learning", 2016.
    """

    exploration: Rate = 0.1
    target_rate: Number = 0.02
    reward_scale: Number = 1.0
    huber: bool = static(default=False)
    double: bool = static(default=True)
    n_step: int = static(default=1)
    parallel: int = static(default=512)
    batch_size: int = static(default=512)
    replay_size: int = static(default=2**18)

    unroll = 1
    # A policy can be rebuilt without these, which may be code that the results do not hold.
    training_only = "optimiser", "learning_rate", "exploration", "max_gradient_norm"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("exploration", self.exploration)
        checks.check_number("target_rate", self.target_rate, 0, 1, above=True)
        checks.check_number("reward_scale", self.reward_scale, 0, above=True)
        checks.check_flag("huber", self.huber)
        checks.check_flag("double", self.double)
        checks.check_count("n_step", self.n_step, 1, 32)
        for name in ("parallel", "batch_size", "replay_size"):
            checks.check_count(name, getattr(self, name), 1, MOST_ROWS)
        if self.replay_size < max(self.batch_size, self.parallel):
            raise ValueError(
                f"replay_size is {self.replay_size:,}, which is smaller than a batch: it must hold"
                f" batch_size ({self.batch_size:,}) and parallel ({self.parallel:,}) transitions"
            )

    @abc.abstractmethod
    def q_shape(self, team: Team) -> tuple[int, ...]:
        """The shape of one state's Q-values."""

    @abc.abstractmethod
    def q_index(self, team: Team, step: Rollout) -> Int[Array, "batch"]:
        """Which of its Q-values each transition updates, as an index into the flattened shape."""

    @abc.abstractmethod
    def discount_for(self, team: Team) -> Number:
        """What a step that does not terminate discounts by."""

    @abc.abstractmethod
    def backup(
        self,
        team: Team,
        view: View,
        online: Float[Array, "batch *actions"],
        target: Float[Array, "batch *actions"],
    ) -> Float[Array, "batch"]:
        """The value of each next state: the target Q-values of the play that is best online.

        Args:
            team: The team that learns.
            view: A batch of next observations, with their legal actions.
            online: The online network's Q-values there; or without `double`, the target's.
            target: The target network's.
        """

    def network_for(self, team: Team) -> Network:
        """The user's network, or else the built-in one for this team."""
        if isinstance(self.network, Network):
            return self.network
        return dense_network(team, self.layers, math.prod(self.q_shape(team)))

    def q_values(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch *actions"]:
        """A batch's Q-values, in the rewards' own units."""
        network = self.network_for(team)
        inputs = inputs_for(network, view)
        outputs = network.apply(params, inputs)
        batch, shape = len(jax.tree.leaves(inputs)[0]), self.q_shape(team)
        if outputs.shape != (batch, math.prod(shape)):
            axes = "[batch, actions]" if len(shape) == 1 else "[batch, A, B]"
            checks.check_shape("the network's output", outputs, (batch, *shape), axes)
        return outputs.reshape(batch, *shape) / self.reward_scale

    def chosen_q(
        self, params: PyTree, team: Team, view: View, index: Int[Array, "batch"]
    ) -> Float[Array, "batch"]:
        """Each row's Q-value at its `q_index`."""
        return pick(self.q_values(params, team, view).reshape(len(index), -1), index)

    def init(self, key: Key[Array, ""], team: Team, view: View) -> TrainState:
        """New weights, a target network that equals them, and an empty replay."""
        params = _first_params(self, key, team, jax.tree.map(lambda x: x[:1], view))
        check_only_params(params)
        zeros, stored = jnp.zeros(len(jax.tree.leaves(view)[0])), _compact(view)
        like = Experience(
            stored._replace(legal=None), zeros.astype(jnp.int32), zeros, zeros, stored
        )
        window, replay = Window.empty(like, self.n_step), Replay.empty(like, self.replay_size)
        return TrainState(params, params, self.init_optimiser(params), window, replay)

    def update(
        self, state: TrainState, team: Team, key: Key[Array, ""], rollout: Rollout, clock: Clock
    ) -> TrainState:
        """Store the step's transitions, and take one gradient step on a sample of the replay."""
        window, block = state.window.push(*self._experience(team, rollout))
        # The first n - 1 blocks are padding with no gradient, and the next one replaces them.
        added: Int[Array, ""] = jnp.maximum(clock.step - (self.n_step - 1), 0)
        weight = clock.step >= self.n_step - 1
        replay = state.replay.add(block, added)
        batch = replay.sample(key, self.batch_size, added + 1, self.replay_size)
        view, next_view = (_expanded(team, x) for x in (batch.view, batch.next_view))

        target_q = self.q_values(state.target, team, next_view)
        online_q = self.q_values(state.params, team, next_view) if self.double else target_q
        # What follows the end of an episode need not be a state at all.
        later = jnp.where(batch.discount > 0, self.backup(team, next_view, online_q, target_q), 0)
        target = batch.reward + batch.discount * later

        def loss(params: PyTree) -> Float[Array, ""]:
            error = self.reward_scale * (self.chosen_q(params, team, view, batch.action) - target)
            return weight * (optax.huber_loss(error) if self.huber else error**2).mean()

        gradient = jax.grad(loss)(state.params)
        params, optimiser = self.descend(state.params, gradient, state.optimiser, clock)
        target_params = optax.incremental_update(params, state.target, self.target_rate)
        return TrainState(params, target_params, optimiser, window, replay)

    def learnt(self, state: TrainState) -> Weights:
        """The train state, less the replay."""
        return Weights(state.params, state.target, state.optimiser)

    def warm_start(self, state: TrainState, params: PyTree) -> TrainState:
        """Both networks at `params`, with a new optimiser."""
        return state._replace(params=params, target=params, optimiser=self.init_optimiser(params))

    def exploration_at(self, clock: Clock) -> Float[Array, ""]:
        """The probability of a uniform action now."""
        return rate_now(self.exploration, clock)

    def _experience(self, team: Team, rollout: Rollout) -> tuple[Experience, Bool[Array, "batch"]]:
        """The step's transitions, and which are the last of their episodes."""
        step: Rollout = jax.tree.map(lambda x: x[0], rollout)
        new = Experience(
            _compact(step.view)._replace(legal=None),
            self.q_index(team, step),
            step.reward,
            jnp.where(step.terminated, 0.0, self.discount_for(team)),
            _compact(step.next_view),
        )
        alive = step.view.alive
        if alive is None:
            return new, step.done
        return without_the_dead(new, alive), step.done | ~alive


@native
def _first_params(learner: DQN, key: Key[Array, ""], team: Team, view: View) -> PyTree:
    network = learner.network_for(team)
    return network.init(key, inputs_for(network, view))


def _compact(view: View) -> View:
    """What the replay keeps. A game's state is far smaller than its features, and implies them."""
    return (
        View(view.observation, view.legal) if view.state is None else View(None, state=view.state)
    )


def _expanded(team: Team, stored: View) -> View:
    return stored if stored.state is None else team.view_of(stored.state)
