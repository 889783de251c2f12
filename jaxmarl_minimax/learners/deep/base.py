"""What the built-in deep learners share: the choice of a network, and its optimiser."""

import dataclasses
from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float, Int, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Team
from jaxmarl_minimax.core.environment import Network, View
from jaxmarl_minimax.core.networks import MLP, Embedded
from jaxmarl_minimax.core.pytree import Number, assign, frozen, static
from jaxmarl_minimax.core.schedules import Clock, Linear, Rate, check_rate, rate_at


@frozen
class DeepLearner:
    """The settings of a network that is trained by gradient descent.

    Attributes:
        network: Anything with `init(key, inputs)` and `apply(params, inputs)`, such as a Flax
            module, with no state but its parameters. None chooses one to suit the environment.
        hidden: The widths of the built-in network's layers. None is (64, 64) for the MLP.
        optimiser: An Optax optimiser, to replace Adam, `learning_rate` and `max_gradient_norm`.
        learning_rate: Adam's: a number or a schedule.
        max_gradient_norm: Gradients are clipped to this global norm.
    """

    network: Network | str | None = static(default=None)
    hidden: Sequence[int] | int | None = static(default=None)
    optimiser: optax.GradientTransformation | None = static(default=None)
    learning_rate: Rate = Linear(1e-3, 0.0)
    max_gradient_norm: Number = 10.0

    def __post_init__(self) -> None:
        if isinstance(self.network, type) or not isinstance(self.network, Network | str | None):
            raise ValueError(
                f"network must be a name, or a module with init and apply, not {self.network!r}"
            )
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
        checks.check_number("max_gradient_norm", self.max_gradient_norm, 0, above=True)

    @property
    def layers(self) -> tuple[int, ...]:
        """The widths of the built-in MLP's hidden layers."""
        return checks.counts("hidden", self.hidden or (64, 64))

    def special_network(self, team: Team) -> Network | None:
        """The user's network or the environment's, which gives a number for each action."""
        own = team.q_network
        if isinstance(self.network, str):
            names = [] if own is None else [type(own).__name__.lower()]
            checks.check_choice("network", self.network, [*names, "mlp"])
        if isinstance(self.network, Network):
            return self.network
        if own is None or self.network == "mlp":
            return None
        return own if self.hidden is None else dataclasses.replace(own, hidden=self.hidden)  # type: ignore[type-var]

    def init_optimiser(self, params: PyTree) -> optax.OptState:
        """The optimiser's state before any step."""
        return self._optimiser(0.0).init(params)

    def descend(
        self, params: PyTree, gradient: PyTree, optimiser: optax.OptState, clock: Clock
    ) -> tuple[PyTree, optax.OptState]:
        """The parameters and the optimiser's state after one step."""
        rate = rate_now(self.learning_rate, clock)
        change, optimiser = self._optimiser(rate).update(gradient, optimiser, params)
        return optax.apply_updates(params, change), optimiser

    def _optimiser(self, rate: Number) -> optax.GradientTransformation:
        own = optax.chain(optax.clip_by_global_norm(self.max_gradient_norm), optax.adam(rate))
        return own if self.optimiser is None else self.optimiser


def rate_now(rate: Rate, clock: Clock) -> Float[Array, ""]:
    """A network has no visit counts, so a schedule that goes by them counts steps."""
    return rate_at(rate, clock, jnp.int32(clock.step))


def dense_network(team: Team, hidden: tuple[int, ...], outputs: int) -> Network:
    """An MLP on the observations, or on the state's index in a game that has no features."""
    states = getattr(team.game, "indices", None)
    return Embedded(states, hidden, outputs) if states else MLP(hidden, outputs)


def inputs_for(network: Network, view: View) -> PyTree:
    """A bare array is made floating-point, and a pytree's parts keep their types."""
    if isinstance(network, Embedded):
        return view.state
    seen = view.observation
    return seen.astype(float) if isinstance(seen, Array) else seen


def check_only_params(params: PyTree) -> None:
    if isinstance(params, Mapping) and "params" in params and len(params) > 1:
        others = ", ".join(name for name in params if name != "params")
        raise ValueError(f"the network has {others} beside params, which training would spoil")


def pick(q: Float[Array, "batch actions"], actions: Int[Array, "batch"]) -> Float[Array, "batch"]:
    """Each row's value of its action. A mask, since the gradient of a gather is a slow scatter."""
    return jnp.where(actions[:, None] == jnp.arange(q.shape[1])[None], q, 0).sum(-1)
