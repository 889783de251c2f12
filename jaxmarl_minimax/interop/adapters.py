"""Ways to other libraries, each of which is imported only when it is asked for."""

from typing import TYPE_CHECKING

from jaxmarl_minimax.envs.teams import Environment

if TYPE_CHECKING:
    from jaxmarl_minimax.interop.to_jaxmarl import JaxMARLEnv
    from jaxmarl_minimax.interop.to_pettingzoo import PettingZooEnv


def to_jaxmarl(env: Environment, horizon: int | None = None) -> "JaxMARLEnv":
    """`env` as a JaxMARL `MultiAgentEnv`. A two-player game is cut short after `horizon` steps."""
    from jaxmarl_minimax.interop.to_jaxmarl import JaxMARLEnv

    return JaxMARLEnv(env, horizon)


def to_pettingzoo(env: Environment, horizon: int | None = None) -> "PettingZooEnv":
    """`env` as a PettingZoo `ParallelEnv`. A two-player game is cut short after `horizon` steps."""
    from jaxmarl_minimax.interop.to_pettingzoo import PettingZooEnv

    return PettingZooEnv(env, horizon)
