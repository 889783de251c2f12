"""Proximal policy optimisation, regularised so that self-play converges."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Rollout, Team
from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.networks import MLP
from jaxmarl_minimax.core.pytree import Number, frozen, select, static
from jaxmarl_minimax.core.schedules import Clock, Geometric, Linear, Rate, check_rate
from jaxmarl_minimax.envs.sampling import draw
from jaxmarl_minimax.kernels import native, random
from jaxmarl_minimax.learners.deep.actor_critic import ActorCritic, Outputs, Params, live
from jaxmarl_minimax.learners.deep.base import DeepLearner, dense_network, pick, rate_now
from jaxmarl_minimax.learners.deep.moments import Moments, masked_mean

_DISCOUNT, _MEMORY = 0.99, 64


class TrainState(NamedTuple):
    params: Params
    magnet: dict[str, PyTree]
    optimiser: optax.OptState
    advantages: Moments


@frozen
class PPO(DeepLearner):
    """DOC"""

    learning_rate: Rate = Linear(4e-3, 0.0)
    max_gradient_norm: Number = 1.0
    entropy_weight: Rate = Geometric(0.1, 0.003)
    magnet_weight: Rate = 0.2
    magnet_rate: Number = 0.002
    barrier_weight: Rate = Geometric(0.1, 0.001)
    value_weight: Number = 1.0
    clip: Number = 0.2
    gae_lambda: Number | None = None
    discount: Number | None = None
    centralised_critic: bool = static(default=False)
    recurrent: bool = static(default=False)
    parallel: int = static(default=128)
    unroll: int = static(default=16)
    epochs: int = static(default=1)
    minibatches: int = static(default=2)

    # A policy can be rebuilt without these, which may be code that the results do not hold.
    training_only = (
        *("optimiser", "learning_rate", "max_gradient_norm"),
        *("entropy_weight", "magnet_weight", "barrier_weight"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("entropy_weight", "magnet_weight", "barrier_weight"):
            check_rate(name, getattr(self, name))
        checks.check_number("magnet_rate", self.magnet_rate, 0, 1)
        checks.check_number("value_weight", self.value_weight, 0)
        checks.check_number("clip", self.clip, 0, above=True)
        for name in ("gae_lambda", "discount"):
            if getattr(self, name) is not None:
                checks.check_number(name, getattr(self, name), 0, 1)
        for name in ("centralised_critic", "recurrent"):
            checks.check_flag(name, getattr(self, name))
        for name in ("parallel", "unroll", "epochs", "minibatches"):
            checks.check_count(name, getattr(self, name))
        if self.recurrent and self.network not in (None, "mlp"):
            raise ValueError("recurrent adds a GRU to the built-in MLP, so it takes no network")

    def init(self, key: Key[Array, ""], team: Team, view: View) -> TrainState:
        return self.warm_start(None, _first_params(self, key, team, view))

    def warm_start(self, state: TrainState | None, params: Params) -> TrainState:
        weights = params.weights
        return TrainState(params, weights, self.init_optimiser(weights), Moments.empty())

    def policy(self, params: Params, team: Team, view: View) -> Float[Array, "batch actions"]:
        return self.model(team)(params, view).prob

    def values(self, params: Params, team: Team, view: View) -> Float[Array, "batch"]:
        return self.model(team)(params, view).value

    def initial_memory(self, team: Team) -> Float[Array, "memory"] | None:
        return jnp.zeros(_MEMORY) if self.recurrent else None

    def remember(
        self, params: Params, team: Team, view: View, actions: Int[Array, "batch"]
    ) -> Float[Array, "batch memory"] | None:
        return self.model(team).remember(params, view) if self.recurrent else None

    def act(
        self, state: TrainState, team: Team, key: Key[Array, ""], view: View, clock: Clock
    ) -> tuple[Int[Array, "batch"], Float[Array, "batch"]]:
        """A sample from the policy, and its log-probability."""
        outputs = self.model(team)(state.params, _blank_the_dead(view))
        actions = draw(key, outputs.prob)
        return actions, pick(outputs.log_prob, actions)

    def update(
        self, state: TrainState, team: Team, key: Key[Array, ""], rollout: Rollout, clock: Clock
    ) -> TrainState:
        """A minibatch is a share of the agents, each with all its steps."""
        agents = rollout.action.shape[1]
        size = max(agents // self.minibatches, 1)
        order = random.uniform(key, (self.epochs, agents)).argsort(1)[:, : agents // size * size]

        def learn(state: TrainState, chosen: Int[Array, "size"]) -> tuple[TrainState, None]:
            steps = jax.tree.map(lambda x: x[:, chosen], rollout)
            return self._gradient_step(state, team, steps, clock), None

        state = lax.scan(learn, state, order.reshape(-1, size))[0]
        # Last, so that the first minibatch is judged by the very policy that played it.
        return state._replace(params=self.model(team).observe(state.params, _joined(rollout.view)))

    def model(self, team: Team) -> ActorCritic:
        hidden = checks.counts("hidden", self.hidden or (64, 64))
        own = None if self.recurrent else self.special_network(team)
        centralised = self.centralised_critic and team.game is None
        critic = MLP(hidden, 1) if own is not None or centralised else None
        outputs = team.actions + (critic is None)
        dense = MLP(hidden, outputs) if self.recurrent else dense_network(team, hidden, outputs)
        actor, memory = dense if own is None else own, _MEMORY * self.recurrent
        return ActorCritic(team.actions, actor, own is None, critic, centralised, memory)

    def _gradient_step(
        self, state: TrainState, team: Team, steps: Rollout, clock: Clock
    ) -> TrainState:
        model, params = self.model(team), state.params
        view, action, played = _joined((steps.view, steps.action, steps.extras))
        view, alive = _blank_the_dead(view), live(view)
        magnet = model.unrolled(params._replace(weights=state.magnet), view, steps.done)

        def loss(weights: dict[str, PyTree]) -> tuple[Float[Array, ""], tuple[Moments, Moments]]:
            now = model.unrolled(params._replace(weights=weights), view, steps.done)
            values = lax.stop_gradient(now.value)
            advantage = self._advantages(params, team, steps, values)
            returns = params.returns.add(values + advantage, alive)
            spread = state.advantages.add(advantage, alive)

            scaled = (advantage - masked_mean(advantage, alive)) * spread.inverse
            ratio = jnp.exp(pick(now.log_prob, action) - played)
            gain = jnp.minimum(ratio * scaled, ratio.clip(1 - self.clip, 1 + self.clip) * scaled)
            # Per unit of the network's output, this gradient is as large as the policy's.
            error = now.value - values - advantage
            critic = (error * returns.inverse) * (error * spread.inverse) / 2
            losses = self._penalty(now, magnet, clock) - gain + self.value_weight * critic
            return masked_mean(losses, alive), (returns, spread)

        gradient, (returns, spread) = jax.grad(loss, has_aux=True)(params.weights)
        weights, optimiser = self.descend(params.weights, gradient, state.optimiser, clock)
        trailing = optax.incremental_update(weights, state.magnet, self.magnet_rate)
        return TrainState(Params(weights, params.inputs, returns), trailing, optimiser, spread)

    def _penalty(self, now: Outputs, magnet: Outputs, clock: Clock) -> Float[Array, "batch"]:
        entropy = -(now.prob * now.log_prob).sum(-1)
        divergence = (now.prob * (now.log_prob - magnet.log_prob)).sum(-1)
        return (
            rate_now(self.magnet_weight, clock) * divergence
            - rate_now(self.entropy_weight, clock) * entropy
            - rate_now(self.barrier_weight, clock) * now.log_prob.mean(-1)
        )

    def _advantages(
        self, params: Params, team: Team, steps: Rollout, values: Float[Array, "batch"]
    ) -> Float[Array, "batch"]:
        """Generalised advantage estimates, which are 0 for the dead."""
        discount = next(x for x in (self.discount, team.discount, _DISCOUNT) if x is not None)
        usual = 0.9 if team.game is None else 0.7
        decay = discount * (usual if self.gae_lambda is None else self.gae_lambda)
        values, alive = (x.reshape(steps.done.shape) for x in (values, live(_joined(steps.view))))

        # A step's next value is the value of the step after it, unless its trajectory is cut.
        last = (steps.done | ~alive).at[-1].set(True)
        needed = last & alive & ~steps.terminated
        beyond = _only_where(needed, lambda x: self.values(params, team, x), steps.next_view)
        following = jnp.where(last, beyond, jnp.roll(values, -1, 0))
        errors = jnp.where(alive, steps.reward + discount * following - values, 0)

        def add(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            error, is_last = step
            return (error + decay * jnp.where(is_last, 0, later),) * 2

        return lax.scan(add, jnp.zeros_like(errors[0]), (errors, last), reverse=True)[1].ravel()


@native
def _first_params(learner: PPO, key: Key[Array, ""], team: Team, view: View) -> Params:
    return learner.model(team).init(key, view)


def _joined(steps: PyTree) -> PyTree:
    """`[steps, agents, ...]` as one batch."""
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2), steps)


def _blank_the_dead(view: View) -> View:
    """What the dead see need not be finite, and a gradient multiplies it by 0."""
    if view.alive is None:
        return view
    seen = view.observation, view.global_features
    observation, features = select(view.alive, seen, jax.tree.map(jnp.zeros_like, seen))
    return view._replace(observation=observation, global_features=features)


def _only_where(
    needed: Bool[Array, "steps agents"], value: Callable[[View], Array], views: View
) -> Float[Array, "steps agents"]:
    """`value` of the needed views, at a cost in proportion to their number, and 0 elsewhere."""
    places = jnp.flatnonzero(needed, size=needed.size, fill_value=needed.size).reshape(needed.shape)
    views = _joined(views)

    def fill(chunk: Int[Array, ""], values: Array) -> Array:
        chosen = jax.tree.map(lambda x: x.at[places[chunk]].get(mode="clip"), views)
        return values.at[places[chunk]].set(value(chosen), mode="drop")

    chunks = -(-needed.sum() // needed.shape[1])
    return lax.fori_loop(0, chunks, fill, jnp.zeros(needed.size)).reshape(needed.shape)
