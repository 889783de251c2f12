"""From what `train` was told, to an experiment and its grid."""

from collections.abc import Mapping, Sequence

from jaxtyping import PyTree

from jaxmarl_minimax.catalogue import is_own_code
from jaxmarl_minimax.cli.options import take_game_options
from jaxmarl_minimax.core import references
from jaxmarl_minimax.metrics import on_request
from jaxmarl_minimax.results.description import describe, differences
from jaxmarl_minimax.results.settings import change_all, format_setting, grid_points
from jaxmarl_minimax.sweeps.grid import Axes
from jaxmarl_minimax.training.experiment import Experiment
from jaxmarl_minimax.training.presets import Preset, preset

_PLAYERS = "learner", "opponent"


class Request:
    """A game and a preset by name, and each path's one or more values.

    The values of `learner` and `opponent` are names. Each stands for that player with the preset's
    settings, and then those given here.

    Attributes:
        experiment: With the first value of each path.
        variants: That, and the experiment for each name that is swept.
        grid: The paths with several values.
    """

    def __init__(self, game: str, preset_name: str, values: Mapping[str, Sequence[object]]) -> None:
        self._game, self._preset, self._values = game, preset_name, values
        self._firsts = {path: axis[0] for path, axis in values.items()}
        self.experiment = self._build({})
        self.variants = [self.experiment]
        self.grid: Axes = {path: axis for path, axis in values.items() if len(axis) > 1}
        for part in ("env", *_PLAYERS):
            named = [part] * (part in _PLAYERS and part in self.grid)
            if paths := named + self._opaque_paths(part):
                self._sweep_whole(part, paths)

    def _build(self, changes: Mapping[str, object]) -> Experiment:
        settings, chosen = {**self._firsts, **changes}, Preset.named(self._preset)
        env = chosen.make(self._game, take_game_options(settings))
        players = {part: _take_player(part, settings, chosen) for part in _PLAYERS}
        team: PyTree = settings.pop("player")
        return change_all(preset(self._preset, env, **players, player=team), settings)

    def _opaque_paths(self, part: str) -> list[str]:
        """The swept arguments of a factory function, unless they only set fields of their names."""
        for source in [self._game] if part == "env" else self._values[part]:
            if not is_own_code(source) or isinstance(
                found := references.resolve(str(source)), type
            ):
                continue
            paths = [
                x for name in references.arguments_of(found) if (x := f"{part}.{name}") in self.grid
            ]
            named = {} if part == "env" else {part: source}
            points = grid_points({path: self._values[path] for path in paths})
            if paths and not all(self._sets_fields(named, point) for point in points):
                return paths
        return []

    def _sets_fields(self, named: Mapping[str, object], point: Mapping[str, object]) -> bool:
        built, first = self._build({**named, **point}), self._build(named)
        try:
            return not differences(describe(built), describe(change_all(first, point)))
        except ValueError:  # there are no such fields
            return False

    def _sweep_whole(self, part: str, paths: Sequence[str]) -> None:
        """Make `paths` one axis, of whole environments or players."""
        axis = {}
        for point in grid_points({path: self._values[path] for path in paths}):
            label = " ".join(
                f"{path}={format_setting(x)}".removeprefix(part)[1:] for path, x in point.items()
            )
            self.variants.append(self._build(point))
            axis[label] = getattr(self.variants[-1], part)
        self.grid = {
            part if path in paths else path: axis if path in paths else values
            for path, values in self.grid.items()
        }


def parse_metrics(given: Sequence[str]) -> dict[str, object]:
    """Each `NAME=MODULE:FUNCTION`. Without `NAME=`, a metric has its function's name.

    A word with no module is one of the library's own.
    """
    metrics: dict[str, object] = {}
    for text in given:
        name, _, reference = text.rpartition("=")
        own = reference not in on_request.METRICS
        found = references.resolve(reference) if own else None
        name = name or reference.rpartition(":")[2]
        if name in metrics:
            raise ValueError(
                f"two metrics are called {name}; name one by --metric NAME={reference}"
            )
        metrics[name] = references.function_or_made(reference, found, {}) if own else reference
    return metrics


def _take_player(part: str, settings: dict[str, object], chosen: Preset) -> PyTree:
    """Remove a player from `settings`, with those settings that go into making one's own."""
    name = settings.pop(part)
    if not references.is_reference(name):
        return None if name is None and part == "learner" else format_setting(name)
    found = references.resolve(name)
    paths = {key: f"{part}.{key}" for key in references.arguments_of(found)}
    options = {key: settings.pop(path) for key, path in paths.items() if path in settings}
    options = chosen.settings_for(found) | options
    if part == "learner":
        return references.instantiate(name, found, options)
    return references.function_or_made(name, found, options)
