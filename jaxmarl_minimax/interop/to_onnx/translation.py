"""The walk through a jaxpr: calls are inlined, constants folded, and the batch runs in lockstep."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

import jax
import numpy as np
import onnx
from jax import Array
from jax import ShapeDtypeStruct as Type
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var
from jaxtyping import ArrayLike
from onnx import helper

from jaxmarl_minimax.core.pytree import is_key
from jaxmarl_minimax.interop.to_onnx.expansions import expansion_of
from jaxmarl_minimax.interop.to_onnx.graph import Batched, Graph, Value, declared, held_as
from jaxmarl_minimax.interop.to_onnx.rules import RULES, select
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError
from jaxmarl_minimax.kernels.compiler.program import IDENTITIES, Params, callee, trace_expansion

Arrays = Mapping[str, Array]


def to_onnx(
    function: Callable[[Arrays], Arrays], inputs: Mapping[str, Type], kept: Collection[str] = ()
) -> onnx.ModelProto:
    """`function` of one item's named arrays, as a model in which each leads with an axis `batch`.

    An input that no output depends on is left out, unless it is in `kept`. It raises
    `UnsupportedError`, with the names of the operations that cannot be translated.
    """
    traced = jax.jit(lambda x: function(x)).trace(dict(inputs))
    graph = Graph({name: Batched(name, x.shape, x.dtype) for name, x in inputs.items()})
    with jax.enable_x64(True):
        args = [_held(graph, x) for x in jax.tree.leaves(dict(graph.inputs))]
        results = _inline(graph, traced.lojax.jaxpr, args)
    outputs = jax.tree.unflatten(jax.tree.structure(traced.out_info), results)
    return graph.model(outputs, kept)


def _held(graph: Graph, x: Batched) -> Batched:
    try:
        name = x.name if held_as(x.dtype) == x.dtype else graph.cast(x, held_as(x.dtype))
    except UnsupportedError as error:
        name = graph.unsupported(str(error))
    return Batched(name, x.shape, x.dtype)


def _inline(graph: Graph, program: ClosedJaxpr, args: Sequence[Value]) -> list[Value]:
    jaxpr, consts = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    known = dict(zip(jaxpr.invars, args, strict=True))
    known |= {
        x: _constant(value, _type_of(x)) for x, value in zip(jaxpr.constvars, consts, strict=True)
    }

    def look_up(atom: Var | Literal) -> Value:
        return _constant(atom.val, _type_of(atom)) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        outs = list(map(_type_of, equation.outvars))
        try:
            results = _translate(graph, equation, list(map(look_up, equation.invars)), outs)
        except UnsupportedError as error:
            results = [graph.unsupported(str(error))] * len(outs)
        known.update(zip(equation.outvars, map(_value, results, outs), strict=True))
    return list(map(look_up, jaxpr.outvars))


def _translate(
    graph: Graph, equation: JaxprEqn, inputs: list[Value], outs: list[Type]
) -> Sequence[Value | str]:
    primitive, name, params = equation.primitive, equation.primitive.name, equation.params
    if not any(out.size for out in outs):
        return [np.zeros(out.shape, out.dtype) for out in outs]
    if name in IDENTITIES:
        return inputs
    if call := callee(equation, inputs, "onnx"):
        return _inline(graph, *call)
    if name != "platform_index" and not any(isinstance(x, Batched) for x in inputs):
        return list(map(_constant, jax.tree.leaves(primitive.bind(*inputs, **params)), outs))
    if name == "cond":
        return _cond(graph, inputs[0], inputs[1:], params["branches"], outs)
    if name == "while" and not params["cond_jaxpr"].out_avals[0].shape:
        return _while(graph, inputs, params)
    if name in RULES:
        return [RULES[name](graph, *outs, *inputs, **params)]
    expand = functools.partial(expansion_of(primitive), outs, **params)
    return _inline(graph, trace_expansion(expand, map(_type_of, equation.invars)), inputs)


def _cond(
    graph: Graph, which: Value, args: list[Value], branches: Sequence[ClosedJaxpr], outs: list[Type]
) -> Sequence[Value | str]:
    """Every item takes every branch, as under `vmap`."""
    if not isinstance(which, Batched):
        return _inline(graph, branches[int(which)], args)
    cases = zip(outs, *(_inline(graph, branch, args) for branch in branches), strict=True)
    return [select(graph, out, which, *results) for out, *results in cases]


def _while(graph: Graph, inputs: list[Value], params: Params) -> list[Value]:
    """It goes on while any item does. One that has finished keeps what it had."""
    split, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def tested(carry: Sequence[Value]) -> tuple[str, list[Batched]]:
        """Whether any item goes on; and which do, before the carry."""
        going = graph.batched(*_inline(graph, params["cond_jaxpr"], [*inputs[:split], *carry]))
        count = graph.node("ReduceSum", graph.cast(going, np.int32), keepdims=0)
        return graph.cast(count, bool), [going, *map(graph.batched, carry)]

    def renamed(values: Sequence[Batched]) -> list[Batched]:
        return [Batched(graph.new_name(), x.shape, x.dtype) for x in values]

    def signature(flag: str, values: Sequence[Batched]) -> list[onnx.ValueInfoProto]:
        return [
            declared(flag, bool, None),
            *(declared(x.name, held_as(x.dtype), x.shape) for x in values),
        ]

    any_at_first, first = tested(inputs[end:])
    going, *carry = before = renamed(first)
    with graph.nested() as nodes:
        stepped = _inline(graph, params["body_jaxpr"], [*inputs[split:end], *carry])
        kept = [
            graph.batched(_value(select(graph, Type(x.shape, x.dtype), going, x, y), x))
            for x, y in zip(carry, stepped, strict=True)
        ]
        any_after, (going, *_) = tested(kept)
        after = [Batched(graph.node("Identity", going), (), going.dtype), *kept]
    taken = [declared(graph.new_name(), np.int64, None), *signature(graph.new_name(), before)]
    body = helper.make_graph(nodes, graph.new_name(), taken, signature(any_after, after))
    last = renamed(first)
    names = ["", any_at_first, *(x.name for x in first)], [x.name for x in last]
    graph.nodes.append(helper.make_node("Loop", *names, body=body))
    return [*last[1:]]


def _value(result: Value | str, like: Type | Batched) -> Value:
    return Batched(result, like.shape, like.dtype) if isinstance(result, str) else result


def _type_of(atom: Var | Literal) -> Type:
    return Type(atom.aval.shape, atom.aval.dtype)  # type: ignore[attr-defined]


def _constant(value: ArrayLike, like: Type) -> np.ndarray:
    """NumPy cannot hold a random key, which can only be folded further."""
    return value if is_key(value) else np.asarray(value, like.dtype)  # type: ignore[return-value]
