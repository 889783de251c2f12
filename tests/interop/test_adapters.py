import sys

import jax
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop.extras import require

KEY = jax.random.key(0)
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
}


@pytest.mark.parametrize("name", ENVS)
def test_pettingzoos_own_tests_pass(name):
    tests = require("pettingzoo.test", "pettingzoo")
    env = ENVS[name]()
    tests.parallel_api_test(jm.to_pettingzoo(env), num_cycles=200)
    tests.parallel_seed_test(lambda: jm.to_pettingzoo(env))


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


def test_a_name_is_not_an_environment():
    with pytest.raises(ValueError, match="must be an environment"):
        jm.to_pettingzoo("soccer")


@pytest.mark.parametrize("library", ["jaxmarl", "pettingzoo"])
def test_a_missing_library_gives_its_install_command(library, monkeypatch):
    monkeypatch.delitem(sys.modules, f"jaxmarl_minimax.interop.to_{library}", raising=False)
    for name in [library, *(x for x in sys.modules if x.startswith(f"{library}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{library}\]'"):
        getattr(jm, f"to_{library}")(None)
