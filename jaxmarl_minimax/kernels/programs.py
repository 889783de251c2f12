"""Walking through a traced program."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, Var, jaxprs_in_params


def equations(jaxpr: Jaxpr) -> Iterator[Any]:
    """Every operation of a program, those inside its loops and branches too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def replay(
    program: ClosedJaxpr,
    args: Sequence[Any],
    apply: Callable[[Any, list[Any]], Any],
    constant: Callable[[Any, Any], Any],
) -> list[Any]:
    """Run a program by `apply(equation, operands)`, with each `constant(value, dtype)`."""
    jaxpr: Any = program.jaxpr
    known = dict(zip(jaxpr.invars, args, strict=True))
    for variable, value in zip(jaxpr.constvars, program.consts, strict=True):
        known[variable] = constant(value, variable.aval.dtype)

    def look_up(atom: Any) -> Any:
        return known[atom] if isinstance(atom, Var) else constant(atom.val, atom.aval.dtype)

    for equation in jaxpr.eqns:
        results = apply(equation, [look_up(atom) for atom in equation.invars])
        results = results if equation.primitive.multiple_results else [results]
        known.update(zip(equation.outvars, results, strict=True))
    return [look_up(atom) for atom in jaxpr.outvars]
