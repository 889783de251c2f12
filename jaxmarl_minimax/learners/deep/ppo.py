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
from jaxmarl_minimax.core.docstrings import lists_settings
from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.networks import MLP
from jaxmarl_minimax.core.pytree import Number, frozen, select, static
from jaxmarl_minimax.core.schedules import Clock, Geometric, Linear, Rate, check_rate
from jaxmarl_minimax.envs.sampling import draw
from jaxmarl_minimax.kernels import native, random
from jaxmarl_minimax.learners.deep.actor_critic import ActorCritic, Outputs, Params, live
from jaxmarl_minimax.learners.deep.base import (
    DeepLearner,
    dense_network,
    pick,
    rate_now,
)
from jaxmarl_minimax.learners.deep.moments import Moments, masked_mean

_DISCOUNT, _MEMORY = 0.99, 64


class TrainState(NamedTuple):
    """`earned` is each agent's discounted sum of past rewards, whose spread scales the values.

    Value targets would not do: they bootstrap, so the scale would feed on itself and diverge.
    """

    params: Params
    magnet: dict[str, PyTree]
    optimiser: optax.OptState
    advantages: Moments
    earned: Float[Array, "batch"]


@lists_settings
@frozen
class PPO(DeepLearner):
    """Proximal policy optimisation, with one network for all the agents of a team.

    With r the ratio of an action's probability now to that when it was played, and A its
    generalised advantage estimate in standard deviations, it maximises the mean of

        min(r A, clip(r, 1 - clip, 1 + clip) A) + entropy_weight H(policy)
        - magnet_weight KL(policy, magnet) + barrier_weight mean(log policy)

    In self-play the first term alone cycles. Entropy and the magnet, a policy that trails the
    current one, damp the cycles. Observations, returns and advantages are standardised as training
    goes, so no setting depends on the task's units.

    Attributes:
        network: `"mlp"`; the name of the environment's own, which is the default; or a module from
            `[batch, features]` to logits, `[batch, actions]`. The MLP also gives the value, and
            any other gets an MLP for a critic.
        entropy_weight: Of the policy's entropy. A number or a schedule, as are the next two.
        magnet_weight: Of magnetic mirror descent's KL term.
        barrier_weight: Of a log barrier. An action whose probability has fallen to 0 gets no
            gradient, from the return or from entropy, so it could not come back when it is needed.
        magnet_rate: The share of the way that the magnet moves to the policy at each gradient step.
        value_weight: Of the value's squared error.
        clip: How far the ratio r may go from 1 before its sample gives no gradient.
        gae_lambda: The decay of generalised advantage estimation. None is 0.9; but in a
            two-player game, where the critic sees the whole state, 1 - 6 (1 - discount), kept
            between 0.4 and 0.7.
        discount: From 0 to 1. None is the environment's, or else 0.99.
        exploring_starts: In a `MarkovGame`, the share of training games that start in a uniformly
            random state. A best response goes where self-play from the start does not.
        centralised_critic: Whether the critic also reads `global_features`, as in MAPPO. Where the
            environment gives none, they are the mean and range of the team's observations.
        recurrent: Whether the policy has a GRU of 64 units, trained through `unroll` steps.
        parallel: Agent-steps a step, from as many parallel environments as that takes.
        unroll: The steps between updates.
        epochs: How many times an update goes through its rollout.
        minibatches: The gradient steps in each epoch.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> self_play = jm.Experiment(jm.make("large-soccer"), jm.PPO())
        >>> mappo = jm.Experiment(jm.make("pursuit"), jm.PPO(centralised_critic=True))

    References:
        - Schulman et al., "Proximal policy optimization algorithms", 2017.
        - Sokota et al., "A unified approach to reinforcement learning, quantal response equilibria,
          and two-player zero-sum games", 2023.
        - Yu et al., "The surprising effectiveness of PPO in cooperative multi-agent games", 2022.
    """

    learning_rate: Rate = Linear(4e-3, 0.0)
    max_gradient_norm: Number = 1.0
    entropy_weight: Rate = Geometric(0.1, 0.003)
    magnet_weight: Rate = Linear(0.1, 0.6)
    barrier_weight: Rate = Geometric(0.1, 0.001)
    magnet_rate: Number = 0.005
    value_weight: Number = 1.0
    clip: Number = 0.2
    gae_lambda: Number | None = None
    discount: Number | None = None
    exploring_starts: Number = 0.8
    centralised_critic: bool = static(default=False)
    recurrent: bool = static(default=False)
    parallel: int = static(default=384)
    unroll: int = static(default=16)
    epochs: int = static(default=1)
    minibatches: int = static(default=4)

    # Or stalled games would take most of the steps from the exploring starts.
    markov_game_restart = 0.04
    # A policy can be rebuilt without these, which may be code that the results do not hold.
    training_only = (
        *("optimiser", "learning_rate", "max_gradient_norm"),
        *("entropy_weight", "magnet_weight", "barrier_weight"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("entropy_weight", "magnet_weight", "barrier_weight"):
            if callable(weight := getattr(self, name)):
                check_rate(name, weight)
            else:
                checks.check_number(name, weight, 0)
        checks.check_number("magnet_rate", self.magnet_rate, 0, 1)
        checks.check_number("exploring_starts", self.exploring_starts, 0, 1)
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

    def default_steps(self, team: Team) -> int:
        """In proportion to the discount's horizon, within bounds of a few minutes of a core."""
        if team.discount is None:
            return 60_000
        each, most = (7500, 300_000) if team.game is None else (3600, 180_000)
        steps = each / max(1 - float(team.discount), each / most)
        return max(1000 * round(steps / 1000), 72_000)

    def init(self, key: Key[Array, ""], team: Team, view: View) -> TrainState:
        """New weights, a magnet that equals them, and empty running moments."""
        params, earned = _first_params(self, key, team, view), jnp.zeros(len(live(view)))
        optimiser = self.init_optimiser(params.weights)
        return TrainState(params, params.weights, optimiser, Moments.empty(), earned)

    def warm_start(self, state: TrainState, params: Params) -> TrainState:
        """The policy and the magnet at `params`, with a new optimiser."""
        optimiser = self.init_optimiser(params.weights)
        return state._replace(params=params, magnet=params.weights, optimiser=optimiser)

    def network_weights(self, params: Params) -> dict[str, PyTree]:
        """The weights without the running moments, which are in the task's own units."""
        return params.weights

    def policy(self, params: Params, team: Team, view: View) -> Float[Array, "batch actions"]:
        """Each action's probability."""
        return self.model(team).policy(params, view)

    def values(self, params: Params, team: Team, view: View) -> Float[Array, "batch"]:
        """The critic's estimates."""
        return self.model(team)(params, view).value

    def initial_memory(self, team: Team) -> Float[Array, "memory"] | None:
        """The GRU's state at the start of an episode, if there is one."""
        return jnp.zeros(_MEMORY) if self.recurrent else None

    def remember(
        self, params: Params, team: Team, view: View, actions: Int[Array, "batch"]
    ) -> Float[Array, "batch memory"] | None:
        """The GRU's next state, if there is one."""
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

        state = lax.scan(learn, self._rescaled(state, team, rollout), order.reshape(-1, size))[0]
        # Last, so that the first minibatch is evaluated by the policy that played it.
        return state._replace(params=self.model(team).observe(state.params, _joined(rollout.view)))

    def model(self, team: Team) -> ActorCritic:
        """The actor and the critic that these settings give this team."""
        hidden = self.layers
        own = None if self.recurrent else self.special_network(team)
        centralised = self.centralised_critic and team.game is None
        critic = MLP(hidden, 1) if own is not None or centralised else None
        outputs = team.actions + (critic is None)
        dense = MLP(hidden, outputs) if self.recurrent else dense_network(team, hidden, outputs)
        actor, memory = dense if own is None else own, _MEMORY * self.recurrent
        return ActorCritic(team, actor, own is None, critic, centralised, memory)

    def _discount(self, team: Team) -> Number:
        return next(x for x in (self.discount, team.discount, _DISCOUNT) if x is not None)

    def _rescaled(self, state: TrainState, team: Team, rollout: Rollout) -> TrainState:
        def add(earned: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            reward, ends = step
            earned = self._discount(team) * earned + reward
            return jnp.where(ends, 0, earned), earned

        alive = live(_joined(rollout.view))
        ends = rollout.terminated | ~alive.reshape(rollout.done.shape)
        earned, sums = lax.scan(add, state.earned, (rollout.reward, ends))
        params = state.params._replace(returns=state.params.returns.add(sums.ravel(), alive))
        return state._replace(params=params, earned=earned)

    def _gradient_step(
        self, state: TrainState, team: Team, steps: Rollout, clock: Clock
    ) -> TrainState:
        model, params = self.model(team), state.params
        view, action, played = _joined((steps.view, steps.action, steps.extras))
        view, alive = _blank_the_dead(view), live(view)
        magnet = model.unrolled(params._replace(weights=state.magnet), view, steps.done)

        def loss(weights: dict[str, PyTree]) -> tuple[Float[Array, ""], Moments]:
            now = model.unrolled(params._replace(weights=weights), view, steps.done)
            values = lax.stop_gradient(now.value)
            advantage = self._advantages(params, team, steps, values)
            spread = state.advantages.add(advantage, alive)

            scaled = (advantage - masked_mean(advantage, alive)) * spread.inverse
            ratio = jnp.exp(pick(now.log_prob, action) - played)
            gain = jnp.minimum(ratio * scaled, ratio.clip(1 - self.clip, 1 + self.clip) * scaled)
            # Per unit of the network's output, this gradient is as large as the policy's.
            error = now.value - values - advantage
            critic = (error * params.returns.inverse) * (error * spread.inverse) / 2
            losses = self._penalty(now, magnet, clock) - gain + self.value_weight * critic
            return masked_mean(losses, alive), spread

        gradient, spread = jax.grad(loss, has_aux=True)(params.weights)
        weights, optimiser = self.descend(params.weights, gradient, state.optimiser, clock)
        trailing = optax.incremental_update(weights, state.magnet, self.magnet_rate)
        return TrainState(
            params._replace(weights=weights), trailing, optimiser, spread, state.earned
        )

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
        discount = self._discount(team)
        usual = 0.9 if team.game is None else jnp.clip(1 - 6 * (1 - discount), 0.4, 0.7)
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
