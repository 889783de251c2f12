"""A jaxpr, flattened: calls are inlined, composite operations expanded, and dead code removed."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

import jax
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jax.extend.core import Var as JaxprVar
from jaxtyping import ArrayLike

from jaxmarl_minimax.kernels.batch import SMALL
from jaxmarl_minimax.kernels.compiler.expansions import EXPANSIONS
from jaxmarl_minimax.kernels.compiler.machine import Shape, UnsupportedError
from jaxmarl_minimax.kernels.compiler.scalar_functions import ELEMENTWISE, scalar_functions
from jaxmarl_minimax.kernels.compiler.threefry import KEY_DTYPE, wrap
from jaxmarl_minimax.kernels.tracing import trace

Params = Mapping[str, Any]  # each primitive has its own

_LONGEST_FLOAT32_SUM = 256  # terms are added in turn, so rounding builds up
# By the parameter that holds what is called.
_CALLS = {
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}
IDENTITIES = {
    "copy", "device_put", "name", "optimization_barrier", "pvary", "random_clone", "reshard",
    "sharding_constraint", "stop_gradient",
}  # fmt: skip


@dataclasses.dataclass(eq=False)
class Var:
    """`constant` is its value, if that is known. `scalar` is what it repeats, if it is uniform."""

    shape: Shape
    dtype: np.dtype
    constant: np.ndarray | None = None
    scalar: "Var | None" = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclasses.dataclass(eq=False)
class Op:
    """Each of `blocks` takes `inputs`, under names of its own."""

    name: str
    inputs: list[Var]
    outputs: list[Var]
    params: Params
    blocks: Sequence["Block"] = ()


@dataclasses.dataclass(eq=False)
class Block:
    inputs: list[Var]
    ops: list[Op]
    outputs: list[Var]


Call = tuple[ClosedJaxpr, list[Var]]


def flatten(program: ClosedJaxpr, platform: str) -> Block:
    inputs = list(map(_variable, program.in_avals))
    return _closed([_block((program, inputs), platform)], inputs)[0]


def _inline(
    program: ClosedJaxpr | Jaxpr, args: Sequence[Var], ops: list[Op], platform: str
) -> list[Var]:
    """Add the program's operations to `ops`, and return its results."""
    jaxpr, consts = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    known = dict(zip(jaxpr.invars, args, strict=True))
    known |= {
        x: _constant(_type_of(x), value) for x, value in zip(jaxpr.constvars, consts, strict=True)
    }

    def look_up(atom: JaxprVar | Literal) -> Var:
        return _constant(_type_of(atom), atom.val) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        results = _translate(equation, list(map(look_up, equation.invars)), ops, platform)
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(look_up, jaxpr.outvars))


def _translate(equation: JaxprEqn, inputs: list[Var], ops: list[Op], platform: str) -> list[Var]:
    name, params = _name_of(equation), equation.params
    if name in IDENTITIES:
        return inputs
    if call := callee(equation, inputs, platform):
        return _inline(*call, ops, platform)

    outputs = [_variable(_type_of(x)) for x in equation.outvars]
    if name == "cond":
        blocks = _closed([_block((branch, inputs[1:]), platform) for branch in params["branches"]])
        ops.append(Op(name, [inputs[0], *blocks[0].inputs], outputs, {}, blocks))
    elif name == "while":
        ops += _while(inputs, outputs, params, platform)
    elif name in EXPANSIONS:
        sides: Iterable[Iterable[ShapedArray | Var]]
        sides = (map(_type_of, side) for side in (equation.invars, equation.outvars))
        if name.startswith("random_"):  # only these see how a key is held
            sides = inputs, outputs
        args, results = ([jax.ShapeDtypeStruct(x.shape, x.dtype) for x in side] for side in sides)
        expand = functools.partial(EXPANSIONS[name], results, **params)
        return _inline(trace_expansion(expand, args), inputs, ops, platform)
    elif equation.effects:
        raise UnsupportedError(name)
    elif name in ELEMENTWISE or name in scalar_functions(platform):
        ops.append(_elementwise(name, [x.scalar or x for x in inputs], outputs, params, platform))
    else:
        if name == "broadcast_in_dim":
            outputs[0].scalar = inputs[0].scalar if inputs[0].shape else inputs[0]
        ops.append(Op(name, inputs, outputs, params))
    return outputs


def _name_of(equation: JaxprEqn) -> str:
    """Some forms of an operation are another operation, to be expanded."""
    name, params = equation.primitive.name, equation.params
    if name == "pad" and any(min(x, y) < 0 or gap for x, y, gap in params["padding_config"]):
        return "uneven pad"
    if name == "while" and params["cond_jaxpr"].out_avals[0].shape:
        return "batched while"
    if name == "reduce_sum":
        terms = _type_of(equation.invars[0])
        count = math.prod(terms.shape[axis] for axis in params["axes"])
        return "long sum" if terms.dtype == np.float32 and count > _LONGEST_FLOAT32_SUM else name
    return name


def callee[T](
    equation: JaxprEqn, inputs: list[T], platform: str
) -> tuple[ClosedJaxpr, list[T]] | None:
    """The program that does all of an operation's work, if there is one, and its arguments."""
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return params[_CALLS[name]], inputs
    if name == "custom_linear_solve":
        counts = params["const_lengths"]
        first = counts.matvec + counts.vecmat
        return params["jaxprs"].solve, inputs[first : first + counts.solve] + inputs[sum(counts) :]
    if platforms := params.get("branches_platforms"):
        chosen = next(i for i, names in enumerate(platforms) if names is None or platform in names)
        return params["branches"][chosen], inputs[1:]
    return None


def _elementwise(
    name: str, inputs: list[Var], outputs: list[Var], params: Params, platform: str
) -> Op:
    if name == "bitcast_convert_type" and inputs[0].dtype.itemsize != outputs[0].dtype.itemsize:
        raise UnsupportedError(f"{name} to another size")
    if name not in scalar_functions(platform):
        return Op(name, inputs, outputs, params)
    body = _scalar_block(name, tuple(x.dtype for x in inputs), tuple(params.items()), platform)
    return Op("map", inputs, outputs, {"body": body})


@functools.cache
def _scalar_block(
    name: str, dtypes: tuple[np.dtype, ...], params: tuple[tuple[str, Hashable], ...], platform: str
) -> Block:
    function = functools.partial(scalar_functions(platform)[name], **dict(params))
    return flatten(
        trace_expansion(function, [jax.ShapeDtypeStruct((), x) for x in dtypes]), platform
    )


def _while(inputs: list[Var], outputs: list[Var], params: Params, platform: str) -> list[Op]:
    """The loop, after whatever it would compute alike at every turn."""
    split, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = [Var(x.shape, x.dtype) for x in outputs]
    test = _block((params["cond_jaxpr"], inputs[:split] + carry), platform)
    body = _block((params["body_jaxpr"], inputs[split:end] + carry), platform)
    before, within, changing = [], [], set(carry)
    for op in body.ops:
        nowhere_to_keep = platform != "cpu" and op.outputs[0].size > SMALL
        if op.blocks or nowhere_to_keep or changing.intersection(op.inputs):
            changing.update(op.outputs)
            within.append(op)
        else:
            before.append(op)
    blocks = _closed([test, Block([], within, body.outputs)], carry)
    return [
        *before,
        Op("while", inputs[end:] + blocks[0].inputs[len(carry) :], outputs, {}, blocks),
    ]


def _block(call: Call, platform: str) -> Block:
    """Its operations use the variables of the block that it is in."""
    ops: list[Op] = []
    outputs = _inline(*call, ops, platform)
    return Block([], _live(ops, outputs), outputs)


def _closed(blocks: Sequence[Block], own: Sequence[Var] = ()) -> list[Block]:
    """The same blocks, all taking `own`, and then whatever any of them uses from outside."""
    taken = dict.fromkeys(own)
    for block in blocks:
        made = {x for op in block.ops for x in op.outputs}
        used = [*(x for op in block.ops for x in op.inputs), *block.outputs]
        taken |= dict.fromkeys(x for x in used if x not in made and x.constant is None)
    return [Block(list(taken), block.ops, block.outputs) for block in blocks]


def _live(ops: list[Op], outputs: list[Var]) -> list[Op]:
    needed, kept = set(outputs), []
    for op in reversed(ops):
        if needed.intersection(op.outputs):
            needed.update(op.inputs)
            kept.append(op)
    return kept[::-1]


def trace_expansion(
    function: Callable[..., object], like: Iterable[jax.ShapeDtypeStruct]
) -> ClosedJaxpr:
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return trace(function, like)


def _type_of(atom: JaxprVar | Literal) -> ShapedArray:
    return cast(ShapedArray, atom.aval)


def _variable(aval: ShapedArray) -> Var:
    dtype = KEY_DTYPE if str(aval.dtype) == "key<fry>" else aval.dtype
    if not isinstance(dtype, np.dtype) or (dtype.kind not in "biu" and dtype.char not in "fd"):
        raise UnsupportedError(f"arrays of {dtype}")
    return Var(tuple(aval.shape), dtype)


def _constant(aval: ShapedArray, value: ArrayLike) -> Var:
    variable = _variable(aval)
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            value = wrap(np.asarray(jax.random.key_data(value)))
    variable.constant = np.asarray(value, variable.dtype)
    return variable
