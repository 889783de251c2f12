"""From a function to the program that the backends read."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

from jaxmarl_minimax.core.pytree import is_key


def trace(
    function: Callable[..., object],
    like: Iterable[Array | jax.ShapeDtypeStruct],
    *,
    x64: bool = True,
) -> ClosedJaxpr:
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


def as_plain_arrays[Tree](tree: Tree) -> tuple[list[Array], Callable[[Sequence[Array]], Tree]]:
    """Its leaves, with each random key as its data, and the function that undoes this."""
    leaves, structure = jax.tree.flatten(tree)
    generators = [jax.random.key_impl(x) if is_key(x) else None for x in leaves]

    def rebuild(arrays: Sequence[Array]) -> Tree:
        pairs = zip(arrays, generators, strict=True)
        typed = [jax.random.wrap_key_data(x, impl=impl) if impl else x for x, impl in pairs]
        return jax.tree.unflatten(structure, typed)

    return [jax.random.key_data(x) if is_key(x) else x for x in leaves], rebuild
