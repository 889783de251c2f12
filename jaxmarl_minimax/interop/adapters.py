"""Ways to and from other libraries, each of which is imported only when it is asked for."""

from typing import Any

from jaxmarl_minimax.interop.from_jaxmarl import JaxMARLSwarm
from jaxmarl_minimax.interop.jaxmarl_checks import Env


def from_jaxmarl(source: "Env | str", horizon: int | None = None) -> JaxMARLSwarm:
    """A JaxMARL environment, or the name of one, as a swarm that `SharedDQN` can train in."""
    return JaxMARLSwarm(source, horizon)  # type: ignore[arg-type]


def to_jaxmarl(env: Any, horizon: int | None = None) -> Any:
    """`env` as a JaxMARL `MultiAgentEnv`. A two-player game is cut short after `horizon` steps."""
    from jaxmarl_minimax.interop.to_jaxmarl import JaxMARLEnv

    return JaxMARLEnv(env, horizon)


def to_pettingzoo(env: Any, horizon: int | None = None) -> Any:
    """`env` as a PettingZoo `ParallelEnv`. A two-player game is cut short after `horizon` steps."""
    from jaxmarl_minimax.interop.to_pettingzoo import PettingZooEnv

    return PettingZooEnv(env, horizon)
