"""What a replay must know ahead: how much of each array is read, and when it is last needed."""

import collections
import dataclasses
import math
from collections.abc import Mapping

from jaxmarl_minimax.kernels.batch import SMALL
from jaxmarl_minimax.kernels.compiler.machine import UnsupportedError
from jaxmarl_minimax.kernels.compiler.program import Block, Op, Var
from jaxmarl_minimax.kernels.compiler.rules import COMBINERS, RULES, VIEWS
from jaxmarl_minimax.kernels.compiler.scalar_functions import ELEMENTWISE
from jaxmarl_minimax.kernels.compiler.slicing import sliced_early


@dataclasses.dataclass
class Step:
    """An operation, its planned blocks, and the variables that nothing needs after it.

    `homes` pairs a `cond`'s result with the input whose memory it takes over, both by position.
    """

    op: Op
    plans: list["Plan"]
    last_uses: list[Var]
    homes: Mapping[int, int]


@dataclasses.dataclass
class Plan:
    """`demand` is how many of each variable's elements its readers will ask for, in all."""

    inputs: list[Var]
    steps: list[Step]
    outputs: list[Var]
    demand: Mapping[Var, float]


def plan(block: Block) -> Plan:
    """An `own` step comes before each loop or branch that may write to an array in place."""
    block = sliced_early(block)
    demand: dict[Var, float] = collections.defaultdict(float)
    steps: list[Step] = []

    def add(op: Op, plans: list[Plan], homes: Mapping[int, int]) -> None:
        last_uses = [x for x in dict.fromkeys(op.inputs + op.outputs) if x not in demand]
        for variable, count in zip(op.inputs, _demands(op, plans, demand), strict=True):
            demand[variable] += count
        steps.append(Step(op, plans, last_uses, homes))

    for variable in block.outputs:
        demand[variable] += variable.size
    for op in reversed(_reads_first(block.ops)):
        if op.name not in RULES and op.name not in ("cond", "reshape", "while"):
            raise UnsupportedError(op.name)
        homes = {i: j for i, j in _homes(op).items() if op.inputs[j] not in demand}
        owned = {i: Var(op.inputs[i].shape, op.inputs[i].dtype) for i in _written(op, homes)}
        inputs = [owned.get(i, x) for i, x in enumerate(op.inputs)]
        add(dataclasses.replace(op, inputs=inputs), list(map(plan, op.blocks)), homes)
        for i, variable in owned.items():
            add(Op("own", [op.inputs[i]], [variable], {}), [], {})
    return Plan(block.inputs, steps[::-1], block.outputs, dict(demand))


def _written(op: Op, homes: Mapping[int, int]) -> list[int]:
    """Which of its inputs a loop or a branch may overwrite."""
    inputs = range(len(op.outputs)) if op.name == "while" else homes.values()
    return [i for i in inputs if op.inputs[i].size > SMALL]


def _reads_first(ops: list[Op]) -> list[Op]:
    """A loop or branch that writes to a table waits for the other readers, to save a copy."""
    ops = list(ops)
    for op in [x for x in ops if x.blocks]:
        tables, start = {op.inputs[i] for i in _written(op, _homes(op))}, ops.index(op)
        end = max((i for i, x in enumerate(ops) if tables.intersection(x.inputs)), default=start)
        sooner, later, waiting = [], [op], set(op.outputs)
        for other in ops[start + 1 : end + 1]:
            if waiting.intersection(other.inputs):
                waiting.update(other.outputs)
                later.append(other)
            else:
                sooner.append(other)
        ops[start : end + 1] = sooner + later
    return ops


def _demands(op: Op, plans: list[Plan], demand: Mapping[Var, float]) -> list[float]:
    if op.name == "cond":
        inner = ([plan.demand.get(x, 0) for x in plan.inputs] for plan in plans)
        return [1, *map(max, zip(*inner, [0] * len(plans[0].inputs), strict=True))]
    if op.name == "while":
        return [x.size if i < len(op.outputs) else math.inf for i, x in enumerate(op.inputs)]
    if op.name in VIEWS:
        return [sum(demand.get(x, 0) for x in op.outputs), *[1] * (len(op.inputs) - 1)]
    # What is asked for more than once is stored, so each element is computed once at most.
    computed = sum(min(demand.get(x, 0), x.size) for x in op.outputs)
    if op.name in COMBINERS:
        return [computed * op.inputs[0].size / max(op.outputs[0].size, 1)]
    if op.name in ELEMENTWISE or op.name in ("map", "gather"):
        return [computed] * len(op.inputs)
    return [x.size for x in op.inputs]


def _homes(op: Op) -> dict[int, int]:
    """For each table that a `cond` gives, the input that some branch makes it from."""
    homes: dict[int, int] = {}
    for block in op.blocks if op.name == "cond" else ():
        origins = _origins(block)
        for i, output in enumerate(block.outputs):
            if i not in homes and output in origins and origins[output] + 1 not in homes.values():
                homes[i] = origins[output] + 1
    return homes


def _origins(block: Block) -> dict[Var, int]:
    """The input of `block` that each of its tables could be made from in place."""
    origins = {x: i for i, x in enumerate(block.inputs) if x.size > SMALL}
    for op in block.ops:
        sources = {i: [op.inputs[j]] for i, j in _homes(op).items()}
        if op.name == "while":
            sources = {i: [x] for i, x in enumerate(op.inputs[: len(op.outputs)])}
        elif op.name in ELEMENTWISE or op.name in ("dynamic_update_slice", "map"):
            sources = {0: op.inputs}
        for i, candidates in sources.items():
            like = op.outputs[i].shape, op.outputs[i].dtype
            for source in candidates:
                if source in origins and (source.shape, source.dtype) == like:
                    origins.setdefault(op.outputs[i], origins[source])
    return origins
