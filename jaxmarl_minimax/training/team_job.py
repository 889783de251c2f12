"""An experiment with an `Agent`: the rollout loop, and how its runs are scored."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Key, PyTree, PyTreeDef

from jaxmarl_minimax.core.agent import Agent, Hooks
from jaxmarl_minimax.core.pytree import Number, is_key
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import SIDES, Environment, Teams, as_teams
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.learners.policy import Policy
from jaxmarl_minimax.learners.tabular.fixed import FixedPlayer
from jaxmarl_minimax.learners.tabular.parallel import TabularAgent
from jaxmarl_minimax.learners.tabular.player import Player, Seat
from jaxmarl_minimax.metrics import exact, sampled
from jaxmarl_minimax.metrics.play import Frozen, checked_policy
from jaxmarl_minimax.metrics.snapshot import Metric, Snapshot, measure, split_tables
from jaxmarl_minimax.training import rollout_loop
from jaxmarl_minimax.training.rollout_loop import CURVES, RolloutLoop

_STATES_AT_ONCE = 1024


class Context(NamedTuple):
    """The environment as teams, and the truth if it has tables."""

    teams: Teams
    truth: exact.Truth | None


class Run(NamedTuple):
    """One seed. `training` is as `_packed` leaves it."""

    training: rollout_loop.Run | list[Array]
    worst_case: exact.WorstCase | None


@dataclasses.dataclass(frozen=True)
class TeamJob:
    """The fields are `Experiment`'s, with a player for each team."""

    env: Environment
    players: Mapping[str, Agent | Player | Frozen]
    player: str
    restart: Number | None
    episodes: int | None
    metrics: Mapping[str, Metric]
    slow: bool

    @property
    def updates_per_step(self) -> float:
        """An agent's update is one call of `update`, and a table's one transition."""
        agents = self._agents().values()
        return sum(x.parallel if isinstance(x, TabularAgent) else 1 / x.unroll for x in agents)

    @property
    def agent_steps(self) -> int | None:
        """How many each step takes, outside a two-player game."""
        loop = self._loop()
        return None if loop.env.two_player else loop.envs.agents

    def prepare(self) -> Context:
        game, whole = self._game, bool(self.metrics)
        truth = None if game is None else exact.Truth.of(game, self.slow, whole)
        return Context(as_teams(self.env), truth)

    def init(self, context: Context, key: Key[Array, ""]) -> Run:
        truth = context.truth
        return Run(_packed(self._loop(context).init(key)), truth and truth.first_guess)

    def warm_start(self, context: Context, run: Run, params: Mapping[str, PyTree]) -> Run:
        loop, training = self._opened(run, context)
        return run._replace(training=_packed(loop.warm_start(training, params)))

    def advance(self, context: Context, run: Run, clock: Clock, stop: Int[Array, ""]) -> Run:
        loop, training = self._opened(run, context)
        return run._replace(training=_packed(loop.advance(training, clock, stop)))

    def evaluate(self, context: Context, run: Run) -> tuple[Run, dict[str, Array]]:
        (loop, training), truth = self._opened(run, context), context.truth
        policies = loop.policies(loop.params(training))
        tables = split_tables(loop.learnt(training), self.player, len(policies))
        curves_key = training.key(CURVES)
        own_key = random.fold_in(curves_key, jnp.uint32(2**32 - 1))
        snapshot: Snapshot
        if truth is None or run.worst_case is None:
            shown = {name: "random" if x is None else x for name, x in policies.items()}
            hooks = Hooks(loop.agents[self.player])
            latest = hooks.network_weights(training.states[self.player].params)
            snapshot = sampled.SampledSnapshot(
                *(self.env, self.player, *tables, shown, own_key, None),
                *(loop.env, policies, loop.episodes_in(loop.env), curves_key, latest),
            )
            return run, sampled.curves(snapshot) | measure(self.metrics, snapshot)
        tabulated = self._tabulated(policies)
        by_side = {side: table for side, (table, _) in tabulated.items()}
        snapshot = exact.ExactSnapshot(
            *(self.env, self.player, *tables, by_side, own_key, truth.solution),
            *(truth, tabulated[self.player][1], run.worst_case, self.slow),
        )
        metrics = exact.curves(snapshot) | measure(self.metrics, snapshot)
        return run._replace(worst_case=snapshot.worst_case), metrics

    def params(self, run: Run) -> dict[str, PyTree]:
        return RolloutLoop.params(*self._opened(run))

    def learnt(self, run: Run) -> dict[str, PyTree]:
        return RolloutLoop.learnt(*self._opened(run))

    def first_learnt(self) -> dict[str, PyTree]:
        """What `learnt` gives before any play."""
        loop = self._loop()
        return loop.learnt(loop.init(jax.random.key(0)))

    def policy_tables(self, run: Run) -> dict[str, Float[Array, "S _actions"]]:
        if self._game is None:
            return {}
        policies = self._loop().policies(self.params(run))
        return {side: table for side, (table, _) in self._tabulated(policies).items()}

    def param_shapes(self, name: str) -> PyTree:
        first = jax.eval_shape(lambda: self._loop().init(jax.random.key(0)))
        return first.states[name].params

    @property
    def _game(self) -> MarkovGame | None:
        return self.env if isinstance(self.env, MarkovGame) else None

    def _agents(self) -> dict[str, Agent]:
        agents = {name: x for name, x in self.players.items() if isinstance(x, Agent)}
        if self._game is not None:
            parallel = next(iter(agents.values())).parallel
            for seat in Seat.pair(self._game):
                player = self.players[seat.player]
                if isinstance(player, Player) and not isinstance(player, FixedPlayer):
                    agents[seat.player] = TabularAgent(player, seat, parallel)
        return agents

    def _loop(self, context: Context | None = None) -> RolloutLoop:
        """It holds the tracers of the program that asks for it, so it cannot be kept."""
        teams, agents = as_teams(self.env) if context is None else context.teams, self._agents()
        frozen = {k: _frozen(teams, k, x) for k, x in self.players.items() if k not in agents}
        return RolloutLoop(teams, agents, frozen, self.player, self.restart, self.episodes)

    def _opened(
        self, run: Run, context: Context | None = None
    ) -> tuple[RolloutLoop, rollout_loop.Run]:
        loop = self._loop(context)
        if isinstance(run.training, rollout_loop.Run):
            return loop, run.training
        fresh, structure = jax.tree.flatten(loop.init(jax.random.key(0)))  # dead code, once traced
        leaves = [
            jax.random.wrap_key_data(x, impl=jax.random.key_impl(like)) if is_key(like) else x
            for x, like in zip(run.training, fresh, strict=True)
        ]
        return loop, jax.tree.unflatten(structure, leaves)

    def _tabulated(self, policies: Mapping[str, Frozen]) -> dict[str, tuple[Array, Array | None]]:
        """Each side's policy in every state of a Markov game, and its values if it has any."""
        assert self._game is not None
        tables: dict[str, tuple[Array, Array | None]] = {}
        for side, seat in zip(SIDES, Seat.pair(self._game), strict=True):
            player, policy = self.players[side], policies[side]
            if isinstance(player, FixedPlayer):
                tables[side] = player.policy(None, seat), None
            else:
                assert isinstance(policy, Policy)
                tables[side] = _in_every_state(policy, len(seat.legal))
        return tables


def _packed(run: rollout_loop.Run) -> rollout_loop.Run | list[Array]:
    """A run passes from one compiled program to another, and to disk.

    Keys cannot, nor can functions, such as the optimiser in Flax's `TrainState`. A run that holds
    any travels as its bare arrays, and each program builds the rest again.
    """
    leaves, structure = jax.tree.flatten(run)
    if not any(map(is_key, leaves)) and not holds_functions(structure):
        return run
    return [jax.random.key_data(x) if is_key(x) else jnp.asarray(x) for x in leaves]


def holds_functions(structure: PyTreeDef) -> bool:
    _, constants = structure.node_data() or (None, None)
    own = any(map(callable, jax.tree.leaves(constants)))
    return own or any(map(holds_functions, structure.children()))


def _frozen(teams: Teams, name: str, player: PyTree) -> Frozen:
    return checked_policy(
        teams, name, player.as_given if isinstance(player, FixedPlayer) else player
    )


def _in_every_state(policy: Policy, states: int) -> tuple[Array, Array | None]:
    if Hooks(policy.agent).initial_memory(policy.team, 1) is not None:
        raise ValueError("a policy with memory has no table, so a MarkovGame cannot score it")

    def in_states(chunk: Int[Array, "batch"]) -> tuple[Array, Array | None]:
        view = policy.team.view_of(chunk)
        return policy.probabilities(view), policy.values(view)

    chunks = -(-states // _STATES_AT_ONCE)
    padded = jnp.arange(chunks * -(-states // chunks), dtype=jnp.int32).clip(max=states - 1)
    found = lax.map(in_states, padded.reshape(chunks, -1))
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:states], found)
