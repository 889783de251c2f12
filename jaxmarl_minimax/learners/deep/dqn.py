"""What the deep Q-learners share: their settings, and the step from experience to new weights."""

import abc
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.networks import Network
from jaxmarl_minimax.core.pytree import assign, from_paths, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Linear, Number, Rate, check_rate, rate_at
from jaxmarl_minimax.kernels import native
from jaxmarl_minimax.learners.deep.replay import MOST_ROWS, Experience, Replay, Window


class Learnt(NamedTuple):
    """`params` are the network's, and `target` follows them."""

    params: Any
    target: Any
    optimiser: Any


class Memory(NamedTuple):
    """What a deep learner has learnt, and the experience that it keeps."""

    params: Any
    target: Any
    optimiser: Any
    window: Window
    replay: Replay

    @property
    def learnt(self) -> "Learnt":
        return Learnt(self.params, self.target, self.optimiser)


@frozen
class DQN(abc.ABC):
    """A learner that takes `parallel` transitions, and one gradient step, at each step of a run.

    Attributes:
        network: Anything with `init` and `apply`, such as a Flax module. By default it is chosen
            to suit the environment.
        hidden: The widths of the built-in network's layers.
        optimiser: An Optax optimiser, to replace Adam, `learning_rate` and `max_gradient_norm`.
        learning_rate: A number or a schedule.
        max_gradient_norm: Longer gradients are shortened to this.
        exploration: The chance of a uniform action, or a schedule.
        target_rate: The share of the way that the target network moves to the other each step.
        reward_scale: The network learns Q times this, which should be of the order of 1.
        huber: Whether the loss is Huber's instead of squared error.
        double: Whether the network chooses the next action, which the target network then values.
        n_step: How many rewards a target adds up before it bootstraps.
        parallel: Transitions a step, from as many worlds as that takes.
        batch_size: Transitions in each gradient.
        replay_size: How many of the latest transitions are kept.
    """

    network: Network | str | None = static(default=None)
    hidden: tuple[int, ...] | None = static(default=None)
    optimiser: optax.GradientTransformation | None = static(default=None)
    learning_rate: Rate = Linear(1e-3, 0.0)
    max_gradient_norm: Number = 10.0
    exploration: Rate = 0.1
    target_rate: Number = 0.02
    reward_scale: Number = 1.0
    huber: bool = static(default=False)
    double: bool = static(default=True)
    n_step: int = static(default=1)
    parallel: int = static(default=512)
    batch_size: int = static(default=512)
    replay_size: int = static(default=2**18)

    # A policy can be rebuilt without these, which may be code that the results do not hold.
    training_only = "optimiser", "learning_rate", "exploration", "max_gradient_norm"

    def __post_init__(self) -> None:
        if self.hidden is not None:
            assign(self, hidden=checks.counts("hidden", self.hidden))
            if not self.hidden or isinstance(self.network, Network):
                raise ValueError("hidden must give one or more layers, of a built-in network")
        if self.optimiser is not None:
            if not hasattr(self.optimiser, "update"):
                raise ValueError(f"optimiser must be one of Optax's, not {self.optimiser!r}")
            for name in ("learning_rate", "max_gradient_norm"):
                if repr(getattr(self, name)) != repr(getattr(type(self), name)):
                    raise ValueError(
                        f"{name} has no effect beside your own optimiser; set it there"
                    )
        check_rate("learning_rate", self.learning_rate)
        check_rate("exploration", self.exploration)
        checks.check_number("max_gradient_norm", self.max_gradient_norm, 0, above=True)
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
    def first_params(self, key: Key[Array, ""], env: Any) -> Any:
        """The untrained network."""

    @abc.abstractmethod
    def q_values(self, params: Any, env: Any, inputs: Any) -> Float[Array, "batch *actions"]:
        """The value of each action, for a batch of what `Experience` holds as `before`."""

    @abc.abstractmethod
    def backup(
        self, env: Any, inputs: Any, chooser: Float[Array, "batch *actions"], judge: Array
    ) -> Float[Array, "batch"]:
        """What `judge`'s Q-values make of the play that is best by `chooser`'s."""

    def params_from(self, policies: dict[str, Any], env: Any) -> Any:
        """The network's parameters, from the flat arrays that a run keeps."""
        like = jax.eval_shape(self.first_params, jax.random.key(0), env)
        return from_paths({"network": like}, policies)["network"]

    def init(self, key: Key[Array, ""], env: Any, inputs: Any, block: int) -> Memory:
        """`inputs` are `block` examples of what the network will see."""
        params = _first_params(self, key, env)
        if isinstance(params, Mapping) and "params" in params and len(params) > 1:
            others = ", ".join(name for name in params if name != "params")
            raise ValueError(f"the network has {others} beside params, which training would spoil")
        zeros = jnp.zeros(block)
        like = Experience(inputs, zeros.astype(jnp.int32), zeros, zeros, inputs)
        window, replay = Window.empty(like, self.n_step), Replay.empty(like, self.replay_size)
        return Memory(params, params, self._optimiser(0.0).init(params), window, replay)

    def learn(
        self,
        memory: Memory,
        env: Any,
        key: Key[Array, ""],
        new: Experience,
        over: Bool[Array, "block"],
        clock: Clock,
    ) -> Memory:
        """Store a block of transitions, of which `over` marks the last of their episodes."""
        window, block = memory.window.push(new, over)
        # The first n - 1 blocks are blanks. They teach nothing, and the next one replaces them.
        added: Int[Array, ""] = jnp.maximum(clock.step - (self.n_step - 1), 0)
        weight = clock.step >= self.n_step - 1
        replay = memory.replay.add(block, added)
        batch = replay.sample(key, self.batch_size, added + 1, self.replay_size)

        judge = self.q_values(memory.target, env, batch.after)
        chooser = self.q_values(memory.params, env, batch.after) if self.double else judge
        # What follows the end of an episode need not be a state at all.
        later = jnp.where(batch.discount > 0, self.backup(env, batch.after, chooser, judge), 0)
        target = batch.reward + batch.discount * later

        def loss(params: Any) -> Float[Array, ""]:
            q = self.q_values(params, env, batch.before).reshape(self.batch_size, -1)
            error = self.reward_scale * (pick(q, batch.action) - target)
            return weight * (optax.huber_loss(error) if self.huber else error**2).mean()

        optimiser = self._optimiser(rate_at(self.learning_rate, clock, jnp.int32(clock.step)))
        change, state = optimiser.update(
            jax.grad(loss)(memory.params), memory.optimiser, memory.params
        )
        params = optax.apply_updates(memory.params, change)
        target_params = optax.incremental_update(params, memory.target, self.target_rate)
        return Memory(params, target_params, state, window, replay)

    def exploration_at(self, clock: Clock) -> Float[Array, ""]:
        return rate_at(self.exploration, clock, jnp.int32(clock.step))

    def _optimiser(self, rate: Number) -> optax.GradientTransformation:
        own = optax.chain(optax.clip_by_global_norm(self.max_gradient_norm), optax.adam(rate))
        return own if self.optimiser is None else self.optimiser


@native
def _first_params(learner: DQN, key: Key[Array, ""], env: Any) -> Any:
    return learner.first_params(key, env)


def pick(q: Float[Array, "batch actions"], actions: Int[Array, "batch"]) -> Float[Array, "batch"]:
    """Each row's value of its action. A mask, since the gradient of a gather is a slow scatter."""
    return jnp.where(actions[:, None] == jnp.arange(q.shape[1])[None], q, 0).sum(-1)
