"""Two ways to sweep a whole game: in blocks on every core, or within one traced program."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float, Shaped

from jaxmarl_minimax.core.cores import usable_cores
from jaxmarl_minimax.core.progress import Progress
from jaxmarl_minimax.kernels import Index
from jaxmarl_minimax.solvers.bellman import Flag, Values
from jaxmarl_minimax.solvers.gauss_seidel import block
from jaxmarl_minimax.solvers.gauss_seidel.block import Report, Span, Survey
from jaxmarl_minimax.solvers.gauss_seidel.rules import Rule, SweepSettings
from jaxmarl_minimax.solvers.gauss_seidel.stages import Stages

Blocks = list[Shaped[Array, "size ..."]]  # a table with a row for each state
Kept = tuple[Blocks, Blocks]  # by a rule, from one sweep to the next

# Blocks depend on the game alone, so that the answer does not depend on the number of cores.
_FEWEST_BLOCKS = 16
_LEAST_OUTCOMES = 2**19  # of a block, or calling it would cost as much as running it
_MOST_OUTCOMES = 2**24  # a few hundredths of a second, which is all that an interrupt waits for


@runtime_checkable
class Sweeper(Protocol):
    """What the iterations need, wherever they run."""

    @property
    def stages(self) -> Stages: ...
    @property
    def acyclic(self) -> Flag: ...

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Blocks:
        """A table with a row of that shape for each state."""

    def split(self, table: Shaped[Array, "S ..."]) -> Blocks: ...

    def joined(self, blocks: Blocks) -> Shaped[Array, "S ..."]:
        """Undo `split`, and use up the blocks."""

    def sweep(
        self, rule: Rule, values: Values, kept: Kept, orders: SweepSettings
    ) -> tuple[Values, Kept, Report]:
        """Update every state once. It uses up `values` and `kept`."""

    def repeat[State](
        self, goes_on: Callable[[State], Flag], step: Callable[[State], State], start: State
    ) -> State:
        """A `while` loop of sweeps."""

    def announce(self, work: str) -> None:
        """Say what the next sweeps are for."""


class InKernel:
    """One block, for use inside a kernel."""

    def __init__(self, stages: Stages) -> None:
        self.stages, self._span = stages, Span(jnp.int32(0), jnp.int32(stages.count))
        self.survey = block.survey(stages, self._span)
        self.acyclic = ~self.survey.returns

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Blocks:
        return [jnp.zeros((self.stages.count, *shape), dtype)]

    def split(self, table: Shaped[Array, "S ..."]) -> Blocks:
        return [table]

    def joined(self, blocks: Blocks) -> Shaped[Array, "S ..."]:
        return blocks[0]

    def sweep(
        self, rule: Rule, values: Values, kept: Kept, orders: SweepSettings
    ) -> tuple[Values, Kept, Report]:
        whole = values, (kept[0][0], kept[1][0])
        (values, rows), report = block.sweep(rule, whole, values, self.stages, self._span, orders)
        return values, ([rows[0]], [rows[1]]), report

    def repeat[State](
        self, goes_on: Callable[[State], Flag], step: Callable[[State], State], start: State
    ) -> State:
        return lax.while_loop(goes_on, step, start)

    def announce(self, work: str) -> None:
        pass


class OnThreads:
    """Waves of blocks. Those of one wave run at once, and see each other's old values.

    A game with cycles is one wave. In one without, a wave needs only the waves before it. Blocks
    are written back from the last to the first, since the last overlaps its neighbour.
    """

    def __init__(self, stages: Stages, pool: ThreadPoolExecutor, progress: Progress) -> None:
        self.stages, self._pool, self._progress = stages, pool, progress
        self._size = _block_size(stages.count, math.prod(stages.shape))
        self._spans = [
            Span(jnp.int32(first), jnp.int32(min(first + self._size, stages.count)))
            for first in range(0, stages.count, self._size)
        ]
        self._blocks, self._first_excess = range(len(self._spans)), 1.0
        self.announce("checking the rules")
        found = self._each(lambda i: block.survey(stages, self._spans[i]), self._blocks, True)
        self.survey = Survey._make(map(np.array, zip(*found, strict=True)))
        self.acyclic = not self.survey.returns.any()
        self._waves = self._backward_waves() if self.acyclic else [self._blocks[::-1]]

    @classmethod
    @contextlib.contextmanager
    def started(cls, stages: Stages, shown: bool) -> Iterator["OnThreads"]:
        """Its caller works in 64 bits and on the CPU meanwhile."""
        progress = Progress(shown, transient=True)
        with progress.displayed(), thread_pool() as pool, _on_cpu_in_64_bits():
            yield cls(_on_cpu(stages), pool, progress)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Blocks:
        return [jnp.zeros((self._size, *shape), dtype) for _ in self._blocks]

    def split(self, table: Shaped[Array, "S ..."]) -> Blocks:
        table = _on_cpu(table)
        return [lax.dynamic_slice_in_dim(table, span.first, self._size) for span in self._spans]

    def joined(self, blocks: Blocks) -> Shaped[Array, "S ..."]:
        whole = jnp.zeros((self.stages.count, *blocks[0].shape[1:]), blocks[0].dtype)
        for span in reversed(self._spans):
            whole = _pasted(whole, blocks.pop(), span.first)
        return whole

    def sweep(
        self, rule: Rule, values: Values, kept: Kept, orders: SweepSettings
    ) -> tuple[Values, Kept, Report]:
        run, reports = block.sweep_kernel(rule), []

        def update(old: Values, i: int) -> tuple[Float[Array, "size"], Report]:
            rows, span = (kept[0][i], kept[1][i]), self._spans[i]
            (own, (kept[0][i], kept[1][i])), report = run(rows, old, self.stages, span, orders)
            return own, report

        for wave in self._waves:
            found = self._each(functools.partial(update, values), wave, self.acyclic)
            for i, (own, report) in zip(wave, found, strict=True):
                values = _pasted(values, own, self._spans[i].first)
                reports.append(report)
        report = functools.reduce(_merged, reports)
        if not self.acyclic:
            self._show(report.excess.item())
        return values, kept, report

    def repeat[State](
        self, goes_on: Callable[[State], Flag], step: Callable[[State], State], start: State
    ) -> State:
        while goes_on(start):
            start = step(start)
        return start

    def announce(self, work: str) -> None:
        self._progress.begin(len(self._blocks), work)
        self._first_excess = 1.0

    def _each[Result](
        self, run: Callable[[int], Result], blocks: Sequence[int], ticks: bool
    ) -> list[Result]:
        def finished(i: int) -> Result:
            with _on_cpu_in_64_bits():  # which holds only on the thread that asks for it
                found = jax.block_until_ready(run(i))
            self._progress.advance(ticks)
            return found

        return list((self._pool.map if len(blocks) > 1 else map)(finished, blocks))

    def _show(self, excess: float) -> None:
        """The residual falls about geometrically, so its logarithm measures the work left."""
        if 1 < excess < 1e20:
            self._first_excess = max(self._first_excess, excess)
            self._progress.reach(len(self._blocks) * (1 - math.log(excess, self._first_excess)))

    def _backward_waves(self) -> list[range]:
        waves, end = [], len(self._blocks)
        for i in reversed(self._blocks):
            if self.survey.nearest[i] < min(end * self._size, self.stages.count):
                waves.append(range(i + 1, end)[::-1])
                end = i + 1
        return [*waves, range(end)[::-1]]


@contextlib.contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """One thread for each core. An interrupt waits only for the calls that have begun."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _block_size(states: int, outcomes: int) -> int:
    work = states * outcomes
    blocks = max(min(_FEWEST_BLOCKS, work // _LEAST_OUTCOMES), math.ceil(work / _MOST_OUTCOMES))
    return math.ceil(states / 2 ** (blocks - 1).bit_length())  # a power of two shares out evenly


def _cpu() -> jax.Device:
    return jax.local_devices(backend="cpu")[0]


def _on_cpu[State](tree: State) -> State:
    """Pinning arrays that are there already would have each program compiled twice."""
    return tree if jax.default_backend() == "cpu" else jax.device_put(tree, _cpu())


@contextlib.contextmanager
def _on_cpu_in_64_bits() -> Iterator[None]:
    with jax.enable_x64(True), jax.default_device(_cpu()):
        yield


_merged = jax.jit(block.merged)


@jax.jit(donate_argnums=0)
def _pasted(whole: Array, part: Array, first: Index) -> Array:
    return lax.dynamic_update_slice_in_dim(whole, part, first, 0)
