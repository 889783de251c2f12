"""Which memory each array lives in, and when a write may be made in place."""

from collections.abc import Iterable, Sequence

from jaxmarl_minimax.kernels.compiler.machine import Machine, Memory
from jaxmarl_minimax.kernels.compiler.program import Var
from jaxmarl_minimax.kernels.compiler.tensors import Patched, Stored, Tensor, unpatched


class Storage:
    """The variables of one block that are still needed.

    Scratch memory is free unless one of them reads it, or it is `frozen`, or it is `reserved`.

    Attributes:
        scratch: All that the kernel has allocated.
        frozen: The memory that enclosing blocks still read.
        reserved: What the operation in hand reads, or has just been given.
    """

    def __init__(self, machine: Machine, scratch: list[Memory], frozen: set[Memory]) -> None:
        self.machine, self.scratch, self.frozen = machine, scratch, frozen
        self.live: dict[Var, Tensor] = {}
        self.reserved: set[Memory] = set()

    def within(self, also_read: Iterable[Tensor] = ()) -> "Storage":
        """For a block that runs at this point."""
        return Storage(self.machine, self.scratch, self._read(*also_read))

    def allocate(self, like: Tensor | Var) -> Stored:
        busy, wanted = self._read() | self.reserved, (like.size, like.dtype)
        free = (x for x in self.scratch if x not in busy and (x.size, x.dtype) == wanted)
        if (memory := next(free, None)) is None:
            self.scratch.append(memory := self.machine.allocate(*wanted))
        self.reserved.add(memory)
        return Stored(self.machine, like.shape, memory)

    def copy(self, tensor: Tensor) -> Tensor:
        """The same elements, whatever is written after this."""
        if tensor.fits_registers:
            return tensor.in_registers()
        self.reserved.update(tensor.reads)
        return self._write(tensor, self.allocate(tensor))

    def in_place(self, variable: Var) -> Stored | None:
        """Store it over the array that it is made from, if that is no longer needed."""
        tensor = self.live[variable]
        for memory, aligned in unpatched(tensor).reads.items():
            fits = aligned and (memory.size, memory.dtype) == (tensor.size, tensor.dtype)
            if fits and self._claim(memory, variable):
                target = Stored(self.machine, tensor.shape, memory)
                return self._write(self._detached(tensor, {memory}), target)
        return None

    def assign(self, targets: Sequence[Stored], tensors: Sequence[Tensor]) -> None:
        """Write each tensor to its target, as if all at once. This ends the block."""
        memories = {target.memory for target in targets}
        self.live.clear()
        self.reserved = memories.union(*(tensor.reads for tensor in tensors))
        pending = {
            x.memory: self._detached(y, memories) for x, y in zip(targets, tensors, strict=True)
        }
        for memory, tensor in pending.items():
            if not tensor.reads.get(memory, True):
                pending[memory] = self.copy(tensor)
        while pending:
            read = {x for own, tensor in pending.items() for x in tensor.reads if x is not own}
            if (ready := next((x for x in pending if x not in read), None)) is not None:
                tensor = pending.pop(ready)
                self._write(tensor, Stored(self.machine, tensor.shape, ready))
            else:  # they wait for each other, so the smallest steps aside
                waiting = (
                    own for own, x in pending.items() if x.reads.keys() & pending.keys() - {own}
                )
                smallest = min(waiting, key=lambda memory: memory.size)
                pending[smallest] = self.copy(pending[smallest])

    def _claim(self, memory: Memory, owner: Var) -> bool:
        """Whether `owner` may overwrite it. Small arrays that still read it are copied first."""
        readers = {x: y for x, y in self.live.items() if memory in y.reads and x is not owner}
        if not memory.writable or memory in self.frozen:
            return False
        if any(2 * tensor.size > memory.size for tensor in readers.values()):
            return False
        self.live.update({x: self.copy(tensor) for x, tensor in readers.items()})
        return True

    def _detached(self, tensor: Tensor, memories: set[Memory]) -> Tensor:
        """With patches that no longer read `memories`."""
        if not isinstance(tensor, Patched):
            return tensor
        patch = self.copy(tensor.patch) if memories & tensor.patch.reads.keys() else tensor.patch
        return Patched(self._detached(tensor.base, memories), patch, tensor.starts)

    def _read(self, *others: Tensor) -> set[Memory]:
        return self.frozen.union(*(tensor.reads for tensor in (*self.live.values(), *others)))

    @staticmethod
    def _write(tensor: Tensor, target: Stored) -> Stored:
        tensor.write_to(target, [0] * len(target.shape))
        return target
