"""The processes that share a sweep: joining them, waiting for them, and stopping together.

Hosts pass only short notes, through the coordinator. Results go through the folder.
"""

import contextlib
import itertools
import os
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Protocol, cast

import jax

from jaxmarl_minimax.core import checks

POLL_SECONDS = 0.1
_SWEEPS = itertools.count()


def connect(
    coordinator: str | None = None,
    processes: int | None = None,
    rank: int | None = None,
    *,
    slurm: bool = False,
) -> None:
    """Join the processes that will share each sweep. Call it in each, before any use of JAX.

    Each process then calls `sweep` alike, with an `out` folder that they all share, and gets the
    whole result. The coordinator has no authentication or encryption: use a trusted network.

    Args:
        coordinator: `HOST:PORT` of process 0, which listens on that address and no other.
        processes: How many there are.
        rank: This one's number, from 0.
        slurm: Whether to take whichever of these is missing from the variables that `srun` sets.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.connect("10.0.0.1:7777", processes=2, rank=0)  # doctest: +SKIP
    """
    if slurm:
        coordinator = coordinator or _slurm_coordinator()
        processes = int(_slurm("NTASKS")) if processes is None else processes
        rank = int(_slurm("PROCID")) if rank is None else rank
    if coordinator is None or processes is None or rank is None:
        raise ValueError("several hosts need a coordinator, a count of processes and a rank")
    checks.check_count("processes", processes)
    checks.check_count("rank", rank, 0, processes - 1)
    if not (address := re.fullmatch(r"\[?(.+?)\]?:(\d+)", coordinator)):
        raise ValueError(f"coordinator must be HOST:PORT, as in 10.0.0.1:7777, not {coordinator!r}")
    checks.check_count("the coordinator's port", int(address[2]), most=65535)
    if rank == 0:
        _check_can_listen(address[1], int(address[2]))
    # Gloo would listen on the machine's public address, and a sweep has no use for it.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(
        coordinator,
        processes,
        rank,
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",
    )


class _Coordinator(Protocol):
    def key_value_set(self, key: str, value: str, allow_overwrite: bool) -> None: ...

    def key_value_dir_get(self, key: str) -> list[tuple[str, str]]: ...


class Hosts:
    """One process's view of a sweep. Host 0 leads. `reason` is why the sweep must stop, if so."""

    def __init__(self) -> None:
        self.rank, self.count = jax.process_index(), jax.process_count()
        self.reason: BaseException | None = None
        self._topic, self._meetings = f"jaxmarl-minimax/{next(_SWEEPS)}", itertools.count()

    def stop(self, reason: BaseException) -> None:
        self.reason = self.reason or reason

    def check(self) -> None:
        if self.reason:
            raise self.reason

    def listen(self) -> None:
        """Stop if another host has."""
        for _, note in self._notes("stopped"):
            self.stop(ConnectionAbortedError(note))

    def meet(self) -> None:
        """Wait until every host has come this far."""
        self._post(subject := f"meeting-{next(self._meetings)}", "here")
        while 0 < len(self._notes(subject)) < self.count:
            self.listen()
            self.check()
            time.sleep(POLL_SECONDS)

    @contextlib.contextmanager
    def leader_first(self) -> Iterator[None]:
        if self.rank > 0:
            self.meet()
        yield
        if self.rank == 0:
            self.meet()

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """Whatever is raised stops the other threads and hosts, so that none waits for ever."""
        try:
            yield
        except BaseException as error:
            self.stop(error)
            why = error if isinstance(error, Exception) else "it was interrupted"
            self._post("stopped", f"host {self.rank} stopped: {why}")
            raise

    @contextlib.contextmanager
    def catching_signals(self, farewell: str) -> Iterator[None]:
        """Make Ctrl-C and SIGTERM a `reason`, which is raised only where it is safe to stop."""

        def on_signal(number: int, frame: FrameType | None) -> None:
            self.stop(KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number))

        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        previous = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield
            self.check()
        except (KeyboardInterrupt, SystemExit):
            print(farewell, file=sys.stderr)
            raise
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _post(self, subject: str, note: str) -> None:
        if self.count > 1:
            key = f"{self._topic}/{subject}/{self.rank}"
            self._client.key_value_set(key, note, allow_overwrite=True)

    def _notes(self, subject: str) -> list[tuple[str, str]]:
        return self._client.key_value_dir_get(f"{self._topic}/{subject}") if self.count > 1 else []

    @property
    def _client(self) -> _Coordinator:
        # JAX has no public way to its coordinator. Only several hosts come this far.
        from jax._src.distributed import global_state

        return cast(_Coordinator, global_state.client)


def _check_can_listen(host: str, port: int) -> None:
    """JAX would crash, without saying why."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise OSError(f"the coordinator cannot listen on {host}:{port}: {error}") from error


def _slurm_coordinator() -> str:
    """The first node of a list such as `gpu[07-09,12],cpu3`, and a port of the job's own."""
    nodes = re.sub(r"\[(\d+)[^\]]*\]", r"\1", _slurm("STEP_NODELIST"))
    return f"{nodes.partition(',')[0]}:{20_000 + int(_slurm('JOB_ID')) % 10_000}"


def _slurm(name: str) -> str:
    if f"SLURM_{name}" not in os.environ:
        raise ValueError(f"SLURM_{name} is not set: start each process with srun")
    return os.environ[f"SLURM_{name}"]
