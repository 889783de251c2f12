"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time

import rich.console
import rich.progress

_SECONDS_PER_LINE = 30


class Progress:
    def __init__(self, shown: bool) -> None:
        console = rich.console.Console(stderr=True)
        self.bar = rich.progress.Progress(
            console=console, disable=not (shown and console.is_terminal), redirect_stdout=False
        )
        self._task = self.bar.add_task("compiling", total=None, start=False)
        self._logs, self._logged_at = shown and not console.is_terminal, -float("inf")

    def begin(self, total: int) -> None:
        self.bar.update(self._task, description="training", total=total)
        self.bar.start_task(self._task)

    def advance(self, steps: int) -> None:
        self.bar.advance(self._task, steps)

    def log(self) -> None:
        if self._logs and time.monotonic() - self._logged_at >= _SECONDS_PER_LINE:
            self._logged_at = time.monotonic()
            print(f"training: {self.bar.tasks[0].percentage:.0f}%", file=sys.stderr, flush=True)
