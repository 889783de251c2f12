"""Rewriting a program so that each of its reductions is short.

XLA's CPU compiler makes a plain loop of a short one. It turns an axis longer than 32 into a slow
tree of windows, and hands a large array to a library, which a whole function cannot call.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr

from jaxmarl_minimax.kernels.programs import equations, replay

_LONGEST_AXIS, _LARGEST_ARRAY = 32, 2048
_MOST_PARTS = 12  # any more take too long to compile

_COMBINERS = {
    "reduce_and": jnp.logical_and,
    "reduce_max": jnp.maximum,
    "reduce_min": jnp.minimum,
    "reduce_or": jnp.logical_or,
    "reduce_sum": jnp.add,
}


def needs_library(equation: Any) -> bool:
    """Whether this is a reduction that is too large, even for `shortened`."""
    large = equation.primitive.name in _COMBINERS and equation.invars[0].aval.size > _LARGEST_ARRAY
    return large and not _is_worth_splitting(equation)


def shortened(program: ClosedJaxpr) -> ClosedJaxpr:
    """The same program, with each long reduction made of a few short ones."""
    if not any(map(_is_worth_splitting, equations(program.jaxpr))):
        return program
    rewrite = functools.partial(replay, program, apply=_apply, constant=lambda value, _: value)
    return jax.make_jaxpr(rewrite)(program.in_avals)


def _apply(equation: Any, operands: list[Array]) -> Any:
    if _is_worth_splitting(equation):
        return _in_parts(equation, *operands)
    params = {name: _within(value) for name, value in equation.params.items()}
    return equation.primitive.bind(*operands, **params)


def _within(parameter: Any) -> Any:
    if type(parameter) is tuple:
        return tuple(map(_within, parameter))
    return shortened(parameter) if isinstance(parameter, ClosedJaxpr) else parameter


def _is_worth_splitting(equation: Any) -> bool:
    return (
        equation.primitive.name in _COMBINERS
        and 1 < max(_parts(equation), default=1) <= _MOST_PARTS
    )


def _parts(equation: Any) -> Iterator[int]:
    """How many each reduced axis is cut into, taking the axes in turn."""
    shape = equation.invars[0].aval.shape
    size = math.prod(shape)
    for axis in sorted(equation.params["axes"]):
        size //= max(shape[axis], 1)
        yield math.ceil(shape[axis] / min(max(_LARGEST_ARRAY // max(size, 1), 1), _LONGEST_AXIS))


def _in_parts(equation: Any, x: Array) -> Array:
    def reduce(axis: int, part: Array) -> Array:
        if part.shape[axis] == 1:
            return part.squeeze(axis)
        return equation.primitive.bind(part, **equation.params | {"axes": (axis,)})

    cuts = zip(sorted(equation.params["axes"]), _parts(equation), strict=True)
    for done, (axis, count) in enumerate(cuts):
        parts = [reduce(axis - done, part) for part in jnp.array_split(x, count, axis - done)]
        x = functools.reduce(_COMBINERS[equation.primitive.name], parts)
    return x
