"""A sweep's environments and policies, rebuilt with whatever code of the user's they need."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import jax
from jaxtyping import PyTree

from jaxmarl_minimax.catalogue import GAMES, make
from jaxmarl_minimax.core import references
from jaxmarl_minimax.core.pytree import fields_of, is_record
from jaxmarl_minimax.envs.teams import team_names
from jaxmarl_minimax.results.description import Entries, describe, differences, join
from jaxmarl_minimax.results.labels import Label
from jaxmarl_minimax.results.result import Result
from jaxmarl_minimax.results.settings import change_all, grid_points

Point = Mapping[str, object]


@dataclasses.dataclass(frozen=True)
class Runs:
    """A result, to be played again.

    Attributes:
        result: From `sweep` or `load`.
        code: The user's classes, factories, instances and functions. Each stands in wherever the
            stored settings describe it, so a sweep over several classes can be given them all.
        changes: To the environment's fields.
    """

    result: Result
    code: Sequence[object] = ()
    changes: Mapping[str, object] = dataclasses.field(default_factory=dict)

    @property
    def seeds(self) -> list[int]:
        return self.result.metrics.seed.values.tolist()

    @property
    def points(self) -> list[dict[str, Label]]:
        return list(grid_points(self.result.grid))

    def stored(self, point: Point) -> Entries:
        return self.result.description.at(self.result.labels.find(point))

    def has_tables(self, point: Point) -> bool:
        """Whether the game is a `MarkovGame`, which may be slow to rebuild."""
        return self.stored(point).get("env") == {"class": "MarkovGame"}

    def env(self, point: Point) -> PyTree:
        env = self.result.experiment(point, part="env", given=self._given(point))
        return change_all(env, self.changes)

    def named_env(self, point: Point, trusted: Sequence[str]) -> PyTree:
        """`env`; but a game that can be made again, just as it was stored, has its names."""
        stored = self.stored(point)
        name, prefix = stored.get("env.recipe.name"), "env.recipe.options."
        options = {k.removeprefix(prefix): x for k, x in stored.items() if k.startswith(prefix)}
        # A name outside the catalogue is a file to open or code to import, so it must be `trusted`.
        if not self.changes and isinstance(name, str) and name in [*GAMES, *trusted]:
            with contextlib.suppress(ValueError):
                game = make(name, **options)
                return self.result.experiment(point, part="env", given={"env": game})
        return self.env(point)

    def is_sound(self, point: Point, seed: int) -> bool:
        labels = self.result.labels
        return bool(self.result.finite[labels.index(labels.find(point))].sel(seed=seed))

    def player(self, point: Point, env: PyTree) -> str:
        """The learner's team. Format 1 stores none, and its learners play the first."""
        return str(self.stored(point).get("player") or team_names(env)[0])

    def policy(self, point: Point, seed: int, team: str) -> PyTree:
        return self.result.policy(seed, point, player=team, given=self._given(point))

    def policies(self, point: Point, seed: int, env: PyTree) -> dict[str, PyTree]:
        return {team: self.policy(point, seed, team) for team in team_names(env)}

    def missing(self, point: Point) -> dict[str, str]:
        """By path, the names of the code that nothing stands in for."""
        given = self._given(point)
        return {k: name for k, name in _code_names(self.stored(point)).items() if k not in given}

    def _given(self, point: Point) -> dict[str, object]:
        stored, given = self.stored(point), dict[str, object]()
        for path in _code_names(stored):
            for offer in self._offers(path, stored):
                if not differences({path: describe(offer, path)[path]}, {path: stored[path]}):
                    given[path] = type(offer) if is_record(offer) else offer
                    break
        return given

    def _offers(self, path: str, stored: Entries) -> Iterator[object]:
        """The code, and only then what its factories make, with the stored values they require."""
        for code in self.code:
            yield from _with_parts(code)
        for code in filter(references.is_factory, self.code):
            paths = {name: join(path, name) for name in references.required_by(code)}
            if all(x in stored and not isinstance(stored[x], dict) for x in paths.values()):
                yield from _with_parts(code(**{name: stored[x] for name, x in paths.items()}))


def _with_parts(code: object) -> Iterator[object]:
    if not isinstance(code, type) or dataclasses.is_dataclass(code):
        yield code
    if is_record(code):
        for field in fields_of(code):
            yield from _with_parts(getattr(code, field.name))
    elif references.is_factory(code) and not isinstance(code, type):
        yield jax.tree_util.Partial(code)  # as an experiment holds a function


def _code_names(stored: Entries) -> dict[str, str]:
    """Metrics are left out, since no policy needs them."""
    code = {path: x["code"] for path, x in stored.items() if isinstance(x, dict) and "code" in x}
    return {path: name for path, name in code.items() if not path.startswith("metrics.")}
