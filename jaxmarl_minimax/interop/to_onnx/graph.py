"""An ONNX graph under construction, in which every computed array leads with the batch's axis."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

import jax.numpy as jnp
import numpy as np
import onnx
from jax.typing import DTypeLike
from onnx import helper, numpy_helper

from jaxmarl_minimax.kernels.compiler.machine import Shape, UnsupportedError

OPSET, _IR_VERSION = 18, 8  # those of ONNX 1.13, the first with bitwise operations
_UNSUPPORTED = "Unsupported"


@dataclasses.dataclass(frozen=True)
class Batched:
    """An array that depends on the inputs. `shape` and `dtype` are one item's, as JAX sees them."""

    name: str
    shape: Shape
    dtype: np.dtype


Value = Batched | np.ndarray  # what does not depend on the inputs is computed beforehand


def held_as(dtype: DTypeLike) -> np.dtype:
    """Runtimes compute in few types, so a narrow one is held in a wider."""
    if str(dtype) in ("bool", "int32", "int64", "float32", "float64"):
        return np.dtype(dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        return np.dtype(np.float32)
    if jnp.issubdtype(dtype, jnp.integer) and dtype != np.uint64:
        return np.dtype(np.int64)
    raise UnsupportedError(f"arrays of {dtype}")


class Graph:
    """`inputs` are by name, in the types that a caller gives them."""

    def __init__(self, inputs: Mapping[str, Batched]) -> None:
        self.inputs = inputs
        self.nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[str, Shape, bytes], onnx.TensorProto] = {}
        self._names = (f"v{number}" for number in itertools.count())
        self._reshaped: dict[Batched, Batched] = {}
        self._batch = self.node("Shape", next(iter(inputs)), end=1)

    def new_name(self) -> str:
        return next(self._names)

    def node(self, operator: str, *inputs: str | Value | list[int], **attributes: object) -> str:
        """Add a node, and return the name of its result."""
        names, result = list(map(self._name_of, inputs)), self.new_name()
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))  # type: ignore[arg-type]
        return result

    def unsupported(self, what: str) -> str:
        """A result that cannot be computed, which matters only if an output needs it."""
        return self.node(_UNSUPPORTED, doc_string=what)

    def cast(self, x: str | Value, dtype: DTypeLike) -> str:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def rounded(self, name: str, dtype: DTypeLike) -> str:
        """The result of arithmetic in a wider type, as `dtype` would have held it."""
        return (
            name if held_as(dtype) == dtype else self.cast(self.cast(name, dtype), held_as(dtype))
        )

    def batched(self, x: Value) -> Batched:
        """A constant is repeated for each item."""
        if isinstance(x, Batched):
            return x
        shape = self.node("Concat", self._batch, list(x.shape), axis=0)
        return Batched(self.node("Expand", x, shape), x.shape, x.dtype)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if not isinstance(x, Batched):
            return x.reshape(shape)
        source = self._reshaped.get(x, x)
        if source.shape == tuple(shape):
            return source
        result = Batched(self.node("Reshape", source, [0, *shape]), tuple(shape), x.dtype)
        self._reshaped[result] = source
        return result

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if not isinstance(x, Batched):
            return x.transpose(order)
        shape, moved = tuple(x.shape[i] for i in order), [i for i in order if x.shape[i] > 1]
        if moved == sorted(moved):
            return self.reshape(x, shape)
        return Batched(self.node("Transpose", x, perm=[0, *outer(order)]), shape, x.dtype)

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[onnx.NodeProto]]:
        """Nodes go to a list of their own, for the body of a loop."""
        outside, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outside

    def model(self, outputs: Mapping[str, Value], kept: Collection[str]) -> onnx.ModelProto:
        """What the outputs need, and no more. The inputs named in `kept` stay in any case."""
        for name, x in outputs.items():
            self.cast(self.batched(x), x.dtype)
            self.nodes[-1].output[0] = name
        needed = {*outputs, *kept}
        nodes = _pruned(self.nodes, needed)
        if lacking := {x.doc_string for x in _all(nodes) if x.op_type == _UNSUPPORTED}:
            raise UnsupportedError(", ".join(sorted(lacking)))
        graph = helper.make_graph(
            nodes,
            "policy",
            [declared(name, x.dtype, x.shape) for name, x in self.inputs.items() if name in needed],
            [declared(name, x.dtype, x.shape) for name, x in outputs.items()],
            [x for x in self._constants.values() if x.name in needed],
        )
        return helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="jaxmarl_minimax",
        )

    def _name_of(self, x: str | Value | list[int]) -> str:
        if isinstance(x, str | Batched):
            return x if isinstance(x, str) else x.name
        array = np.array(x, np.int64) if isinstance(x, list) else x.astype(held_as(x.dtype))
        if (key := (array.dtype.name, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.new_name())
        return self._constants[key].name


def outer(axes: Sequence[int]) -> list[int]:
    """An item's axes, counted with the batch's in front."""
    return [int(axis) + 1 for axis in axes]


def declared(name: str, dtype: DTypeLike, shape: Shape | None) -> onnx.ValueInfoProto:
    """A batch of items of that shape; or with none, one number."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, [] if shape is None else ["batch", *shape])


def _pruned(nodes: Sequence[onnx.NodeProto], needed: set[str]) -> list[onnx.NodeProto]:
    """The nodes that lead to what is `needed`, which gains all that they read."""
    kept = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            for body in _bodies(node):
                needed.update(x.name for x in body.output)
                inner = _pruned(body.node, needed)
                del body.node[:]
                body.node.extend(inner)
            needed.update(node.input)
            kept.append(node)
    return kept[::-1]


def _all(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for body in _bodies(node):
            yield from _all(body.node)


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [x.g for x in node.attribute if x.HasField("g")]
