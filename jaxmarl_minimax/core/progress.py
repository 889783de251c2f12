"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import contextlib
import sys
import time

import rich.console
import rich.progress

_SECONDS_PER_LINE = 30


class Progress:
    """A `transient` bar leaves nothing behind."""

    def __init__(self, shown: bool, *, transient: bool = False) -> None:
        console = rich.console.Console(stderr=True)
        self._bar = rich.progress.Progress(
            console=console,
            disable=not (shown and console.is_terminal),
            redirect_stdout=False,
            transient=transient,
        )
        self._task = self._bar.add_task("compiling", total=None, start=False)
        self._logs, self._logged_at = shown and not console.is_terminal, -float("inf")

    def displayed(self) -> contextlib.AbstractContextManager[object]:
        return self._bar

    def begin(self, total: int, work: str = "training") -> None:
        self._bar.reset(self._task, description=work, total=total)

    def advance(self, steps: float) -> None:
        self._bar.advance(self._task, steps)

    def reach(self, steps: float) -> None:
        self._bar.update(self._task, completed=steps)

    def log(self) -> None:
        if self._logs and time.monotonic() - self._logged_at >= _SECONDS_PER_LINE:
            self._logged_at, task = time.monotonic(), self._bar.tasks[0]
            print(f"{task.description}: {task.percentage:.0f}%", file=sys.stderr, flush=True)
