"""The learning curves of a Markov game, against its exact solution.

Payoffs are the learner's own, so they change sign when it takes the columns.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.envs.teams import SIDES
from jaxmarl_minimax.kernels import array_kernel
from jaxmarl_minimax.metrics.snapshot import Snapshot
from jaxmarl_minimax.solvers import bellman
from jaxmarl_minimax.solvers.certificate import GameSolution, Side
from jaxmarl_minimax.solvers.equilibrium import shortfall, solve_game
from jaxmarl_minimax.solvers.match import expected_payoff
from jaxmarl_minimax.solvers.mdp import Response, Search
from jaxmarl_minimax.solvers.response import respond
from jaxmarl_minimax.solvers.shapley import iterate_values

AXES: dict[str, tuple[str, ...]] = {
    "start_policy": ("action",),
    "opponent_start_policy": ("opponent_action",),
}
# At discount 1, an opponent that does not learn may lose without end while the learner is sound.
MAY_BE_ENDLESS = "opponent_exploitability", "nash_conv", "return"
_CURVE_TOLERANCE = 1e-5

# Each side's worst-case values at the last evaluation, and the pair's, from which the next starts.
WorstCase = dict[str, Float[Array, "S"]]


class Truth(NamedTuple):
    """A game's value from the start and from each state, and its whole solution if one is due."""

    value: Float[Array, ""]
    values: Float[Array, "S"]
    solution: GameSolution | None

    @classmethod
    def of(cls, game: MarkovGame, slow: bool, whole: bool) -> "Truth":
        """Unless play `may_be_slow`, the iteration's own error bound is proof enough."""
        if game.reward.dtype.itemsize > jnp.result_type(float).itemsize:
            raise ValueError("this game is float64: train it inside jax.enable_x64(True) too")
        solution = solve_game(game) if slow or whole else None
        if solution is not None and slow:
            return cls(solution.value, solution.values, solution if whole else None)
        return cls(*_iterated(game), solution)

    @property
    def first_guess(self) -> WorstCase:
        return dict.fromkeys([*SIDES, "pair"], self.values)


@array_kernel
def _iterated(game: MarkovGame) -> tuple[Float[Array, ""], Float[Array, "S"]]:
    backup, tolerance = bellman.Backup.of(game, game.reward), bellman.checked_tolerance(game)
    values = iterate_values(game, backup, tolerance, bellman.MAX_ITERATIONS).values
    dtype = game.reward.dtype
    return bellman.start_value(game, values).astype(dtype), values.astype(dtype)


@dataclasses.dataclass(frozen=True)
class ExactSnapshot(Snapshot):
    """`values` are what the learner believes that each state is worth, if it says."""

    truth: Truth
    values: Float[Array, "S"] | None
    guesses: WorstCase
    slow: bool

    @property
    def side(self) -> Side:
        return SIDES[self.player == "col"]

    @property
    def opponent(self) -> Side:
        return SIDES[self.player == "row"]

    @property
    def sign(self) -> int:
        return 1 if self.player == "row" else -1

    @functools.cached_property
    def responses(self) -> dict[str, Response]:
        """The best response to each side's policy."""
        limits = _CURVE_TOLERANCE, bellman.MAX_ITERATIONS
        searches = {side: Search(guess, *limits) for side, guess in self.guesses.items()}
        return {
            side: respond(self.env, self.policies[side], side, searches[side], self.slow)
            for side in SIDES
        }

    @functools.cached_property
    def pair(self) -> tuple[Float[Array, ""], Float[Array, "S"]]:
        """The row player's payoff when the two policies meet, and a guess at each state's."""
        row, col = (self.policies[side] for side in SIDES)
        bounds, guess = (
            (self.responses["row"].values, self.responses["col"].values),
            self.guesses["pair"],
        )
        return expected_payoff(self.env, row, col, bounds, guess, _CURVE_TOLERANCE, self.slow)

    @property
    def worst_case(self) -> WorstCase:
        return {side: x.values for side, x in self.responses.items()} | {"pair": self.pair[1]}


def exploitability(run: ExactSnapshot) -> Float[Array, ""]:
    return shortfall(run.truth.value, run.responses[run.side], run.side)


def opponent_exploitability(run: ExactSnapshot) -> Float[Array, ""]:
    return shortfall(run.truth.value, run.responses[run.opponent], run.opponent)


def nash_conv(run: ExactSnapshot) -> Float[Array, ""]:
    return exploitability(run) + opponent_exploitability(run)


def expected_return(run: ExactSnapshot) -> Float[Array, ""]:
    return run.sign * run.pair[0]


def start_policy(run: ExactSnapshot) -> Float[Array, "A"]:
    return run.policies[run.player][jnp.argmax(run.env.initial)]


def opponent_start_policy(run: ExactSnapshot) -> Float[Array, "B"]:
    return run.policies[run.opponent][jnp.argmax(run.env.initial)]


def value(run: ExactSnapshot) -> Float[Array, ""]:
    return (run.env.initial * run.values).sum()


def value_error(run: ExactSnapshot) -> Float[Array, ""]:
    assert run.values is not None
    errors = jnp.abs(run.values - run.sign * run.truth.values)
    finite = jnp.isfinite(run.truth.values)
    return (errors / len(errors)).sum(where=finite) / finite.mean()


_OF_POLICIES = {
    "exploitability": exploitability,
    "opponent_exploitability": opponent_exploitability,
    "nash_conv": nash_conv,
    "return": expected_return,
    "start_policy": start_policy,
    "opponent_start_policy": opponent_start_policy,
}
_OF_VALUES = {"value": value, "value_error": value_error}


def curves(run: ExactSnapshot) -> dict[str, Array]:
    metrics = _OF_POLICIES | ({} if run.values is None else _OF_VALUES)
    return {name: metric(run) for name, metric in metrics.items()}
