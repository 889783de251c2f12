"""From a function to the program that the backends read."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params


def trace(function: Callable[..., Any], like: Iterable[Any], *, x64: bool = True) -> ClosedJaxpr:
    """In JAX's lowest primitives. `like` has the shape and dtype of each argument."""
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in like]
    with jax.enable_x64(x64), jax.disable_jit(False):
        return jax.jit(function).trace(*shapes).lojax.jaxpr


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every operation of a program, those inside its loops and branches too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def without_key_type(x: Array) -> Array:
    """A random key enters and leaves a kernel as its data."""
    return jax.random.key_data(x) if _is_key(x) else x


def with_type_of(like: Array, x: Array) -> Array:
    return jax.random.wrap_key_data(x, impl=jax.random.key_impl(like)) if _is_key(like) else x


def _is_key(x: Array) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(x).dtype, jax.dtypes.prng_key)
