import importlib.util
import sys

import jax
import jax.numpy as jnp
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop.extras import require
from tests.training.toys import Recall, Tag

KEY = jax.random.key(0)
needs_pettingzoo = pytest.mark.skipif(
    not importlib.util.find_spec("pettingzoo"), reason="needs Python 3.14"
)
ENVS = {
    "soccer": lambda: jm.make("soccer", rows=2, cols=3),
    "pursuit": lambda: jm.make("pursuit", agents=3, horizon=30),
    "pursuit, ending one by one": lambda: jm.make(
        "pursuit",
        agents=3,
        horizon=30,
        collision_radius=0.3,
        start_width=0.5,
        collision_ends="collided",
    ),
    "teams": Tag,
}


@pytest.mark.parametrize("name", ENVS)
@needs_pettingzoo
def test_pettingzoos_own_tests_pass(name):
    tests = require("pettingzoo.test", "pettingzoo")
    env = ENVS[name]()
    tests.parallel_api_test(jm.to_pettingzoo(env), num_cycles=200)
    tests.parallel_seed_test(lambda: jm.to_pettingzoo(env))


@needs_pettingzoo
def test_pettingzoo_gets_masks_rewards_and_the_time_limit():
    game = jm.MarkovGame.from_matrix([[1, 2, 3], [4, 5, 6]], repeated=True)
    env = jm.to_pettingzoo(game.replace(col_legal=[[True, False, True]]), horizon=1)
    _, infos = env.reset(seed=0)
    assert [infos[name]["action_mask"].tolist() for name in env.agents] == [[1, 1], [1, 0, 1]]
    with pytest.raises(ValueError, match="col needs a legal action"):
        env.step({"row": 0, "col": 1})
    _, rewards, terminated, truncated, _ = env.step({"row": 1, "col": 2})
    assert rewards == {"row": 6, "col": -6}
    assert (terminated["row"], truncated["row"], env.agents) == (False, True, [])


@needs_pettingzoo
def test_pettingzoo_gets_each_teams_spaces_masks_and_deaths():
    env = jm.to_pettingzoo(Tag())
    seen, infos = env.reset(seed=0)
    assert {name: x.shape for name, x in seen.items()} == {
        "hunters_0": (3,),
        "hunters_1": (3,),
        "prey_0": (2,),
    }
    assert [x["action_mask"].tolist() for x in infos.values()] == [[1, 1, 0], [1, 1, 0], [1, 1]]
    lit = int(seen["prey_0"].argmax())
    rewards = env.step({"hunters_0": 1 - lit, "hunters_1": lit, "prey_0": lit})[1]
    assert rewards == {"hunters_0": 0, "hunters_1": 1, "prey_0": 2}
    assert env.agents == ["hunters_0", "prey_0"]


@needs_pettingzoo
def test_a_swarms_masks_reach_pettingzoo():
    @jm.frozen
    class Masked(Recall):
        def legal(self, state):
            return jnp.eye(2, dtype=bool)

    env = jm.to_pettingzoo(Masked())
    assert env.reset(seed=0)[1]["agent_1"]["action_mask"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="agent_1 needs a legal action"):
        env.step({"agent_0": 0, "agent_1": 0})


@needs_pettingzoo
def test_a_name_is_not_an_environment():
    with pytest.raises(ValueError, match="env must be a MarkovGame"):
        jm.to_pettingzoo("soccer")


@pytest.mark.parametrize("library", ["jaxmarl", "pettingzoo"])
def test_a_missing_library_gives_its_install_command(library, monkeypatch):
    monkeypatch.delitem(sys.modules, f"jaxmarl_minimax.interop.to_{library}", raising=False)
    for name in [library, *(x for x in sys.modules if x.startswith(f"{library}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{library}\]'"):
        getattr(jm, f"to_{library}")(None)
