"""`kernel`: write the program for one item, and each platform batches it in its own best way.

Plain `vmap` runs a batch in lockstep: every item takes both sides of each branch and waits for the
slowest loop, and XLA launches each small operation separately. Here `vmap` only records a batch
axis. How to run the batch is decided when the program is compiled and the platform is known.
"""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NoReturn, TypedDict, Unpack, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, Jaxpr, Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, batching, mlir
from jaxtyping import PyTree

from jaxmarl_minimax.kernels import cpu, gpu
from jaxmarl_minimax.kernels.batch import Batch, run_in_lockstep
from jaxmarl_minimax.kernels.tracing import as_plain_arrays, equations, trace

Backend = Callable[[Batch], Sequence[Array]]

_NUMERIC = Array, np.ndarray, np.generic, int, float

kernel_p = Primitive("kernel")
kernel_p.multiple_results = True


class _Params(TypedDict):
    """The primitive's: what makes a `Batch` of its arguments."""

    program: ClosedJaxpr
    shape: tuple[int, ...]
    threads: bool


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Decorate a pure function of pytrees of arrays. It may use 64-bit types, whatever JAX's mode.

    To update large tables in place, take them as the first argument and return them first.
    """
    return _decorated(function, x64=True, threads=True)


def array_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A `kernel` that works on whole tables at once, so a GPU runs it by plain `vmap`."""
    return _decorated(function, x64=True, threads=False)


def native[Function: Callable[..., object]](function: Function, *static_argnames: str) -> Function:
    """The same function, which a CPU runs as native code if it can. That compiles much sooner.

    Python numbers reach it as arrays with a dtype, and no longer weakly typed.
    """
    signature = inspect.signature(function)

    @functools.cache
    def specialised(**static: Hashable) -> Callable[[dict[str, PyTree]], PyTree]:
        def plain(traced: dict[str, PyTree]) -> PyTree:
            return function(**traced, **static)

        compiled = jax.custom_jvp(_decorated(plain, x64=False, threads=False))
        compiled.defjvp(functools.partial(jax.jvp, plain))
        return compiled

    @functools.wraps(function)
    def call(*args: PyTree, **kwargs: PyTree) -> PyTree:
        given = signature.bind(*args, **kwargs).arguments
        static = {name: given.pop(name) for name in static_argnames if name in given}
        if not all(isinstance(x, _NUMERIC) for x in jax.tree.leaves(given)):
            return function(**given, **static)
        return specialised(**static)(given)

    return cast(Function, call)


def obstacles(jaxpr: Jaxpr, platform: str) -> list[str]:
    """What keeps each `kernel` that the program calls off this platform's fast path."""
    backend = cpu if platform == "cpu" else gpu
    calls = (x.params for x in equations(jaxpr) if x.primitive is kernel_p and x.params["threads"])
    return sorted({found for x in calls if (found := backend.obstacle(x["program"]))})


def _decorated[Function: Callable[..., object]](
    function: Function, *, x64: bool, threads: bool
) -> Function:
    @functools.wraps(function)
    def call(*args: PyTree) -> PyTree:
        arrays, rebuild_args = as_plain_arrays(jax.tree.map(jnp.asarray, args))
        rebuild_results: Callable[[Sequence[Array]], PyTree] = list

        def on_arrays(*arrays: Array) -> list[Array]:
            nonlocal rebuild_results
            results, rebuild_results = as_plain_arrays(function(*rebuild_args(arrays)))
            return results

        program = trace(on_arrays, arrays, x64=x64 or jax.enable_x64.value)
        if program.effects and not x64:  # prints and callbacks keep their order in plain JAX
            return function(*args)
        return rebuild_results(kernel_p.bind(*arrays, program=program, shape=(), threads=threads))

    return cast(Function, jax.jit(call))


@kernel_p.def_abstract_eval
def _output_types(
    *inputs: ShapedArray, program: ClosedJaxpr, shape: tuple[int, ...], threads: bool
) -> list[ShapedArray]:
    # Under `shard_map`, outputs vary from device to device as the inputs do.
    like = max(inputs, key=lambda x: len(x.manual_axis_type.varying))
    placement = {
        "sharding": like.sharding.update(spec=jax.P()),
        "manual_axis_type": like.manual_axis_type,
    }
    return [ShapedArray(shape + x.shape, x.dtype, **placement) for x in program.out_avals]


def _add_batch_axis(
    args: Sequence[Array],
    axes: Sequence[int | None],
    *,
    program: ClosedJaxpr,
    shape: tuple[int, ...],
    threads: bool,
) -> tuple[Sequence[Array], list[int]]:
    pairs = list(zip(args, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    leading = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    outputs = kernel_p.bind(*leading, program=program, shape=(size, *shape), threads=threads)
    return outputs, [0] * len(outputs)


def _refuse_gradient(*_: object, **__: object) -> NoReturn:
    raise NotImplementedError(
        "only solve_matrix has a gradient. Wrap the arguments of other solvers, and of tabular"
        " training, in jax.lax.stop_gradient"
    )


def _run(backend: Backend, *args: Array, **params: Unpack[_Params]) -> Sequence[Array]:
    batch = Batch(args=args, **params)
    with _precision(backend, batch.program), jax.disable_jit(False):
        return backend(batch) if batch.size != 0 else run_in_lockstep(batch)


def _lower(
    backend: Backend,
    context: mlir.LoweringRuleContext,
    *args: ir.Value,
    **params: Unpack[_Params],
) -> Sequence[ir.Value]:
    # XLA can split lockstep code over devices by itself, but it cannot see into a kernel.
    partitioned = getattr(context.module_context.axis_context, "num_devices", 1) > 1
    # What is exported may be run by a process that has not compiled the native code.
    exported = context.module_context.lowering_parameters.for_export and backend is cpu.run
    backend = run_in_lockstep if partitioned or exported else backend
    types = cast(Sequence[ShapedArray], context.avals_in)
    local = context.replace(avals_in=[ShapedArray(x.shape, x.dtype) for x in types])
    with _precision(backend, params["program"]):
        run = functools.partial(_run, backend, **params)
        return mlir.lower_fun(run, multiple_results=True)(local, *args)


def _precision(backend: Backend, program: ClosedJaxpr) -> AbstractContextManager[None]:
    """64-bit mode, unless plain JAX can do without. It changes the type of a symbolic length."""
    made = [x.aval for op in equations(program.jaxpr) for x in op.outvars]
    wide = any(str(getattr(x, "dtype", "")).endswith("64") for x in [*program.in_avals, *made])
    return jax.enable_x64(True) if wide or backend is not run_in_lockstep else nullcontext()


ad.primitive_jvps[kernel_p] = _refuse_gradient
batching.primitive_batchers[kernel_p] = _add_batch_axis
kernel_p.def_impl(functools.partial(_run, run_in_lockstep))
mlir.register_lowering(kernel_p, functools.partial(_lower, run_in_lockstep))
mlir.register_lowering(kernel_p, functools.partial(_lower, cpu.run), platform="cpu")
mlir.register_lowering(kernel_p, functools.partial(_lower, gpu.run), platform="cuda")
