"""The learning curves where there are no tables: scores of sampled episodes."""

import dataclasses
import functools

import jax
import optax
from jax import Array
from jaxtyping import Float, Key, PyTree

from jaxmarl_minimax.envs.teams import Scores, Teams
from jaxmarl_minimax.kernels import random
from jaxmarl_minimax.metrics.episodes import score
from jaxmarl_minimax.metrics.play import Frozen
from jaxmarl_minimax.metrics.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class SampledSnapshot(Snapshot):
    """`latest` are the learner's weights now, which validation may not have kept."""

    teams: Teams
    frozen: dict[str, Frozen]
    episodes: int
    episodes_key: Key[Array, ""]
    latest: PyTree

    def scores(self, policies: dict[str, Frozen]) -> Scores:
        return score(self.teams, policies, self.episodes_key, self.episodes, self.player)

    @functools.cached_property
    def start_values(self) -> Float[Array, "episodes"] | None:
        """In a two-player game, what the learner believes that each start is worth, if it says."""
        if not self.teams.two_player:
            return None
        policy = self.policies[self.player]
        starts = jax.vmap(self.teams.reset)(random.split(self.episodes_key, self.episodes))
        return policy.values(policy.team.view_of(starts))


def weight_norm(run: SampledSnapshot) -> Float[Array, ""]:
    """A greedy or validated policy would otherwise hide that the network has diverged."""
    return optax.tree.norm([x for x in jax.tree.leaves(run.latest) if x.dtype.kind != "i"])


def against_random(run: SampledSnapshot) -> Float[Array, ""]:
    policies = dict.fromkeys(run.frozen) | {run.player: run.frozen[run.player]}
    return run.scores(policies)["return"]


def value(run: SampledSnapshot) -> Float[Array, ""]:
    assert run.start_values is not None
    return run.start_values.mean()


def curves(run: SampledSnapshot) -> Scores:
    metrics = [weight_norm]
    metrics += [against_random] if run.teams.two_player else []
    metrics += [] if run.start_values is None else [value]
    return run.scores(run.frozen) | {metric.__name__: metric(run) for metric in metrics}
