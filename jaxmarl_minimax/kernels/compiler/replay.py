"""Walking a planned program, and writing its code.

Small arrays are computed at once, into registers. A large one stays a formula, fused into its
reader, unless its elements would be computed more than once. A write to a table is made in place
as soon as nothing needs the old table.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

from jax.extend.core import ClosedJaxpr

from jaxmarl_minimax.kernels.batch import SMALL, in_place
from jaxmarl_minimax.kernels.compiler.machine import (
    Machine,
    Memory,
    Shape,
    UnsupportedError,
    Value,
    Values,
    lanes_of,
)
from jaxmarl_minimax.kernels.compiler.planning import Plan, Step, plan
from jaxmarl_minimax.kernels.compiler.program import Var, flatten
from jaxmarl_minimax.kernels.compiler.rules import (
    COMBINERS,
    RULES,
    VIEWS,
    differ_by_unit_axes,
    transposed,
    with_unit_axes,
)
from jaxmarl_minimax.kernels.compiler.storage import Storage
from jaxmarl_minimax.kernels.compiler.tensors import (
    Formula,
    Patched,
    Registers,
    Stored,
    Tensor,
    constant,
    unpatched,
)
from jaxmarl_minimax.kernels.compiler.tiles import fits_registers, tile_width, tiles_of

_COSTLIEST_FORMULA = 100  # operations an element. This bounds the size of the code
Home = Stored | None  # where a result crosses a branch or loop: in this memory, or in registers


def replay_program(
    machine: Machine,
    program: ClosedJaxpr,
    argument: Callable[[int], object],
    result: Callable[[int], object],
) -> None:
    """Write the code that reads the program's arguments and fills its results.

    `argument(i)` and `result(i)` give a memory's handle. A result made in place needs none.
    """
    args = [
        Memory(argument(i), x.dtype, x.size, writable=in_place(program, i))
        for i, x in enumerate(program.in_avals)
    ]
    results = [
        args[i] if in_place(program, i) else Memory(result(i), x.dtype, x.size, writable=True)
        for i, x in enumerate(program.out_avals)
    ]
    planned, storage = plan(flatten(program, machine.platform)), Storage(machine, [], set())
    sources, targets = (
        [Stored(machine, x.shape, memory) for x, memory in zip(*pair, strict=True)]
        for pair in ((planned.inputs, args), (planned.outputs, results))
    )
    tensors = [x.in_registers() if x.size <= SMALL else x for x in sources]
    storage.assign(targets, _run(planned, storage, tensors))


def _run(plan: Plan, storage: Storage, args: Sequence[Tensor]) -> list[Tensor]:
    live = storage.live
    live.update((x, arg) for x, arg in zip(plan.inputs, args, strict=True) if x in plan.demand)

    def look_up(variable: Var) -> Tensor:
        if variable.constant is not None:
            return constant(storage.machine, variable.constant)
        return live[variable]

    for step in plan.steps:
        operands = list(map(look_up, step.op.inputs))
        for variable in step.last_uses:
            live.pop(variable, None)
        storage.reserved = {memory for operand in operands for memory in operand.reads}
        results = zip(step.op.outputs, _apply(step, storage, operands), strict=True)
        needed = {x: result for x, result in results if x in plan.demand}
        live.update(needed)
        for variable in needed:
            live[variable] = _settled(step.op.name, variable, plan.demand[variable], storage)
    return list(map(look_up, plan.outputs))


def _apply(step: Step, storage: Storage, operands: list[Tensor]) -> Sequence[Tensor]:
    op, machine = step.op, storage.machine
    if op.name in ("cond", "while"):
        return (_cond if op.name == "cond" else _while)(step, storage, operands)
    if op.name == "own":
        return operands
    if not any(x.size for x in op.outputs):
        return [Formula.filled(machine, x.shape, x.dtype.type(0)) for x in op.outputs]
    if op.name == "reshape":
        return [_reshaped(operands[0], op.params["dimensions"], op.outputs[0].shape, storage)]
    results = RULES[op.name](machine, op, *operands)
    return results if isinstance(results, list) else [results]


def _settled(name: str, variable: Var, demand: float, storage: Storage) -> Tensor:
    """An operation's result, in the form in which it waits for its readers."""
    tensor = storage.live[variable]
    if name == "own":
        return _owned(variable, storage)
    if isinstance(tensor, Patched) and _is_table(tensor) and tensor.cost < _COSTLIEST_FORMULA:
        tensor = storage.live[variable] = _with_patches_computed(tensor)
        return storage.in_place(variable) or tensor
    if isinstance(tensor, Stored) or (name in VIEWS and tensor.size > 1):
        return tensor
    mostly_read = tensor.size <= SMALL or 2 * demand > tensor.size
    if tensor.fits_registers and (mostly_read or isinstance(tensor, Patched)):
        return tensor.in_registers()
    if min(demand, tensor.size) > (most := storage.machine.most_computed):
        raise UnsupportedError(f"an array of over {most} elements")
    repeats = demand > tensor.size or (name in COMBINERS and demand == tensor.size)
    unwieldy = demand == tensor.size and tensor.cost > _COSTLIEST_FORMULA
    if (repeats and tensor.cost) or unwieldy or isinstance(tensor, Patched):
        return storage.in_place(variable) or storage.copy(tensor)
    return tensor


def _owned(variable: Var, storage: Storage) -> Tensor:
    """In memory that a loop or a branch may overwrite; or if it is small, anywhere but memory."""
    tensor = storage.live[variable]
    if _is_table(tensor) or not tensor.fits_registers:
        return storage.in_place(variable) or storage.copy(tensor)
    return tensor.in_registers() if isinstance(tensor, Stored) else tensor


def _is_table(tensor: Tensor) -> bool:
    """Whether it stays in memory as it is written to."""
    base = unpatched(tensor)
    return isinstance(base, Stored) and (base.memory.writable or not base.fits_registers)


def _with_patches_computed(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Patched):
        return tensor
    patch = tensor.patch.in_registers() if tensor.patch.fits_registers else tensor.patch
    return Patched(_with_patches_computed(tensor.base), patch, tensor.starts)


def _reshaped(x: Tensor, order: Sequence[int] | None, shape: Shape, storage: Storage) -> Tensor:
    machine, x = x.machine, x if order is None else transposed(x, order)
    if not isinstance(x, Stored):
        if differ_by_unit_axes(x.shape, shape):
            return with_unit_axes(x, shape)
        x = storage.copy(x)
    if isinstance(x, Stored):
        return Stored(machine, shape, x.memory)
    elements = (x.at(index) for index in itertools.product(*map(range, x.shape)))
    indices = tiles_of(machine, shape, tile_width(machine, shape))
    tiles = [machine.pack(list(itertools.islice(elements, lanes_of(index)))) for index in indices]
    return Registers(machine, shape, x.dtype, tiles)


def _cond(step: Step, storage: Storage, operands: list[Tensor]) -> list[Tensor]:
    def home(position: int, result: Var) -> Home:
        if position in step.homes and isinstance(taken := operands[step.homes[position]], Stored):
            return taken
        return None if fits_registers(storage.machine, result.shape) else storage.allocate(result)

    def take(plan: Plan) -> Values:
        inner = storage.within()
        return _leave(inner, homes, _run(plan, inner, operands[1:]))

    homes = [home(*pair) for pair in enumerate(step.op.outputs)]
    branches = [functools.partial(take, plan) for plan in step.plans]
    values = storage.machine.switch(operands[0].scalar(), branches)
    return _arrive(storage.machine, homes, step.op.outputs, values)


def _while(step: Step, storage: Storage, operands: list[Tensor]) -> list[Tensor]:
    machine, results, (test, body) = storage.machine, step.op.outputs, step.plans
    start, fixed = operands[: len(results)], operands[len(results) :]
    homes = [x if isinstance(x, Stored) and x.size > SMALL else None for x in start]

    def goes_on(values: Values) -> Value:
        args = [*_arrive(machine, homes, results, values), *fixed]
        return _run(test, storage.within(args), args)[0].scalar()

    def go_round(values: Values) -> Values:
        inner, carried = storage.within(fixed), _arrive(machine, homes, results, values)
        return _leave(inner, homes, _run(body, inner, [*carried, *fixed]))

    values = machine.loop(goes_on, go_round, _registers(homes, start))
    return _arrive(machine, homes, results, values)


def _leave(storage: Storage, homes: Sequence[Home], tensors: Sequence[Tensor]) -> Values:
    """End a block: put its large results in their homes, and give the rest as values."""
    values = _registers(homes, tensors)
    large = [tensor for home, tensor in zip(homes, tensors, strict=True) if home]
    storage.assign([home for home in homes if home], large)
    return values


def _registers(homes: Sequence[Home], tensors: Sequence[Tensor]) -> Values:
    pairs = zip(homes, tensors, strict=True)
    return [tile for home, tensor in pairs if not home for tile in tensor.tiles()]


def _arrive(
    machine: Machine, homes: Sequence[Home], variables: Sequence[Var], values: Values
) -> list[Tensor]:
    """Undo `_leave`."""
    remaining = iter(values)

    def gathered(x: Var) -> Tensor:
        count = len(tiles_of(machine, x.shape, tile_width(machine, x.shape)))
        return Registers(machine, x.shape, x.dtype, list(itertools.islice(remaining, count)))

    return [home or gathered(x) for home, x in zip(homes, variables, strict=True)]
