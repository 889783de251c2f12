"""Ways to other libraries, each of which is imported only when it is asked for."""

from typing import TYPE_CHECKING

from jaxmarl_minimax.envs.teams import Environment

if TYPE_CHECKING:
    from jaxmarl_minimax.interop.to_jaxmarl import JaxMARLEnv
    from jaxmarl_minimax.interop.to_pettingzoo import PettingZooEnv


def to_jaxmarl(env: Environment, horizon: int | None = None) -> "JaxMARLEnv":
    """An environment as a JaxMARL `MultiAgentEnv`. It needs the extra `jaxmarl`.

    `done` is either kind of ending, and `info` has `terminated` and `truncated`. An action that
    `get_avail_actions` forbids pays NaN.

    Args:
        env: Any environment. A swarm's agents are `agent_0`, `agent_1` and so on, a `TeamEnv`'s are
            named after their teams, and a two-player game's are `row` and `col`.
        horizon: A two-player game's time limit: 1,000 steps by default.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.to_jaxmarl(jm.make("pursuit", agents=2)).agents
        ['agent_0', 'agent_1']
    """
    from jaxmarl_minimax.interop.to_jaxmarl import JaxMARLEnv

    return JaxMARLEnv(env, horizon)


def to_pettingzoo(env: Environment, horizon: int | None = None) -> "PettingZooEnv":
    """An environment as a PettingZoo `ParallelEnv`. It needs the extra `pettingzoo`.

    The legal actions are in `infos[agent]["action_mask"]`, and any other raises `ValueError`.

    Args:
        env: Any environment. A swarm's agents are `agent_0`, `agent_1` and so on, a `TeamEnv`'s are
            named after their teams, and a two-player game's are `row` and `col`.
        horizon: A two-player game's time limit: 1,000 steps by default.

    Example:
        >>> import jaxmarl_minimax as jm
        >>> jm.to_pettingzoo(jm.make("matching-pennies")).possible_agents
        ['row', 'col']
    """
    from jaxmarl_minimax.interop.to_pettingzoo import PettingZooEnv

    return PettingZooEnv(env, horizon)
