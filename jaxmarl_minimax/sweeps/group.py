"""Grid points that differ only in their numbers, and so can share one compiled program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr

from jaxmarl_minimax.core.fingerprint import digest
from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.core.memory import size_in_bytes
from jaxmarl_minimax.core.pytree import frozen, static


@frozen
class Shared:
    """The leaves of `(job, context)` that all points have in common, and None for the rest."""

    leaves: list[Any]
    structure: Any = static()

    def join(self, varied: list[Any]) -> tuple[Job, Any]:
        """One point's job and context, given the rest of its leaves."""
        pairs = zip(self.leaves, varied, strict=True)
        return self.structure.unflatten([x if own is None else own for x, own in pairs])


class Shapes(NamedTuple):
    """Of one seed."""

    run: Any
    metrics: dict[str, jax.ShapeDtypeStruct]
    policies: dict[str, jax.ShapeDtypeStruct]


class Group:
    """Jobs of one structure and shape, and their places in the grid.

    Each leaf of `(job, context)` has a column: its value at each point, or just one if all agree.
    """

    def __init__(self, points: Sequence[int], jobs: Sequence[Job]) -> None:
        self.points = np.array(points)
        self._job_structure = jax.tree.structure(jobs[0])
        self._columns = [_column(x) for x in zip(*map(jax.tree.leaves, jobs), strict=True)]
        self.job = self._job_at(0)
        self.preparation = _prepare.trace(self.job)
        self.context = self.preparation.out_info
        self.shapes = Shapes(*_shapes.eval_shape(self.job, self.context))

        varying = {i for i, column in enumerate(self._columns) if len(column) > 1}
        self._causes = [varying & x for x in _inputs_of_outputs(self.preparation.jaxpr.jaxpr)]
        abstract = jax.eval_shape(lambda *pair: pair, self.job, self.context)
        self._leaves, self._structure = jax.tree.flatten(abstract)
        self._varies = [len(x) > 1 for x in self._columns] + [bool(x) for x in self._causes]

    @property
    def row_bytes(self) -> int:
        """The size of what one point does not share with the others."""
        return size_in_bytes(self._split(self._leaves)[1])

    def prepare(self, compute: Callable[[Job], Any]) -> None:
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

    def abstract_rows(self, count: int) -> tuple[Shared, list[Any]]:
        """The shapes of `shared()`, and of `varied` for `count` points."""
        shared, varied = self._split(self._leaves)
        return Shared(shared, self._structure), stacked_shapes(varied, count)

    def shared(self) -> Shared:
        return Shared(self._split([column[0] for column in self._columns])[0], self._structure)

    def varied(self, points: Sequence[int] | np.ndarray) -> list[Any]:
        """What differs, stacked for these points of the group."""
        columns = self._split(self._columns)[1]
        return [column and np.stack([column[i] for i in points]) for column in columns]

    def _split(self, items: list[Any]) -> tuple[list[Any], list[Any]]:
        pairs = list(zip(items, self._varies, strict=True))
        return [None if own else x for x, own in pairs], [x if own else None for x, own in pairs]

    def _job_at(self, point: int) -> Job:
        return jax.tree.unflatten(self._job_structure, [x[point % len(x)] for x in self._columns])


def group_jobs(jobs: Sequence[Job]) -> list[Group]:
    members: dict[Any, list[int]] = {}
    for point, job in enumerate(jobs):
        leaves, structure = jax.tree.flatten(job)
        members.setdefault((structure, *map(np.shape, leaves)), []).append(point)
    return [Group(points, [jobs[i] for i in points]) for points in members.values()]


def stacked_shapes(shapes: Any, *lengths: int) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*lengths, *x.shape), x.dtype), shapes)


@jax.jit
def _prepare(job: Job) -> Any:
    return job.prepare()


@jax.jit
def _shapes(job: Job, context: Any) -> tuple[Any, Any, Any]:
    run = job.init(context, jax.random.key(0))
    return run, job.evaluate(context, run)[1], job.policies(run)


def _column(leaves: Sequence[Any]) -> list[Any]:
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
