"""Grid points that differ only in their numbers, and so can share one compiled program."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr
from jax.stages import Traced
from jaxtyping import ArrayLike, PyTree, PyTreeDef

from jaxmarl_minimax.core.digests import digest, digest_text
from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.core.memory import size_in_bytes
from jaxmarl_minimax.core.pytree import frozen, static
from jaxmarl_minimax.core.schedules import Clock
from jaxmarl_minimax.sweeps import stages
from jaxmarl_minimax.sweeps.warm_start import WarmStart

Shapes = dict[str, jax.ShapeDtypeStruct]
Tracer = Callable[..., Traced]  # of a stage and its arguments
Leaves = list[PyTree]  # each an array, its shape, or None


@frozen
class Shared:
    """The leaves of `(job, context)` that all points have in common, and None for the rest."""

    leaves: Leaves
    structure: PyTreeDef = static()

    def join(self, varied: Leaves) -> tuple[Job, PyTree]:
        """One point's job and context, given the rest of its leaves."""
        pairs = zip(self.leaves, varied, strict=True)
        return self.structure.unflatten([x if own is None else own for x, own in pairs])


class RunShapes(NamedTuple):
    """Of one seed."""

    run: PyTree
    metrics: Shapes
    policies: Shapes
    tables: Shapes


class Group:
    """Jobs of one structure and shape, and their places in the grid.

    Each leaf of `(job, context)` has a column: its value at each point, or just one if all agree.
    """

    def __init__(
        self,
        points: Sequence[int],
        jobs: Sequence[Job],
        warm_start: WarmStart | None,
        trace: Tracer,
    ) -> None:
        self.points, self.warm_start, self._trace = np.array(points), warm_start, trace
        self.start = warm_start.shapes(points[0]) if warm_start else None
        self._job_structure = jax.tree.structure(jobs[0])
        self._columns = [_column(x) for x in zip(*map(jax.tree.leaves, jobs), strict=True)]
        self.job = self._job_at(0)
        self.preparation = self._trace(stages.prepare, self.job)
        self.context = self.preparation.out_info
        if warm_start:
            self._trace_run(None)
            warm_start.check_tables(points[0], list(self.shapes.tables))
        with warm_start.explaining(points[0]) if warm_start else contextlib.nullcontext():
            self._trace_run(self.start)

        varying = {i for i, column in enumerate(self._columns) if len(column) > 1}
        self._causes = [varying & x for x in _inputs_of_outputs(self.preparation.jaxpr.jaxpr)]
        abstract = jax.eval_shape(lambda *pair: pair, self.job, self.context)
        self._leaves, self._structure = jax.tree.flatten(abstract)
        self._varies = [len(x) > 1 for x in self._columns] + [bool(x) for x in self._causes]

    @property
    def row_bytes(self) -> int:
        """The size of what one point does not share with the others."""
        return size_in_bytes(self._split(self._leaves)[1])

    def trace(self) -> list[Traced]:
        """Every program of one run. No batch size or number of devices has a part in them."""
        step = np.int32(0)
        arguments = self.job, self.context, self.shapes.run, Clock(step, step), step
        return [self.preparation, *self._traced, self._trace(stages.advance, *arguments)]

    def digest(self) -> str:
        """Of the numbers and tables that each point gives to those programs."""
        columns = self._columns[: len(jax.tree.leaves(self.job))]
        digests = {key: digest(x) for key, x in {id(x): x for c in columns for x in c}.items()}
        return digest_text([self.points.tolist(), *([digests[id(x)] for x in c] for c in columns)])

    def prepare(self, compute: Callable[[Job], PyTree]) -> None:
        """Fill in the context's columns. Points share a context if it read nothing that differs."""
        causes, contexts, chosen = sorted(set().union(*self._causes)), {}, []
        for point in range(len(self.points)):
            key = tuple(id(self._columns[i][point]) for i in causes)
            if key not in contexts:
                leaves = jax.tree.leaves(compute(self._job_at(point)))
                pairs = zip(leaves, self._causes, strict=True)
                contexts[key] = [np.asarray(x) if why or not point else None for x, why in pairs]
            chosen.append(contexts[key])
        for i, why in enumerate(self._causes):
            self._columns.append([context[i] for context in (chosen if why else chosen[:1])])

    def abstract_rows(self, count: int) -> tuple[Shared, Leaves]:
        """The shapes of `shared()`, and of `varied` for `count` points."""
        shared, varied = self._split(self._leaves)
        return Shared(shared, self._structure), stacked_shapes(varied, count)

    def shared(self) -> Shared:
        return Shared(self._split([column[0] for column in self._columns])[0], self._structure)

    def varied(self, points: Sequence[int] | np.ndarray) -> Leaves:
        """What differs, stacked for these points of the group."""
        columns = self._split(self._columns)[1]
        return [column and np.stack([column[i] for i in points]) for column in columns]

    def _trace_run(self, start: Shapes | None) -> None:
        both = self.job, self.context
        begun = self._trace(stages.init, *both, (jax.ShapeDtypeStruct((), np.uint32), start))
        run = stacked_shapes(begun.out_info)
        scored, kept = (
            self._trace(x, *both, run) for x in (stages.evaluate, stages.policies_and_tables)
        )
        self._traced = begun, scored, kept
        self.shapes = RunShapes(run, scored.out_info[1], *kept.out_info)

    def _split(self, items: Leaves) -> tuple[Leaves, Leaves]:
        pairs = list(zip(items, self._varies, strict=True))
        return [None if own else x for x, own in pairs], [x if own else None for x, own in pairs]

    def _job_at(self, point: int) -> Job:
        return jax.tree.unflatten(self._job_structure, [x[point % len(x)] for x in self._columns])


def group_jobs(
    jobs: Sequence[Job], warm_start: WarmStart | None = None, trace: Tracer | None = None
) -> list[Group]:
    members: dict[Hashable, list[int]] = {}
    for point, job in enumerate(jobs):
        leaves, structure = jax.tree.flatten((job, warm_start and warm_start.shapes(point)))
        members.setdefault((structure, *map(np.shape, leaves)), []).append(point)
    return [
        Group(points, [jobs[i] for i in points], warm_start, trace or _trace)
        for points in members.values()
    ]


def stacked_shapes(shapes: PyTree, *lengths: int) -> PyTree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*lengths, *x.shape), x.dtype), shapes)


def _trace(stage: Callable[..., PyTree], *arguments: PyTree) -> Traced:
    return _jit(stage).trace(*arguments)


_jit = functools.cache(jax.jit)


def _column(leaves: Sequence[ArrayLike]) -> Leaves:
    """One leaf's values, in one type, with equal ones made the same object."""
    objects = {id(leaf): leaf for leaf in leaves}
    if len(objects) == 1:
        return [leaves[0]]
    dtype = functools.reduce(jnp.promote_types, {jnp.result_type(x) for x in objects.values()})
    distinct: dict[str, np.ndarray] = {}
    arrays = {key: np.asarray(leaf, dtype) for key, leaf in objects.items()}
    same = {key: distinct.setdefault(digest(array), array) for key, array in arrays.items()}
    return [same[id(leaf)] for leaf in leaves] if len(distinct) > 1 else list(distinct.values())


def _inputs_of_outputs(program: Jaxpr) -> list[set[int]]:
    """For each output of a program, the inputs that it may depend on."""
    inputs = {id(variable): {i} for i, variable in enumerate(program.invars)}
    for equation in program.eqns:
        read = set().union(*(inputs.get(id(variable), ()) for variable in equation.invars))
        inputs |= {id(variable): read for variable in equation.outvars}
    return [inputs.get(id(variable), set()) for variable in program.outvars]
