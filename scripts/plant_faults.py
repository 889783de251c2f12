"""Break each learner's update and each figure on purpose, and see whether the tests notice.

    python -m scripts.plant_faults [WORD ...]

Each fault of `faults.toml` replaces some text in a temporary copy of the package. Words choose
faults by their file or name. The status is 1 unless an assertion catches every one.
"""

import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
_LIBRARIES = ["pytest", "flax.linen", "optax", "chex", "matplotlib.figure", "scipy.stats", "xarray"]
_LIBRARIES += ["beartype", "jaxtyping", "llvmlite.binding", "pandas", "typer"]


class Fault(NamedTuple):
    file: str
    name: str
    old: str
    new: str
    tests: list[str]

    def planted_in(self, source: str) -> str:
        if (found := source.count(self.old)) != 1:
            raise ValueError(f"{self.name}: {self.file} has {self.old!r} {found} times, not once")
        return source.replace(self.old, self.new)


def faults() -> list[Fault]:
    groups = tomllib.loads(Path(__file__).with_name("faults.toml").read_text("utf-8"))["group"]
    return [
        Fault(f"jaxmarl_minimax/{group['file']}", name, old, new, group["tests"])
        for group in groups
        for name, (old, new) in group["faults"].items()
    ]


def passes(copy: Path, tests: list[str]) -> bool:
    """In a new process, which shares only the imported libraries and the compiled programs."""
    (process := multiprocessing.Process(target=_test, args=(copy, tests))).start()
    process.join()
    if process.exitcode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(f"the tests did not run:\n{(copy / 'log').read_text('utf-8')}")
    return process.exitcode == pytest.ExitCode.OK


def _test(copy: Path, tests: list[str]) -> None:
    os.chdir(copy)
    sys.dont_write_bytecode = False
    with Path("log").open("w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        sys.exit(pytest.main(["-q", "-x", "--tb=line", *(f"tests/{x}" for x in tests)]))


def _rewrite(path: Path, source: str) -> None:
    """Its bytecode goes too, since a fault may leave the file's size and time as they were."""
    path.write_text(source, "utf-8")
    for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
        stale.unlink()


def _verdict(copy: Path) -> str:
    """A fault that only raises an error says nothing about the tests' assertions."""
    asserted = re.search(r"^E +(assert|AssertionError)", (copy / "log").read_text("utf-8"), re.M)
    return "caught" if asserted else "CRASHED"


def main(words: list[str]) -> bool:
    chosen = [x for x in faults() if not words or any(y in f"{x.file} {x.name}" for y in words)]
    if not chosen:
        sys.exit(f"no fault has any of the words {', '.join(words)}")
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(_LIBRARIES)
    with tempfile.TemporaryDirectory() as folder:
        copy, caught = Path(folder), 0
        for part in ("jaxmarl_minimax", "scripts", "tests"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        if not passes(copy, sorted({test for fault in chosen for test in fault.tests})):
            sys.exit(f"the tests fail with no fault:\n{(copy / 'log').read_text('utf-8')}")
        for fault in chosen:
            sound = (path := copy / fault.file).read_text("utf-8")
            _rewrite(path, fault.planted_in(sound))
            verdict = "MISSED" if passes(copy, fault.tests) else _verdict(copy)
            _rewrite(path, sound)
            caught += verdict == "caught"
            print(f"{verdict:7}  {path.stem}: {fault.name}", flush=True)
    print(f"{caught} of {len(chosen)} faults were caught")
    return caught == len(chosen)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
