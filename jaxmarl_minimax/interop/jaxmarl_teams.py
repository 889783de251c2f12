"""Which of a JaxMARL environment's agents make a team, and so share a network."""

import re
from collections.abc import Callable, Iterable, Mapping

import jax

from jaxmarl_minimax.interop.jaxmarl_rules import Env, Name, action_count

Roster = tuple[tuple[str, tuple[Name, ...]], ...]


def roster_of(env: Env) -> Roster:
    """Each team's name and agents, in the order of `env.agents`.

    The teams are its `agent_classes`, if the agents of each have the same observation shapes and
    actions. Otherwise they go by name: `ally_0` and `ally_1` are the team `ally`.
    """
    seen = jax.eval_shape(lambda key: _observations(env, key), jax.random.key(0))
    spaces = {
        name: (action_count(env, name), *(x.shape for x in jax.tree.leaves(observation)))
        for name, observation in zip(env.agents, seen, strict=True)
    }

    def alike(agents: Iterable[Name]) -> bool:
        return len({spaces[name] for name in agents}) == 1

    classes = _classes(env)
    if classes.keys() >= set(env.agents):
        teams = _grouped(env.agents, classes.__getitem__)
        if all(map(alike, teams.values())):
            return tuple(teams.items())
    by_prefix = _grouped(env.agents, _prefix)

    def team_of(name: Name) -> str:
        """Unlike agents with one prefix make several teams, each named after its first agent."""
        others = by_prefix[prefix := _prefix(name)]
        return prefix if alike(others) else str(next(x for x in others if alike([x, name])))

    return tuple(_grouped(env.agents, team_of).items())


def _observations(env: Env, key: jax.Array) -> list[object]:
    observations = env.reset(key)[0]
    return [observations[name] for name in env.agents]


def _classes(env: Env) -> dict[Name, str]:
    """Each agent's class. JaxMARL gives them in a property or a method, and one name for a list."""
    try:
        classes = getattr(env, "agent_classes", {})
        classes = classes() if callable(classes) else classes
    except NotImplementedError:
        return {}
    pairs = classes.items() if isinstance(classes, Mapping) else ()
    return {name: str(k) for k, x in pairs for name in ([x] if isinstance(x, str) else x)}


def _prefix(name: Name) -> str:
    numbered = re.fullmatch(r"(.*[^\d_])_?\d+", str(name))
    return numbered[1] if numbered else "agents"


def _grouped(agents: Iterable[Name], label: Callable[[Name], str]) -> dict[str, tuple[Name, ...]]:
    groups: dict[str, tuple[Name, ...]] = {}
    for name in agents:
        groups[label(name)] = (*groups.get(label(name), ()), name)
    return groups
