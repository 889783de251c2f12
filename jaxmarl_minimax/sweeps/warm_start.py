"""`init=`: the earlier run that each run starts from."""

import contextlib
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Int

from jaxmarl_minimax.core.digests import digest, digest_text
from jaxmarl_minimax.core.job import Job
from jaxmarl_minimax.results.labels import Labels
from jaxmarl_minimax.results.result import Result

_NO_TABLES = (
    "init kept only its policies, and a warm start needs its tables too: run that sweep again with"
    " keep_tables=True, into a new folder if it had one"
)


class WarmStart:
    """Seed k at each point starts from the earlier seed k, at the point with the same labels."""

    def __init__(self, earlier: Result, labels: Labels) -> None:
        if not isinstance(earlier, Result):
            raise ValueError(
                f"init must be a Result, from sweep or load, not a {type(earlier).__name__}"
            )
        self._earlier, self._seeds = earlier, earlier.metrics.indexes["seed"]
        self._points = [self._match(labels.at(number)) for number in range(labels.size)]

    def has(self, seeds: Int[np.ndarray, "N"]) -> bool:
        return bool((self._positions(seeds) >= 0).all())

    def shapes(self, point: int) -> dict[str, jax.ShapeDtypeStruct]:
        """Of one run's start."""
        return {
            name: jax.ShapeDtypeStruct(x.shape[1:], jax.dtypes.canonicalize_dtype(x.dtype))
            for name, x in self._arrays(point).items()
        }

    def take(
        self, points: Int[np.ndarray, "rows"], seeds: Int[np.ndarray, "rows width"]
    ) -> dict[str, np.ndarray]:
        """A batch's starts, as `[row, seed, ...]`."""
        rows = [self._take(*row) for row in zip(points, seeds, strict=True)]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def digest(self, seeds: Int[np.ndarray, "N"]) -> str:
        """Of the starts of these seeds, at every point."""
        used = seeds if len(self._seeds) > 1 else seeds[:1]
        digests = {
            earlier: [(name, digest(x)) for name, x in sorted(self._take(point, used).items())]
            for earlier, point in {x: i for i, x in enumerate(self._points)}.items()
        }
        return digest_text(digests[earlier] for earlier in self._points)

    def check(self, jobs: Sequence[Job], seeds: Int[np.ndarray, "N"]) -> None:
        if len(missing := seeds[self._positions(seeds) < 0]):
            raise ValueError(
                f"init has no seed {missing[0]}: it must have every seed of this sweep, or just one"
            )
        for point, job in enumerate(jobs):
            with self.explaining(point):
                job.check_start({name: x[0] for name, x in self._take(point, seeds[:1]).items()})

    @contextlib.contextmanager
    def explaining(self, point: int) -> Iterator[None]:
        """Add the likely cause to a job's refusal of a start."""
        try:
            yield
        except ValueError as error:
            if self._earlier.tables or self._table_names(point) == []:
                raise
            raise ValueError(f"{error}. If it is a tabular run: {_NO_TABLES}") from error

    def check_tables(self, point: int, needed: Sequence[str]) -> None:
        if not self._earlier.tables and set(needed) & set(self._table_names(point) or ()):
            raise ValueError(_NO_TABLES)

    def _table_names(self, point: int) -> list[str] | None:
        """Those that the earlier run had, kept or not. Format 1 does not say."""
        group = self._earlier.group_of(self._points[point])
        return list(group["tables"]) if "tables" in group else None

    def _match(self, point: dict) -> int:
        swept = self._earlier.labels.paths
        if missing := [x for x in swept if x not in point and len(set(swept[x])) > 1]:
            raise ValueError(
                f"init swept {', '.join(missing)}, so this sweep's grid must too, to say which"
                " point to start from; one value will do"
            )
        try:
            return self._earlier.labels.find({x: point[x] for x in swept if x in point})
        except ValueError as error:
            raise ValueError(f"init has no point to start from: {error}") from None

    def _positions(self, seeds: Int[np.ndarray, "N"]) -> np.ndarray:
        return self._seeds.get_indexer(seeds) if len(self._seeds) > 1 else np.zeros(len(seeds), int)

    def _arrays(self, point: int) -> dict[str, np.ndarray]:
        return self._earlier.arrays_at(self._points[point], tables=True)

    def _take(self, point: int, seeds: Int[np.ndarray, "N"]) -> dict[str, np.ndarray]:
        positions = self._positions(seeds)
        return {name: x[positions] for name, x in self._arrays(point).items()}
