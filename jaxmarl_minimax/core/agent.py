"""What the rollout loop asks of a team's learner, and what it gives it."""

from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key, PyTree

from jaxmarl_minimax.core.environment import Network, View, ZeroSumEnv
from jaxmarl_minimax.core.pytree import Number, frozen, static
from jaxmarl_minimax.core.schedules import Clock

# Probabilities; or the actions themselves, from a deterministic policy.
Decision = Float[Array, "batch actions"] | Int[Array, "batch"]

DEFAULT_STEPS = 40_000


@frozen
class Team:
    """What an `Agent` knows of its team before play. The library passes it to each method.

    Attributes:
        name: As the environment has it: `row` or `col` in a two-player game.
        agents: How many there are in one environment.
        actions: How many each has.
        q_network: The Q-network that the environment offers for this team, if any.
        discount: The environment's, if it has one.
        game: A two-player game, turned so that this team takes the rows and maximises.
        observation_scale: What the environment says to divide an observation by, if anything.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> team = jm.Team("robots", agents=1, actions=9, observation_scale=jnp.array([100.0]))
        >>> team.normalised(jm.View(jnp.array([[50.0]]))).observation.tolist()
        [[0.5]]
    """

    name: str = static()
    agents: int = static()
    actions: int = static()
    q_network: Network | None = static(default=None)
    discount: Number | None = None
    game: ZeroSumEnv | None = None
    observation_scale: PyTree = None

    def normalised(self, view: View) -> View:
        """A batch's view, with its observations divided by `observation_scale` if there is one."""
        if self.observation_scale is None:
            return view
        seen = jax.tree.map(
            lambda x, scale: x / jnp.asarray(scale)[None], view.observation, self.observation_scale
        )
        return view._replace(observation=seen)

    def view_of(self, states: PyTree) -> View:
        """In a two-player game, this side's view of a batch of states."""
        assert self.game is not None
        legal = jax.vmap(self.game.legal)(states)[0]
        return View(jax.vmap(self.game.observe)(states), legal, state=states)


class Rollout(NamedTuple):
    """A team's last `unroll` steps. Every array leads with `[unroll, batch]`.

    The batch has each agent of the first parallel environment, then each of the second, and so on.

    Attributes:
        view: What the agents acted on.
        action: What they did.
        extras: Whatever else `act` returned, such as log-probabilities.
        reward: What they got.
        terminated: Whether nothing follows, so that `next_view` is worth 0.
        done: Whether the agent's episode ended there, by termination or truncation.
        next_view: What they saw next, before any reset.
        other_actions: By team, what the other teams' agents did, as `[unroll, batch, agents]`.
            It is empty where training mixes several environments.

    Example:
        >>> import jax.numpy as jnp, jaxmarl_minimax as jm
        >>> def td_targets(rollout: jm.Rollout, value, discount):
        ...     later = jnp.where(rollout.terminated, 0, value(rollout.next_view.observation))
        ...     return rollout.reward + discount * later
    """

    view: View
    action: Int[Array, "*batch"]
    extras: PyTree
    reward: Float[Array, "*batch"]
    terminated: Bool[Array, "*batch"]
    done: Bool[Array, "*batch"]
    next_view: View
    other_actions: dict[str, Int[Array, "*batch _agents"]]


@runtime_checkable
class Agent(Protocol):
    """The protocol of a deep learner: one team's, whose agents share parameters.

    It is a pytree of settings with pure methods. What it learns is in a train state: any pytree of
    arrays with a field `params`, which is all that `policy` needs and all that a sweep keeps. A
    step of a run is one move in each parallel environment, which the agent sees as one batch.
    `check_learner` tests one. These members are optional:

    - `initial_memory(team)` and `remember(params, team, view, actions)`: a recurrent policy's
      memory, for one agent at the start of an episode, and for the batch at the next step. Every
      method then finds it in `view.memory`.
    - `values(params, team, view)`: each state's value, for a two-player game's `value` curves.
    - `validate_every`, static: the steps between validations, which keep the best `params`.
    - `centralised_critic`, static: if true, training's views always have `global_features`.
    - `exploring_starts`: in a `MarkovGame`, the share of training games that start in a uniformly
      random state.
    - `markov_game_restart`: in a `MarkovGame`, its default for `Experiment`'s `restart`.
    - `default_steps(team)`: how long the command line trains it. By default 40,000 steps.
    - `warm_start(state, params)`: a new train state with earlier parameters, for `init=`. By
      default only `params` is replaced.
    - `network_weights(params)`: the part of `params` that `weight_norm` measures. By default all.
    - `learnt(state)`: the part of the train state that `train` returns as `tables`. By default all.

    Example:
        >>> import collections, jax, jax.numpy as jnp, jaxmarl_minimax as jm
        >>> State = collections.namedtuple("State", "params")
        >>> @jm.frozen
        ... class Reinforce:
        ...     parallel, unroll = 64, 1
        ...     def init(self, key, team, view):
        ...         return State(jnp.zeros((view.observation.shape[-1], team.actions)))
        ...     def policy(self, params, team, view):
        ...         return jax.nn.softmax(view.observation @ params, where=view.legal)
        ...     def act(self, state, team, key, view, clock):
        ...         prob = self.policy(state.params, team, view)
        ...         return jax.random.categorical(key, jnp.log(prob)), prob
        ...     def update(self, state, team, key, rollout, clock):
        ...         score = jax.nn.one_hot(rollout.action, team.actions) - rollout.extras
        ...         seen, reward = rollout.view.observation, rollout.reward
        ...         gradient = jnp.einsum("tbf,tba,tb->fa", seen, score, reward) / reward.size
        ...         return State(state.params + gradient)
        >>> isinstance(Reinforce(), jm.Agent)
        True
    """

    @property
    def parallel(self) -> int:
        """How many agent-steps to take at each step, from as many environments as that needs."""

    @property
    def unroll(self) -> int:
        """The steps between updates: 1 for a DQN, and a rollout's length for PPO."""

    def init(self, key: Key[Array, ""], team: Team, view: View) -> PyTree:
        """The train state before play. `view` is the first batch that it will act on."""

    def act(
        self, state: PyTree, team: Team, key: Key[Array, ""], view: View, clock: Clock
    ) -> tuple[Int[Array, "batch"], PyTree]:
        """Actions for training, exploration included, and any extras that `update` will need."""

    def update(
        self, state: PyTree, team: Team, key: Key[Array, ""], rollout: Rollout, clock: Clock
    ) -> PyTree:
        """The train state after learning from a rollout."""

    def policy(self, params: PyTree, team: Team, view: View) -> Decision:
        """The probabilities by which it is scored, or a deterministic policy's actions."""


class Hooks:
    """An `Agent`'s optional members, and what stands in for those that it lacks."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    @property
    def validate_every(self) -> int:
        """The steps between validations, which keep the best `params`. With 0, the last are."""
        return getattr(self._agent, "validate_every", 0)

    @property
    def centralised_critic(self) -> bool:
        """Whether to make `global_features` for training, where the environment gives none."""
        return getattr(self._agent, "centralised_critic", False)

    @property
    def exploring_starts(self) -> Number | None:
        """In a `MarkovGame`, the share of training games that start in a uniformly random state."""
        return getattr(self._agent, "exploring_starts", None)

    def default_steps(self, team: Team) -> int:
        """How long the command line trains it."""
        return getattr(self._agent, "default_steps", lambda _: DEFAULT_STEPS)(team)

    def initial_memory(self, team: Team, batch: int) -> PyTree:
        """A recurrent policy's memory at the start of an episode. The agent gives one agent's."""
        memory = getattr(self._agent, "initial_memory", lambda _: None)(team)
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (batch, *jnp.shape(x))), memory)

    def remember(
        self, params: PyTree, team: Team, view: View, actions: Int[Array, "batch"]
    ) -> PyTree:
        """The next step's `view.memory`."""
        return getattr(self._agent, "remember", lambda *_: None)(params, team, view, actions)

    def values(self, params: PyTree, team: Team, view: View) -> Float[Array, "batch"] | None:
        """What it believes that each state is worth, for the curves of a two-player game."""
        return getattr(self._agent, "values", lambda *_: None)(params, team, view)

    def network_weights(self, params: PyTree) -> PyTree:
        """The part of `params` that gradients change, which `weight_norm` measures."""
        return getattr(self._agent, "network_weights", lambda params: params)(params)

    def learnt(self, state: PyTree) -> PyTree:
        """The part of the train state that `train` returns as `tables`. By default all of it."""
        return getattr(self._agent, "learnt", lambda state: state)(state)

    def warm_start(self, state: PyTree, params: PyTree) -> PyTree:
        """A new train state with earlier parameters. By default only its `params` change."""
        return getattr(self._agent, "warm_start", _with_params)(state, params)


def _with_params(state: PyTree, params: PyTree) -> PyTree:
    fields, structure = jax.tree.flatten_with_path(state, is_leaf=lambda x: x is not state)
    named = jax.tree_util.GetAttrKey("params")
    return jax.tree.unflatten(structure, [params if path == (named,) else x for path, x in fields])


def check_train_state(agent: Agent, state: PyTree) -> None:
    if not hasattr(state, "params"):
        raise ValueError(
            f"{type(agent).__name__}.init must return a pytree with a field called params, such as"
            f" a NamedTuple, and not a {type(state).__name__} without one"
        )
