"""The operations that ONNX has too.

Each rule takes the graph, the type of its result, and the operation's own operands and parameters.
It returns the result, or its name in the graph.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jax import ShapeDtypeStruct as Type
from jax import lax

from jaxmarl_minimax.interop.to_onnx.graph import Batched, Graph, Value, held_as, outer
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError

_ARITHMETIC = {
    "abs": "Abs", "add": "Add", "ceil": "Ceil", "exp": "Exp", "floor": "Floor",
    "log": "Log", "logistic": "Sigmoid", "max": "Max", "min": "Min", "mul": "Mul", "neg": "Neg",
    "pow": "Pow", "sin": "Sin", "sqrt": "Sqrt", "sub": "Sub", "tanh": "Tanh",
}  # fmt: skip
_COMPARISONS = {
    "eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less",
}  # fmt: skip
_LOGIC = "and", "not", "or", "xor"
# onnxruntime has no float64 for these.
_IN_FLOAT32 = "acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "erf", "sinh", "tan"
_REDUCTIONS = {"and": "Min", "max": "Max", "min": "Min", "or": "Max", "prod": "Prod", "sum": "Sum"}


def _aligned(graph: Graph, out: Type, *operands: Value) -> list[Value]:
    """JAX lets a scalar stand for an array of any rank, but here it has the batch's axis."""
    return [
        graph.reshape(x, [1] * out.ndim) if isinstance(x, Batched) and not x.shape else x
        for x in operands
    ]


def _on_numbers(graph: Graph, operands: Sequence[Value]) -> list[Value | str]:
    """Runtimes have few operations on booleans."""
    return [graph.cast(x, np.int32) if x.dtype == bool else x for x in operands]


def _as_result(graph: Graph, out: Type, name: str) -> str:
    """Undo `_on_numbers`, or else round to the result's type."""
    return graph.cast(name, bool) if out.dtype == bool else graph.rounded(name, out.dtype)


def _arithmetic(operator: str, graph: Graph, out: Type, *operands: Value, **_: object) -> str:
    numbers = _on_numbers(graph, _aligned(graph, out, *operands))
    return _as_result(graph, out, graph.node(operator, *numbers))


def _divide(graph: Graph, out: Type, x: Value, y: Value) -> str:
    """A whole number divided by 0 would stop the runtime, even in a branch that is not taken."""
    if isinstance(y, Batched) and out.dtype.kind in "iu":
        zero, one = np.array(0, y.dtype), np.array(1, y.dtype)
        y = Batched(graph.node("Where", graph.node("Equal", y, zero), one, y), y.shape, y.dtype)
    return _arithmetic("Div", graph, out, x, y)


def _in_float32(operator: str, graph: Graph, out: Type, x: Value, **_: object) -> str:
    return _convert(graph, out, graph.node(operator, graph.cast(x, np.float32)))


def _comparison(operator: str, graph: Graph, out: Type, *operands: Value) -> str:
    return graph.node(operator, *_on_numbers(graph, _aligned(graph, out, *operands)))


def _logic(operator: str, graph: Graph, out: Type, *operands: Value) -> str:
    operator = operator if out.dtype == bool else f"Bitwise{operator}"
    return graph.rounded(graph.node(operator, *_aligned(graph, out, *operands)), out.dtype)


def _shift(direction: str, graph: Graph, out: Type, *operands: Value) -> str:
    """ONNX shifts only unsigned numbers."""
    own, wide = np.dtype(f"u{out.dtype.itemsize}"), np.uint64
    unsigned = (graph.cast(graph.cast(x, own), wide) for x in _aligned(graph, out, *operands))
    return _convert(graph, out, graph.node("BitShift", *unsigned, direction=direction))


def _convert(graph: Graph, out: Type, x: Value | str, **_: object) -> str:
    return graph.rounded(graph.cast(x, held_as(out.dtype)), out.dtype)


def select(graph: Graph, out: Type, which: Value, *cases: Value) -> Value | str:
    (which,), (chosen, *others) = _aligned(graph, out, which), _on_numbers(graph, cases)
    for number, case in enumerate(others, 1):
        wanted = np.array(number, which.dtype)
        flags = which if which.dtype == bool else graph.node("Equal", which, wanted)
        chosen = graph.node("Where", flags, case, chosen)
    return graph.cast(chosen, bool) if out.dtype == bool else chosen


def _reduce(
    operator: str, graph: Graph, out: Type, x: Value, *, axes: Sequence[int], **_: object
) -> str:
    (numbers,) = _on_numbers(graph, [x])
    reduced = graph.node(operator, numbers, outer(axes), keepdims=0, noop_with_empty_axes=1)
    return _as_result(graph, out, reduced)


def _arg_extreme(
    operator: str, graph: Graph, out: Type, x: Value, *, axes: Sequence[int], **_: object
) -> str:
    numbers = x if held_as(x.dtype).kind == "f" else graph.cast(x, np.float64)
    return _convert(graph, out, graph.node(operator, numbers, axis=outer(axes)[0], keepdims=0))


def _cumsum(graph: Graph, out: Type, x: Value, *, axis: int, reverse: bool) -> str:
    sums = graph.node("CumSum", x, np.array(axis + 1), reverse=int(reverse))
    return graph.rounded(sums, out.dtype)


def _reshape(
    graph: Graph, out: Type, x: Value, *, dimensions: Sequence[int] | None, **_: object
) -> Value:
    return graph.reshape(x if dimensions is None else graph.transpose(x, dimensions), out.shape)


def _broadcast(
    graph: Graph, out: Type, x: Value, *, broadcast_dimensions: Sequence[int], **_: object
) -> Value | str:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    x = graph.reshape(
        graph.transpose(x, np.argsort(broadcast_dimensions).tolist()),
        [lengths.get(axis, 1) for axis in range(out.ndim)],
    )
    return x if x.shape == out.shape else graph.node("Expand", x, [1, *out.shape])


def _concatenate(graph: Graph, out: Type, *operands: Value, dimension: int) -> str:
    parts = (graph.batched(x) for x in operands if x.shape[dimension])
    return graph.node("Concat", *parts, axis=dimension + 1)


def _take(graph: Graph, out: Type, table: Value, places: Value) -> Value | str:
    if not isinstance(table, Batched):
        if (table == table[0]).all():  # as a mask is, in a game where every action is legal
            return np.full(out.shape, table[0])
        return graph.node("Gather", table, places)
    if isinstance(places, Batched):
        taken = graph.node("GatherElements", table, graph.reshape(places, [out.size]), axis=1)
    elif (np.diff(places.ravel()) == 1).all():
        first = int(places.flat[0])
        taken = graph.node("Slice", table, [first], [first + out.size], [1])
    else:
        taken = graph.node("Gather", table, places.ravel(), axis=1)
    return graph.reshape(Batched(taken, (out.size,), out.dtype), out.shape)


def _dot_general(
    graph: Graph,
    out: Type,
    *operands: Value,
    dimension_numbers: lax.DotDimensionNumbers,
    **_: object,
) -> Value:
    """With the weights on the right, the whole batch is one matrix product."""
    contracted, shared = dimension_numbers
    swapped = not isinstance(operands[0], Batched)

    def matrices(side: int) -> Value:
        x, inner, leading = operands[side], contracted[side], shared[side]
        free = [axis for axis in range(len(x.shape)) if axis not in (*inner, *leading)]
        rows, cols = (free, inner) if side == swapped else (inner, free)
        groups = [*([axis] for axis in leading), rows, cols]
        shape = [math.prod(x.shape[axis] for axis in group) for group in groups]
        x = graph.reshape(graph.transpose(x, [*leading, *rows, *cols]), shape)
        if not isinstance(x, Batched):
            return x.astype(out.dtype)
        return x if x.dtype == out.dtype else Batched(_convert(graph, out, x), x.shape, out.dtype)

    left, right = matrices(swapped), matrices(not swapped)
    name = graph.rounded(graph.node("MatMul", left, right), out.dtype)
    product = Batched(name, (*left.shape[:-1], right.shape[-1]), out.dtype)
    *leading, rows, cols = range(len(product.shape))
    return graph.reshape(
        graph.transpose(product, [*leading, cols, rows]) if swapped else product, out.shape
    )


def _convolution(
    graph: Graph,
    out: Type,
    x: Value,
    weights: Value,
    *,
    dimension_numbers: lax.ConvDimensionNumbers,
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    feature_group_count: int,
    batch_group_count: int,
    **_: object,
) -> Value:
    if (
        isinstance(weights, Batched)
        or max(*lhs_dilation, batch_group_count) > 1
        or np.min(padding) < 0
    ):
        raise UnsupportedError("a convolution that is transposed, crops, or has computed weights")
    x_order, weights_order, out_order = dimension_numbers
    x, shape = graph.transpose(x, x_order), tuple(out.shape[axis] for axis in out_order)
    convolved = graph.node(
        "Conv",
        graph.cast(graph.node("Reshape", x, [-1, *x.shape[1:]]), np.float32),
        weights.transpose(weights_order).astype(np.float32),
        strides=list(window_strides),
        pads=np.transpose(padding).ravel().tolist(),
        dilations=list(rhs_dilation),
        group=feature_group_count,
    )
    name = _convert(graph, out, graph.node("Reshape", convolved, [-1, *shape]))
    return graph.transpose(Batched(name, shape, out.dtype), np.argsort(out_order).tolist())


RULES: dict[str, Callable[..., Value | str]] = {
    **{name: functools.partial(_arithmetic, x) for name, x in _ARITHMETIC.items()},
    **{name: functools.partial(_comparison, x) for name, x in _COMPARISONS.items()},
    **{name: functools.partial(_in_float32, name.title()) for name in _IN_FLOAT32},
    **{name: functools.partial(_logic, name.title()) for name in _LOGIC},
    **{f"reduce_{k}": functools.partial(_reduce, f"Reduce{x}") for k, x in _REDUCTIONS.items()},
    "argmax": functools.partial(_arg_extreme, "ArgMax"),
    "argmin": functools.partial(_arg_extreme, "ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolution,
    "convert_element_type": _convert,
    "cumsum": _cumsum,
    "div": _divide,
    "dot_general": _dot_general,
    "reshape": _reshape,
    "select_n": select,
    "shift_left": functools.partial(_shift, "LEFT"),
    "shift_right_logical": functools.partial(_shift, "RIGHT"),
    "squeeze": lambda graph, out, x, **_: graph.reshape(x, out.shape),
    "take": _take,
    "transpose": lambda graph, _, x, permutation: graph.transpose(x, permutation),
}
