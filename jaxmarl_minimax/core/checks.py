"""Checks on what users pass in. Traced values cannot be inspected, and pass unchecked."""

import difflib
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Key, PyTree, Shaped

from jaxmarl_minimax.core.pytree import is_key

Numbers = Shaped[Array | np.ndarray, "..."]  # on the host, or traced
Table = ArrayLike | Sequence[Any]  # an array, or nested lists
Seed = int | np.integer | Key[Array, ""]

LARGEST_COUNT = 2**31 - 1
SUM_TOLERANCE = 1e-5  # how far from 1 probabilities may sum
MOST_ROUNDING = 5e-4  # the share of the payoffs' range that may be lost to float32


def is_traced(*trees: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def real_array(name: str, values: object) -> Numbers:
    """`values` as an array of real numbers, kept on the host unless it is traced."""
    try:
        array = jnp.asarray(values) if is_traced(values) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length") from error
    if array.dtype == object and all(isinstance(x, numbers.Real) for x in np.ravel(array)):
        array = array.astype(float)  # as for a penalty of 10**20, which no integer type holds
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def check_choice(kind: str, name: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if name not in choices:
        nearest = difflib.get_close_matches(str(name), choices, n=1)
        hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
        raise ValueError(f"unknown {kind} {name!r}{hint}; choose from {', '.join(choices)}")


def check_count(name: str, value: object, least: int = 1, most: int = LARGEST_COUNT) -> None:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and least <= cast(int, value) <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")


def seed_key(seed: Seed) -> Key[Array, ""]:
    """A whole number's key. A key, which may be traced, stands for itself."""
    if is_key(seed) and np.shape(seed) == ():
        return cast(Array, seed)
    check_count("seed", seed, 0)
    return jax.random.key(seed)


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}")


def check_pytree(name: str, value: object) -> None:
    if jax.tree_util.all_leaves([value]):
        raise ValueError(
            f"{name} must be a pytree, so that JAX can trace its settings: decorate"
            f" {type(value).__name__} with @jaxmarl_minimax.frozen"
        )


def counts(name: str, values: object) -> tuple[int, ...]:
    """One whole number or several, each 1 or more, as a tuple."""
    listed = list(values) if isinstance(values, Iterable) and np.asarray(values).ndim else [values]
    for value in listed:
        check_count(f"each of {name}", value)
    return tuple(map(int, cast(list[int], listed)))


def check_number(
    name: str, value: object, least: float = -np.inf, most: float = np.inf, *, above: bool = False
) -> None:
    """Require a finite number from `least` to `most`; with `above`, `least` itself is refused."""
    if is_traced(value):
        return
    number = np.asarray(value)
    finite = number.shape == () and number.dtype.kind in "iuf" and np.isfinite(number)
    if finite and least <= number <= most and not (above and number == least):
        return
    opening = "(" if above or np.isinf(least) else "["
    closing = ")" if np.isinf(most) else "]"
    shown = repr(value) if isinstance(value, str) else " ".join(str(value).split())
    raise ValueError(
        f"{name} must be a number in {opening}{least:g}, {most:g}{closing}, not {shown}"
    )


def check_each(name: str, values: ArrayLike, valid: ArrayLike, rule: str) -> None:
    """Name the first place at which `values` breaks `rule`."""
    if not np.all(valid):
        index = np.unravel_index(np.argmin(valid), np.shape(valid))
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name}{place} is {np.asarray(values)[index]:.7g}; {rule}")


def check_shape(name: str, array: Any, shape: tuple[int, ...], axes: str) -> None:
    if np.shape(array) != shape:
        raise ValueError(f"{name} must have shape {axes} = {shape}, not {np.shape(array)}")


def check_distributions(name: str, prob: ArrayLike, where: ArrayLike = True) -> None:
    """Require the last axis of `prob` to hold probabilities, that sum to 1 `where` it matters."""
    prob = np.asarray(prob)
    check_each(name, prob, np.isfinite(prob) & (prob >= 0), "a probability must be in [0, 1]")
    total = prob.sum(-1, dtype=np.float64)
    valid = (abs(total - 1) <= SUM_TOLERANCE) | ~np.asarray(where, bool)
    check_each(f"the sum of {name}", total, valid, "probabilities must sum to 1")
