"""Checking the tables of a `MarkovGame`."""

import numbers
from collections.abc import Mapping
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import ArrayLike, Bool

from jaxmarl_minimax.core import checks
from jaxmarl_minimax.core.checks import Numbers, Table
from jaxmarl_minimax.envs import cancellation, precision

Tables = Mapping[str, Numbers]

LAYOUT: dict[str, tuple[str, DTypeLike]] = {
    "reward": ("SABK", float),
    "successor": ("SABK", jnp.int32),
    "prob": ("SABK", float),
    "terminal": ("SABK", bool),
    "row_legal": ("SA", bool),
    "col_legal": ("SB", bool),
    "initial": ("S", float),
}
FORBIDDING = "to forbid an action, mark it illegal in the masks row_legal and col_legal"


def checked_tables(given: dict[str, Table | None], discount: ArrayLike) -> dict[str, Array]:
    """The tables of `LAYOUT`, where None stands for a default. Play never reads their faults."""
    reward = as_table("reward", given["reward"], "[S, A, B, K]")
    lengths = dict(zip("SABK", reward.shape, strict=True))
    if isinstance(initial := given["initial"], numbers.Integral):
        checks.check_count("initial", initial, 0, len(reward) - 1)
        given = given | {"initial": np.arange(len(reward)) == initial}
    tables = {}
    for name, (axes, _) in LAYOUT.items():
        shape, described = tuple(lengths[axis] for axis in axes), f"[{', '.join(axes)}]"
        default = given[name] is None and name in ("terminal", "row_legal", "col_legal")
        table = np.full(shape, name != "terminal") if default else given[name]
        tables[name] = as_table(name, table, described)
        checks.check_shape(name, tables[name], shape, described)
    checks.check_number("discount", discount, 0, 1)
    tables |= _without_unused_faults(tables)
    if not checks.is_traced({**tables, "reward": None}):
        _check_transitions(tables)
    check_finite("reward", tables["reward"])
    if jnp.result_type(float) == np.float32 and not checks.is_traced(tables):
        # A stored float32 game has its discount as text, which only seems to be finer.
        stored = isinstance(given["reward"], np.ndarray) and reward.dtype == np.float32
        known = None if checks.is_traced(discount) else float(np.asarray(discount))
        _check_float32(jax.device_get(tables), known, stored)
        # What is possible stays so: at discount 1, the rarest way out is taken in the end.
        rarest = np.finfo(np.float32).tiny
        if (lost := (tables["prob"] > 0) & (tables["prob"] < rarest)).any():
            tables["prob"] = np.where(lost, rarest, tables["prob"])
    return {name: jnp.asarray(tables[name], dtype) for name, (_, dtype) in LAYOUT.items()}


def as_table(name: str, table: object, axes: str) -> Numbers:
    array = checks.real_array(name, table)
    if array.ndim != axes.count(",") + 1 or array.size == 0:
        raise ValueError(f"{name} must have shape {axes} with no empty axis, not {array.shape}")
    return array


def check_finite(name: str, payoffs: Numbers) -> None:
    if checks.is_traced(payoffs) or (held := _held(payoffs)).all():
        return
    payoffs = np.asarray(payoffs)
    checks.check_each(name, payoffs, np.isfinite(payoffs), f"payoffs must be finite; {FORBIDDING}")
    rule = f"that is too large for {jnp.result_type(float)}: {precision.ADVICE}; or, {FORBIDDING}"
    checks.check_each(name, payoffs, held, rule)


def _held(values: Numbers) -> Numbers:
    most = float(jnp.finfo(jnp.result_type(float)).max)
    if isinstance(values, np.ndarray) and max(-float(values.min()), float(values.max())) <= most:
        return np.ones(values.shape, bool)  # much sooner than by way of float64
    return _within(values.astype(float), most)


def _within(values: Numbers, most: float) -> Numbers:
    return cast(Numbers, abs(values)) <= most


def _legal(tables: Tables) -> Bool[Array | np.ndarray, "S A B"]:
    return (tables["row_legal"] != 0)[:, :, None] & (tables["col_legal"] != 0)[:, None, :]


def _without_unused_faults(tables: Tables) -> Tables:
    """An illegal action or an impossible outcome may hold anything. What is no number becomes 0."""
    traced = checks.is_traced(tables)
    xp, legal = jnp if traced else np, _legal(tables)[..., None]
    prob, terminal = tables["prob"], tables["terminal"]
    used = legal & (prob != 0)
    sound = {
        "reward": used | _held(tables["reward"]),
        "successor": (used & (terminal == 0)) | _within(tables["successor"], checks.LARGEST_COUNT),
        "prob": legal | ((prob >= 0) & (prob <= 2)),
        "terminal": legal | (terminal == 0) | (terminal == 1),
    }
    faulty = {name: x for name, x in sound.items() if traced or not x.all()}
    return {name: xp.where(x, tables[name], 0) for name, x in faulty.items()}


def _check_transitions(tables: Tables) -> None:
    for name in ("terminal", "row_legal", "col_legal"):
        flags = tables[name]
        checks.check_each(name, flags, flags == flags.astype(bool), "it must be true or false")
    for name in ("row_legal", "col_legal"):
        count = tables[name].sum(-1)
        checks.check_each(f"the sum of {name}", count, count > 0, "a state needs a legal action")
    legal = _legal(tables)
    checks.check_distributions("prob", tables["prob"], legal)
    checks.check_distributions("initial", tables["initial"])
    successor, states = tables["successor"], len(legal)
    unused = np.logical_or(tables["terminal"], tables["prob"] == 0) | ~legal[..., None]
    valid = unused | ((successor >= 0) & (successor < states) & (successor % 1 == 0))
    checks.check_each("successor", successor, valid, f"states run from 0 to {states - 1}")


def _check_float32(tables: dict[str, np.ndarray], discount: float | None, stored: bool) -> None:
    """`discount` is None if it is traced."""
    legal, reward, prob = np.asarray(_legal(tables)), tables["reward"], tables["prob"]
    if reward.dtype != np.float32:
        precision.check_rewards(reward, prob, legal, tables["initial"])
        if discount is not None:
            cancellation.check_totals(tables, discount)
    if discount is None or not 0.9999 < discount < 1:
        return
    if stored and float(str(np.float32(discount))) == discount:
        return
    # The horizon matters where rewards come as play goes on, or where something is rare.
    lasting = ((tables["terminal"] == 0) & (reward != 0)) | (prob < 1e-3)
    if (legal[..., None] & (prob > 0) & lasting).any():
        precision.check_discount(discount)
