"""Opening a results folder, with the code that the command line names and the folder cannot."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxmarl_minimax.core import references
from jaxmarl_minimax.results.folder import load
from jaxmarl_minimax.results.rebuild import NotHeld
from jaxmarl_minimax.results.runs import Runs

_PARTS = "env", "learner", "opponent"


@contextlib.contextmanager
def opened(
    folder: Path, code: Sequence[str] | None, changes: Mapping[str, object]
) -> Iterator[Runs]:
    """Within the block, code that is needed and was not given gets the advice of `what_to_pass`."""
    runs = Runs(load(folder), [references.resolve(x) for x in code or ()], changes)
    try:
        yield runs
    except NotHeld as error:
        raise ValueError(what_to_pass(runs, error)) from None


def what_to_pass(runs: Runs, error: NotHeld) -> str:
    """It names the other players that are missing too, so that one more try will do."""
    missing = {(error.path, error.name): None}
    for point in runs.points:
        missing |= {x: None for x in runs.missing(point).items() if x[0] in _PARTS}
    # A function is stored under the name of its wrapper.
    named = [(path, "FUNCTION" if x in ("Partial", "<lambda>") else x) for path, x in missing]
    paths = ", ".join(dict.fromkeys(path for path, _ in named))
    advice = " ".join(f"--{path.partition('.')[0]} MODULE:{name}" for path, name in named)
    unmatched = " (what was given has another name, or other settings)" if runs.code else ""
    return f"the folder does not hold the code of {paths}; pass {advice}{unmatched}"
