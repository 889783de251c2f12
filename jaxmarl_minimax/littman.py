"""The soccer experiment of Littman (1994), on as many seeds as you like."""

import jax
import jax.numpy as jnp
import numpy as np
import xarray
from jax import Array
from jaxtyping import Float, Int

from jaxmarl_minimax.envs.markov_game import MarkovGame
from jaxmarl_minimax.learners.tabular.fixed import or_uniform
from jaxmarl_minimax.learners.tabular.player import uniform
from jaxmarl_minimax.results.failures import mask_failures
from jaxmarl_minimax.solvers.match import match
from jaxmarl_minimax.sweeps.sweep import sweep
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.presets import TABULAR_STEPS, preset
from jaxmarl_minimax.training.train import train

MATCH_STEPS = 100_000
POLICIES = {
    "MR": ("minimax-q", "random"),
    "MM": ("minimax-q", "self"),
    "QR": ("q-learning", "random"),
    "QQ": ("q-learning", "self"),
}
_AXES = {"policy": list(POLICIES), "opponent": ["random", "challenger"]}
PAPER = xarray.Dataset(
    {
        "percent_won": (list(_AXES), [[99.3, 35.0], [99.3, 37.5], [99.4, 0.0], [99.5, 0.0]]),
        "games": (list(_AXES), [[6500, 4300], [7200, 4400], [11300, 5500], [8600, 1200]]),
    },
    coords=_AXES,
)


def reproduce(seeds: int, *, progress: bool = True) -> xarray.Dataset:
    """Train the four policies and a challenger to each, and score them exactly.

    Returns `percent_won` and `games` over (policy, opponent, seed), and `exploitability` over
    (policy, seed). A figure is NaN where the run, or the challenger that it met, failed.
    """
    challenge = preset("littman", "soccer", learner="q-learning")
    game, steps = challenge.env, TABULAR_STEPS
    # A learner always plays the rows, so the challenger sees the pitch from B's side.
    challenge = Experiment(game.mirrored(), challenge.learner, restart=challenge.restart)
    tables = []
    for learner, opponent in POLICIES.values():
        experiment = preset("littman", game, learner=learner, opponent=opponent)
        result = sweep(experiment, seeds, steps, points=1, progress=progress)
        policies = result.policies["row"]
        challengers = _challengers(challenge, np.arange(seeds), policies)
        opponents = uniform(game.col_legal)[None], challengers
        won, games = np.stack([_figures(game, policies, cols) for cols in opponents], 1)
        axes = "opponent", "seed"
        table = xarray.Dataset({"percent_won": (axes, won), "games": (axes, games)})
        table["exploitability"] = result.final.exploitability.drop_vars("step")
        tables.append(mask_failures(table))
    return xarray.concat(tables, "policy", data_vars="all").assign_coords(_AXES)


def _figures(
    game: MarkovGame,
    rows: Float[Array | np.ndarray, "N S A"],
    cols: Float[Array | np.ndarray, "#N S B"],
) -> Float[np.ndarray, "2 N"]:
    """The percentage won and the games decided, which are NaN where either policy is."""
    rows, cols = np.asarray(rows), np.asarray(cols)
    finite = np.isfinite(rows).all((1, 2)) & np.isfinite(cols).all((1, 2))
    score = match(game, or_uniform(rows, game.row_legal), or_uniform(cols, game.col_legal))
    return np.where(finite, [score.percent_won, score.games_decided(MATCH_STEPS)], np.nan)


@jax.jit
def _challengers(
    challenge: Experiment, seeds: Int[Array, "N"], policies: Float[Array, "N S A"]
) -> Float[Array, "N S B"]:
    def challenger(seed: Array, policy: Array) -> Array:
        key = jax.random.fold_in(jax.random.key(seed), jnp.uint32(2**32 - 1))
        experiment = Experiment(challenge.env, challenge.learner, policy, challenge.restart)
        return train(key, experiment, TABULAR_STEPS, points=1).row

    return jax.vmap(challenger)(seeds, policies)
