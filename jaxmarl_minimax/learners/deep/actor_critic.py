"""A policy and a value function, on standardised inputs."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Key, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Team
from jaxmarl_minimax.core.environment import Network, View
from jaxmarl_minimax.core.networks import Embedded, flattened
from jaxmarl_minimax.learners.deep.base import check_only_params, inputs_for
from jaxmarl_minimax.learners.deep.moments import Moments

_MOST_DEVIATIONS = 10


class Params(NamedTuple):
    """What gradients change, and the moments of what the networks read and predict."""

    weights: dict[str, PyTree]
    inputs: dict[str, Moments]
    returns: Moments


class Outputs(NamedTuple):
    """An illegal action's log-probability is 0 here, which keeps gradients finite."""

    log_prob: Float[Array, "batch actions"]
    prob: Float[Array, "batch actions"]
    value: Float[Array, "batch"]


@dataclasses.dataclass(frozen=True)
class ActorCritic:
    """The networks of one team.

    Attributes:
        actor: It gives the logits, and the value too where there is no `critic`.
        built_in: Whether `actor` is ours. Any other reads what a `SharedDQN`'s would.
        critic: An MLP on the observations, the memory and, if `centralised`, the global features.
        memory: The size of a GRU's state, which the networks read beside the observations; or 0.
    """

    team: Team
    actor: Network
    built_in: bool
    critic: Network | None
    centralised: bool
    memory: int

    def init(self, key: Key[Array, ""], view: View) -> Params:
        keys = jax.random.split(key, 3)
        moments = {name: Moments.empty(x.shape[1]) for name, x in self._raw(view).items()}
        params = Params({}, moments, Moments.empty())
        features = self._standardised(params, view)
        if self.memory:
            params.weights["gru"] = self._gru.init(keys[0], view.memory, features["observation"])
            features["memory"] = view.memory
        weights = self.actor.init(keys[1], self._actor_inputs(view, features))
        check_only_params(weights)
        params.weights["actor"] = weights
        if self.critic is not None:
            params.weights["critic"] = self.critic.init(keys[2], features)
        return self.observe(params, view)

    def observe(self, params: Params, view: View) -> Params:
        """Count a batch in the inputs' moments."""
        raw, alive = self._raw(view), live(view)
        return params._replace(inputs={k: x.add(raw[k], alive) for k, x in params.inputs.items()})

    def __call__(self, params: Params, view: View) -> Outputs:
        """One step. Without the global features that a centralised critic needs, values are NaN."""
        features = self._standardised(params, view)
        if self.memory:
            features["memory"] = self.remember(params, view)
        return self._outputs(params, view, features)

    def policy(self, params: Params, view: View) -> Float[Array, "batch actions"]:
        """An actor of one's own may read observations of any size, which the critic cannot."""
        if self.built_in:
            return self(params, view).prob
        logits = self.actor.apply(params.weights["actor"], self._actor_inputs(view, {}))
        return self._distribution(logits, view)[1]

    def remember(self, params: Params, view: View) -> Float[Array, "batch memory"]:
        observation = self._standardised(params, view)["observation"]
        return self._gru.apply(params.weights["gru"], view.memory, observation)[0]

    def unrolled(self, params: Params, view: View, done: Bool[Array, "steps agents"]) -> Outputs:
        """Consecutive steps, joined along the batch, with gradients through the memory."""
        features = self._standardised(params, view)

        def step(memory: Array, seen: tuple[Array, Array]) -> tuple[Array, Array]:
            observation, ends = seen
            memory = self._gru.apply(params.weights["gru"], memory, observation)[0]
            return jnp.where(ends[:, None], 0, memory), memory

        if self.memory:
            seen = features["observation"].reshape(*done.shape, -1), done
            memories = lax.scan(step, view.memory[: done.shape[1]], seen)[1]
            features["memory"] = lax.collapse(memories, 0, 2)
        return self._outputs(params, view, features)

    @property
    def _gru(self) -> nn.GRUCell:
        return nn.GRUCell(self.memory, param_dtype=float)

    def _raw(self, view: View) -> dict[str, Float[Array, "batch _features"]]:
        """What is standardised."""
        parts = {} if isinstance(self.actor, Embedded) else {"observation": view.observation}
        if self.centralised and view.global_features is not None:
            parts["global_features"] = view.global_features
        return {name: flattened(x).T for name, x in parts.items()}

    def _standardised(self, params: Params, view: View) -> dict[str, Array]:
        features = {}
        for name, raw in self._raw(view).items():
            moments = params.inputs[name]
            if raw.shape[1] != len(moments.mean):
                raise ValueError(
                    f"this policy of {self.team.name} was trained with {len(moments.mean)} numbers"
                    f" in its {name}, and here there are {raw.shape[1]}"
                )
            deviations = (raw - moments.mean[None]) * moments.inverse[None]
            features[name] = deviations.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return features

    def _actor_inputs(self, view: View, features: dict[str, Array]) -> PyTree:
        if not self.built_in or isinstance(self.actor, Embedded):
            return inputs_for(self.actor, self.team.normalised(view))
        return {name: x for name, x in features.items() if name != "global_features"}

    def _outputs(self, params: Params, view: View, features: dict[str, Array]) -> Outputs:
        logits = self.actor.apply(params.weights["actor"], self._actor_inputs(view, features))
        if self.critic is None:
            logits, value = logits[:, :-1], logits[:, -1]
        elif self.centralised and view.global_features is None:
            value = jnp.full(len(logits), jnp.nan)
        else:
            value = self.critic.apply(params.weights["critic"], features)[:, 0]
        log_prob, prob = self._distribution(logits, view)
        return Outputs(log_prob, prob, params.returns.mean + params.returns.deviation * value)

    def _distribution(self, logits: Array, view: View) -> tuple[Array, Array]:
        """`log_prob` and `prob`, as in `Outputs`."""
        shape = len(jax.tree.leaves(view)[0]), self.team.actions
        checks.check_shape("the network's output", logits, shape, "[batch, actions]")
        legal = jnp.ones(shape, bool) if view.legal is None else view.legal
        log_prob = jnp.where(legal, nn.log_softmax(jnp.where(legal, logits, -jnp.inf)), 0)
        return log_prob, jnp.where(legal, jnp.exp(log_prob), 0)


def live(view: View) -> Bool[Array, "batch"]:
    return jnp.ones(len(jax.tree.leaves(view)[0]), bool) if view.alive is None else view.alive
