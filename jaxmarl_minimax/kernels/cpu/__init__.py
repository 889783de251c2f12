"""On a CPU, a batch is one native function that runs the items one after another."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr

from jaxmarl_minimax.kernels.batch import Batch, in_place, run_in_lockstep, run_in_turn
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError
from jaxmarl_minimax.kernels.compiler.replay import replay_program
from jaxmarl_minimax.kernels.cpu.handler import Pointer, batch_loop, layout_of
from jaxmarl_minimax.kernels.cpu.machine import LLVMMachine


class Item(NamedTuple):
    """One item's program, as an LLVM function, and the memory that it needs besides its own."""

    function: str
    scratch_bytes: int
    constants: list[np.ndarray]


_items: weakref.WeakKeyDictionary[ClosedJaxpr, Item | str] = weakref.WeakKeyDictionary()


def obstacle(program: ClosedJaxpr) -> str | None:
    """What keeps the program from being native code, if anything does."""
    item = compiled(program, whole_tables=False)
    return item if isinstance(item, str) else None


def compiled(program: ClosedJaxpr, whole_tables: bool) -> Item | str:
    if program not in _items:
        machine = LLVMMachine(whole_tables)
        try:
            replay_program(machine, program, machine.parameter, machine.parameter)
            _items[program] = Item(
                machine.function("item"), machine.scratch_bytes, machine.constants
            )
        except UnsupportedError as error:
            _items[program] = str(error)
        except Exception as error:  # a newer JAX may change an operation that is known by name
            _items[program] = f"an operation in a form that is not known ({error!r})"
    return _items[program]


def run(batch: Batch) -> Sequence[Array]:
    """Each item takes only its own branches, and its tables stay in cache."""
    from jaxmarl_minimax.kernels.cpu import native  # LLVM is slow to import

    program, shape = batch.program, batch.shape
    if isinstance(item := compiled(program, whole_tables=not batch.threads), str):
        return run_in_turn(batch) if batch.threads else run_in_lockstep(batch)

    operands, pointers, aliases = [], [], {}
    for i, (arg, aval) in enumerate(zip(batch.args, program.in_avals, strict=True)):
        if in_place(program, i):
            arg, aliases[1 + i] = jnp.broadcast_to(arg, shape + aval.shape), i
            pointers.append(Pointer("results", i, shape, _bytes(aval)))
        else:
            pointers.append(Pointer("operands", 1 + i, arg.shape[: len(shape)], _bytes(aval)))
        operands.append(arg)
    results = [jax.ShapeDtypeStruct(shape + x.shape, x.dtype) for x in program.out_avals]
    for i, aval in enumerate(program.out_avals):
        if not in_place(program, i):
            pointers.append(Pointer("results", i, shape, _bytes(aval)))
    pointers.append(Pointer("results", len(results)))
    results.append(jax.ShapeDtypeStruct((item.scratch_bytes,), np.uint8))
    pointers += [Pointer("operands", 1 + len(operands) + k) for k in range(len(item.constants))]

    layout = layout_of(pointers, shape)
    target = native.register(f"{item.function}\n{batch_loop(pointers, len(layout))}")
    call = jax.ffi.ffi_call(target, results, input_output_aliases=aliases)
    return call(layout, *operands, *item.constants)[:-1]


def _bytes(aval: jax.core.ShapedArray) -> int:
    return aval.size * aval.dtype.itemsize
