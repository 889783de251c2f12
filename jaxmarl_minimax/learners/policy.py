"""A trained team's policy, apart from the run that trained it."""

import math
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import PyTreeDef
from jaxtyping import Float, Int, PyTree

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.agent import Agent, Decision, Hooks, Team
from jaxmarl_minimax.core.environment import View
from jaxmarl_minimax.core.pytree import by_path, derived, frozen, static, unchecked
from jaxmarl_minimax.envs.teams import Environment, Teams, as_teams


@frozen
class Policy:
    """A trained network's policy. It is a function, and a pytree.

    `Result.policy` and `Experiment.policy` return one, outside a `MarkovGame`. A recurrent one is
    called with a `View`, whose `memory` is from `initial_memory` and then from `remember`.

    | Called with | It returns |
    | --- | --- |
    | A two-player game's state | Each action's probability |
    | Otherwise observations, `[..., features]` | The greedy actions |
    | A `View` of a batch of agents | Each one's probabilities, `[batch, actions]` |

    Attributes:
        agent: The learner that trained it.
        team: The team that it plays.
        params: The network's parameters.
        greedy: Whether episodes play its likeliest action, as a lone team's do, or sample one.
        shapes: By path, the shapes in one agent's observation.
        layout: The structure and types of one agent's `View`, if `of` made the policy.

    Example:
        >>> import numpy as np, jaxmarl_minimax as jm
        >>> experiment = jm.Experiment(jm.make("pursuit"), jm.SharedDQN("mlp", hidden=1))
        >>> policies = {  # as train returns them
        ...     "network/params/weights_0": np.zeros((1, 4)),
        ...     "network/params/biases_0": np.zeros(1),
        ...     "network/params/weights_1": np.zeros((9, 1)),
        ...     "network/params/biases_1": np.eye(9)[5],
        ... }
        >>> policy = experiment.policy(policies)
        >>> policy(np.zeros((3, 4))).tolist()
        [5, 5, 5]
    """

    agent: Agent
    team: Team
    params: PyTree
    greedy: bool = static()
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = static()
    layout: tuple[PyTreeDef, tuple[jax.ShapeDtypeStruct, ...]] | None = derived(default=None)

    @classmethod
    def of(cls, agent: Agent, env: Teams, name: str, params: PyTree) -> Self:
        """The policy of the team `name` in `env`, with these parameters."""
        # A new function, or JAX would give the shapes that it found before the code was edited.
        views = jax.eval_shape(lambda x: x.observe(x.reset(jax.random.key(0))), env)
        view = views[name]._replace(global_features=None)
        shapes = tuple((path, x.shape[1:]) for path, x in by_path(view.observation).items())
        leaves, structure = jax.tree.flatten(view)
        layout = structure, tuple(jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in leaves)
        policy = cls(agent, env.teams[name], params, len(env.names) == 1, shapes)
        return unchecked(policy, layout=layout)

    def __call__(self, inputs: PyTree, legal: PyTree = None) -> Array:
        """`legal`, `[..., actions]`, goes with observations in an environment that has masks."""
        if isinstance(inputs, View):
            return self.probabilities(inputs)
        return _call(self, *self._as_arrays(inputs, legal))

    def playing(self, team: Team) -> Self:
        """A policy reads a game's states by the rules of the game that it now plays."""
        own = self.team
        other_side = own.game is not None and (team.game is None or own.name != team.name)
        if other_side or own.actions != team.actions:
            raise ValueError(
                f"this policy is {own.name}'s, with {own.actions} actions, and cannot play"
                f" {team.name}, with {team.actions}"
            )
        if own.game is None:
            return self
        assert team.game is not None
        seen = jax.eval_shape(lambda x: x.observe(x.reset(jax.random.key(0))), team.game)
        if (shapes := {path: x.shape for path, x in by_path(seen).items()}) != dict(self.shapes):
            raise ValueError(
                f"this policy is for a game with features of shape {[x for _, x in self.shapes]},"
                f" and this game's are {list(shapes.values())}"
            )
        return unchecked(self, team=team)

    def for_game(self, game: Environment) -> Self:
        """`playing` its own side of a two-player game. The exact solvers ask for this."""
        return self.playing(as_teams(game).teams["col" if self.team.name == "col" else "row"])

    def decide(self, view: View) -> Decision:
        """What the agent's own `policy` gives, checked."""
        if view.memory is None and self.initial_memory(1) is not None:
            raise ValueError(
                "this policy has memory, so call it with a View whose memory is from"
                " initial_memory(batch), and then from remember(view, actions)"
            )
        decision = jnp.asarray(self.agent.policy(self.params, self.team, view))
        check_decision(decision, len(jax.tree.leaves(view)[0]), self.team)
        return decision

    def probabilities(self, view: View) -> Float[Array, "batch actions"]:
        """Each action's probability, for each agent of a batch."""
        return as_probabilities(self.decide(view), self.team.actions)

    def initial_memory(self, batch: int) -> PyTree:
        """The memory of `batch` agents at the start of an episode; None unless it is recurrent."""
        return Hooks(self.agent).initial_memory(self.team, batch)

    def remember(self, view: View, actions: Int[Array, "batch"]) -> PyTree:
        """The next step's `view.memory`, once these actions have been taken."""
        return Hooks(self.agent).remember(self.params, self.team, view, actions)

    def values(self, view: View) -> Float[Array, "batch"] | None:
        """What the agent believes that each state is worth, if it says."""
        return Hooks(self.agent).values(self.params, self.team, view)

    def q_values(self, inputs: PyTree) -> Float[Array, "..."]:
        """A Q-learner's values, for a state or for observations."""
        if (q_values := getattr(self.agent, "q_values", None)) is None:
            raise ValueError(
                f"a {type(self.agent).__name__} has no Q-values; call the policy itself, or its"
                " values(view)"
            )
        view, batch = self._flat_view(*self._as_arrays(inputs, None))
        q = q_values(self.params, self.team, view)
        return q.reshape(*batch, *q.shape[1:])

    def _as_arrays(self, inputs: PyTree, legal: PyTree) -> tuple[PyTree, Array | None]:
        """A list stands for an array, where an observation is one."""
        bare = self.team.game is None and [path for path, _ in self.shapes] == [""]
        arrays = jnp.asarray(inputs) if bare else jax.tree.map(jnp.asarray, inputs)
        return arrays, None if legal is None else jnp.asarray(legal, bool)

    def _flat_view(self, inputs: PyTree, legal: Array | None) -> tuple[View, tuple[int, ...]]:
        """A view with one batch axis, and the axes that it stands for."""
        if self.team.game is not None:
            return self.team.view_of(jax.tree.map(lambda x: x[None], inputs)), ()
        given, expected = by_path(inputs), dict(self.shapes)
        if given.keys() != expected.keys():
            raise ValueError(f"observations must have the parts {list(expected)}")
        path, shape = self.shapes[0]
        batch = given[path].shape[: max(given[path].ndim - len(shape), 0)]
        for path, shape in self.shapes:
            name = f"observations {path}".rstrip()
            checks.check_shape(name, given[path], (*batch, *shape), "[..., features]")
        if legal is not None:
            checks.check_shape("legal", legal, (*batch, self.team.actions), "[..., actions]")
        size, view = math.prod(batch), View(inputs, legal)
        return jax.tree.map(lambda x: x.reshape(size, *x.shape[len(batch) :]), view), batch


def check_decision(decision: Array, batch: int, team: Team) -> None:
    if decision.shape not in [(batch,), (batch, team.actions)]:
        raise ValueError(
            f"the policy's actions must have shape [agents] = {(batch,)}, or its probabilities"
            f" [agents, actions] = {(batch, team.actions)}, not {decision.shape}, for {team.name}"
        )


def as_probabilities(decision: Decision, actions: int) -> Float[Array, "batch actions"]:
    return decision if decision.ndim == 2 else jax.nn.one_hot(decision, actions, dtype=float)


def likeliest(decision: Decision) -> Int[Array, "batch"]:
    return decision.argmax(-1).astype(jnp.int32) if decision.ndim == 2 else decision


@jax.jit
def _call(policy: Policy, inputs: PyTree, legal: Array | None) -> Array:
    view, batch = policy._flat_view(inputs, legal)
    if policy.team.game is not None:
        return policy.probabilities(view)[0]
    return likeliest(policy.decide(view)).reshape(batch)
