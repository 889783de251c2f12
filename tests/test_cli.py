import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import PIL.Image
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli.experiments import Request
from jaxmarl_minimax.cli.options import format_setting, parse_grid


def test_solve_works_in_float64(run):
    solution = json.loads(run("solve soccer --json")[1])
    assert solution["values"][324] == pytest.approx(0.2184844404, abs=1e-10)
    assert np.shape(solution["row"]) == np.shape(solution["col"]) == (760, 5)
    assert solution["gap"] < 1e-9
    assert "0.3333 0.3333 0.3333" in run("solve rock-paper-scissors --discount 0.5")[1]


def test_train_applies_its_settings_and_stores_policies(run, tmp_path):
    line = (
        "train soccer --preset littman --opponent minimax-q --seeds 3 --steps 500 --set env.rows=2"
        " --set 'learner.exploration=linear(1, .5)' --set opponent.step_size.end=1e-1"
    )
    status, table, _ = run(line)
    assert (status, list(tmp_path.iterdir())) == (0, [])
    report = json.loads(run(f"{line} --out results --json")[1])
    assert f"{report['exploitability']:.4f}" in table
    assert report["updates_per_second"] == pytest.approx(3000 / report["train_seconds"])
    policies = np.load(tmp_path / "results/policies.npz")["row"]
    scores = jm.exploitability(jm.make("soccer", rows=2), policies)
    assert report["exploitability"] == pytest.approx(scores.mean().item(), abs=1e-5)
    settings = jm.load(tmp_path / "results").settings
    assert (settings["learner.exploration.end"], settings["opponent.step_size.end"]) == (0.5, 0.1)


def test_train_sweeps_a_grid_that_plot_then_draws(run, tmp_path):
    line = (
        "train matching-pennies --seeds 4 --steps 100 --out grid --set learner.initial_noise=1"
        " --set learner=minimax-q,q-learning --set learner.exploration=0.1,0.5"
    )
    report, table = json.loads(run(f"{line} --json")[1]), run(line)[1]
    result = jm.load(tmp_path / "grid")
    assert result.policies["row"].shape == (2, 2, 4, 1, 2)
    assert result.settings["learner.initial_noise"] == 1
    assert len(report["grid"]) == 4
    for point in report["grid"]:
        mean = result.final.exploitability.sel(point["settings"]).mean().item()
        assert point["exploitability"] == pytest.approx(mean)
        assert re.search(", ".join(map(str, point["settings"].values())) + f" +{mean:.4f}", table)

    files = json.loads(run("plot grid --csv --show exploitability,value_error --json")[1])["files"]
    assert {"grid/figures/value_error.pdf", "grid/figures/curves.csv"} < set(files)
    for name in ("exploitability", "exploitability-final"):
        assert matplotlib.image.imread(tmp_path / f"grid/figures/{name}.png").std() > 0.05
    assert "did you mean 'minimax-q'" in run("plot grid --set learner=minimax")[2]


def test_set_reads_back_what_spell_writes():
    values = [1, -0.5, 1e-07, True, None, "huber", (64, 32), (8,), (), jm.Linear(1, 0.1)]
    parsed = parse_grid([f"path = {' , '.join(map(format_setting, values))}"])["path"]
    assert [repr(value) for value in parsed] == [repr(value) for value in values]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train chess", "choose from matching-pennies, rock-paper-scissors, soccer"),
        ("solve socer", "did you mean 'soccer'"),
        ("train soccer --learner sarsa", "choose from minimax-q"),
        ("train soccer --opponent me", "choose from self, random, minimax-q"),
        ("train soccer --preset best", "choose from default, classic, littman"),
        ("train soccer --seeds 0", "seeds must be a whole number from 1"),
        ("train soccer --steps -5", "steps must be a whole number from 1"),
        ("train soccer --batch-size 0", "batch_size must be"),
        ("train soccer --set learner.exploration=2", "in [0, 1], not 2"),
        ("train soccer --set learner.exploration=0.1,2", "in [0, 1], not 2"),
        ("train soccer --set learner.exploration=0.1,0.1", "has 0.1 more than once"),
        ("train soccer --set learner.exploration=0.1,", "takes numbers, words"),
        ("train soccer --set learner.exploration=often", "in [0, 1], not 'often'"),
        ("train soccer --set learner=minimax-q,sarsa", "unknown learner 'sarsa'"),
        ("train soccer --set learner=minimax-q,minimax-dqn", "give --steps"),
        ("train pursuit --set learner.replay_size=64", "smaller than a batch"),
        ("solve pursuit", "no tables to solve"),
        ("train soccer --checkpoint-seconds -1", "checkpoint_seconds must be"),
        ("train soccer --rank 1", "need a coordinator"),
        ("train soccer --coordinator 127.0.0.1 --processes 2 --rank 0", "HOST:PORT"),
        ("train soccer --coordinator 127.0.0.1:7 --processes 2 --rank 2", "rank must be"),
        ("plot nowhere", "holds no finished sweep"),
        ("plot nowhere --statistic mode", "choose from mean, median, iqm"),
        ("solve soccer --set env.rows=2,3", "takes one value here"),
        ("train soccer --set learner.exploratoin=1", "did you mean 'learner.exploration'"),
        ("train soccer --set learner.step_size=linear(1)", "write linear(start, end)"),
        ("train soccer --set env.opponent=1", "choose from rows, cols, discount"),
        ("train soccer --set restart", "PATH=VALUE"),
        ("solve soccer --discount 1.5", "in [0, 1], not 1.5"),
        ("solve soccer --set restart=1", "only env. settings"),
        ("demo --out ..", "already holds other files"),
    ],
)
def test_mistakes_get_one_line(run, line, message):
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_a_missing_argument_is_named(run):
    status, _, errors = run("train")
    assert status == 2
    assert "missing argument" in errors.lower()


@pytest.mark.slow
def test_the_demo_draws_its_figures_beside_an_earlier_ones(run, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/soccer.png").write_text("earlier")
    report = json.loads(run("demo --json")[1])
    assert report["exploitability"]["Soccer: Default settings"] <= 0.03
    assert (tmp_path / "demo/soccer.png").read_text() == "earlier"
    assert (report["clean"] >= 0.99, report["distance"] <= 0.31) == (True, True)
    for name in ("pennies", "soccer", "pursuit"):
        assert matplotlib.image.imread(tmp_path / f"demo-2/{name}.png").std() > 0.05


@pytest.mark.slow
def test_littman_matches_the_paper_where_it_should(run):
    report = json.loads(run("littman --seeds 4 --json")[1])
    won = report["percent_won"]
    assert all(scores["random"] > 98.5 for scores in won.values())
    assert max(won["QR"]["challenger"], won["QQ"]["challenger"]) < 5 < 25 < won["MM"]["challenger"]
    assert report["games"]["QR"]["random"] == pytest.approx(11_300, rel=0.03)
    assert re.search(
        r"exploitability( +0\.\d+ \(0\.\d+ to 0\.\d+\)){4}", run("littman --seeds 4")[1]
    )


def test_every_listed_default_can_be_typed_back(run):
    listed = json.loads(run("list --json")[1])
    assert listed["games"]["soccer"] == {"rows": 4, "cols": 5, "discount": 0.9}
    line = next(line for line in run("list")[1].splitlines() if "joint-action" in line)
    name, *settings = line.split()
    changes = " ".join(f"--set 'learner.{setting}'" for setting in settings)
    assert run(f"train blotto --learner {name} --seeds 1 --steps 10 {changes}")[0] == 0


def test_solve_warns_of_policies_that_may_stall(run):
    _, output, errors = run("solve soccer --discount 1 --set env.rows=2 --set env.cols=2 --json")
    gap = json.loads(output)["gap"]
    assert (gap is None or gap > 1e-6) == ("warning" in errors)


def test_the_module_runs_as_a_command():
    done = subprocess.run([sys.executable, "-m", "jaxmarl_minimax", "--help"], capture_output=True)
    assert b"solve" in done.stdout


def test_solve_gives_bounds_and_names_what_has_no_value(run):
    answer = json.loads(run("solve oshi-zumo --set env.coins=4 --json")[1])
    assert -1e-6 < answer["lower"] <= 0 <= answer["upper"] < 1e-6
    repeated = "solve big-match --discount 1"
    assert json.loads(run(f"{repeated} --horizon 6 --json")[1])["value"] == pytest.approx(3)
    status, _, error = run(repeated)
    assert (status, "to inf" in error) == (2, True)
    jm.save_game(jm.MarkovGame.from_matrix([[1]], repeated=True, discount=1), "endless.npz")
    assert "has no finite value" in run("solve endless.npz")[2]


def test_evaluate_says_whether_it_sampled_the_winner(run):
    for game, method in [("goofspiel --set env.cards=3", "exact"), ("random", "sampled")]:
        run(f"train {game} --seeds 2 --steps 100 --horizon 30 --out {method}")
        assert json.loads(run(f"evaluate {method} --json")[1])["win_and_loss"] == method
    assert "sampled, 512 episodes" in run("evaluate sampled")[1]


OWN = """
import jax.numpy as jnp

import jaxmarl_minimax as jm
from tests.training.toys import Reinforce, Tag


@jm.frozen
class Doors(Tag):
    size: int = jm.static(default=1)

    def render(self, axes, state):
        axes.bar([state["lit"]], [self.size])


def pennies(stake=1):
    return jm.MarkovGame.from_matrix([[stake, -1], [-1, 1]]).named(row=[r"$\\oops$", "tails"])


def eager(greed=1):
    return Reinforce(rate=2.0 * greed)


def direct(exploration=0.2):
    return jm.QLearning(exploration=exploration)


def needy(size):
    return pennies(size)


def broken():
    raise ValueError("my own mistake")


def lit(view):
    return view.observation.argmax(-1)


def seven(run):
    return jnp.int32(7)


def mixed(run):
    return run.policies["row"][0, 0] > 0


game = pennies(3)
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A module in the current folder, which is not on the path."""
    monkeypatch.setattr(sys, "path", [x for x in sys.path if x])
    (tmp_path / "own.py").write_text(OWN)
    yield
    sys.modules.pop("own", None)


@pytest.mark.usefixtures("own")
def test_a_game_may_be_a_factory_or_an_instance(run):
    for line, stake in [("own:game", 3), ("own:pennies --set env.stake=5", 5)]:
        answer = json.loads(run(f"solve {line} --discount 0.5 --json")[1])
        assert answer["value"] == pytest.approx((stake - 1) / (stake + 3))
    assert sys.modules["own"].game.recipe is None


@pytest.mark.usefixtures("own")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve absent:game", "there is no module absent"),
        ("solve own:gaem", "has no gaem"),
        ("solve own:needy", "needs a value for size"),
        ("solve own:game --set env.stake=2", "unknown own:game option 'stake'"),
        (r"solve 'C:\games\duel.csv'", "No such file"),
        ("solve C:duel.csv", "No such file"),
        ("train own:Doors --horizon 5", "has no option horizon"),
        ("train own:Doors --set env.discount=0.5", "has no option discount"),
        ("train own:game --learner own:Doors", "learner must be one that suits"),
        ("train own:game --metric seven", "is not MODULE:NAME"),
        ("train own:game --metric own:seven --metric seven=own:mixed", "two metrics"),
        ("train own:game --player prey", "choose from row, col"),
        ("train soccer --set env.discount=0.9.5", "not '0.9.5'"),
        ("train soccer --set env.discount=1e", "takes numbers, words"),
        ("watch pursuit --policy exact", "no tables to solve"),
        ("watch soccer --policy keeper=random", "choose from row, col"),
        ("watch soccer --out own.py", "must end in .gif"),
    ],
)
def test_mistakes_about_own_code_get_one_line(run, line, message):
    test_mistakes_get_one_line(run, line, message)


@pytest.mark.usefixtures("own")
def test_an_error_in_own_code_keeps_its_traceback(run, tmp_path):
    with pytest.raises(ValueError, match="my own mistake"):
        run("solve own:broken")
    (tmp_path / "lacking.py").write_text("import absent")
    with pytest.raises(ModuleNotFoundError, match="absent"):
        run("solve lacking:game")


def test_text_may_start_with_a_digit():
    texts = ["3m", "2s3z", "5m_vs_6m", "Q1 payoffs", "own.sub:Name"]
    assert parse_grid([f"x={','.join(texts)},1e3"]) == {"x": [*texts, 1000.0]}


@pytest.mark.usefixtures("own")
def test_any_metric_is_reported_and_drawn(run, tmp_path):
    line = (
        "train own:pennies --seeds 2 --steps 100 --player col --learner own:direct --out a"
        " --set learner.exploration=0.5,1 --metric steps=own:seven --metric grid=own:mixed"
        " --metric own:seven"
    )
    report = json.loads(run(f"{line} --json")[1])
    assert (report["steps"], report["seven"], report["metrics"]["steps"]) == (100, 7, 7)
    assert report["grid"][1]["settings"] == {"learner.exploration": 1}
    final = jm.load(tmp_path / "a").final
    scalars = {name: x.values.mean() for name, x in final.items() if x.ndim == 2}
    assert report["metrics"] == pytest.approx(scalars)
    table = run(line)[1]
    assert [name for name in scalars if name not in table] == []
    assert max(map(len, table.splitlines())) <= shutil.get_terminal_size((120, 24)).columns

    again = json.loads(run("evaluate a --json")[1])
    for name in ("exploitability", "nash_conv", "return"):
        assert again[name] == pytest.approx(report[name], abs=1e-4)
    files = json.loads(run("plot a --show grid,start_policy --json")[1])["files"]
    assert [Path(x).name for x in files[::2]] == ["grid.png", "start_policy.png"]
    assert "did you mean 'nash_conv'" in run("plot a --show nash")[2]


@pytest.mark.usefixtures("own")
def test_teams_of_own_classes_are_trained_and_opened_again(run, tmp_path):
    line = (
        "train own:Doors --set env.size=3 --learner own:eager --set learner.greed=4 --opponent"
        " own:lit --seeds 1 --steps 60 --set episodes=16 --json"
    )
    trained = json.loads(run(f"{line} --out a")[1])
    assert (trained["return"] > 1.7, trained["prey_return"]) == (True, 6)
    assert jm.load(tmp_path / "a").settings["learner.rate"] == 8

    del sys.modules["own"]
    status, _, error = run("evaluate a")
    assert (status, "own" in sys.modules) == (2, False)
    assert "--env MODULE:Doors --learner MODULE:Reinforce --opponent MODULE:lit" in error
    assert run("plot a --show return")[0] == 0
    code = "--env own:Doors --learner own:eager --opponent own:lit --json"
    again = json.loads(run(f"evaluate a --episodes 16 {code}")[1])
    assert (again["return"] > 1.7, again["prey_return"]) == (True, 6)
    watched = json.loads(run(f"watch a {code}")[1])
    assert watched["moves"][1]["teams"]["hunters"]["actions"][1] is None  # who is dead by then
    assert (watched["totals"]["prey"], PIL.Image.open(watched["gif"]).n_frames) == (6, 4)


@pytest.mark.usefixtures("own")
def test_a_factorys_arguments_are_swept_as_whole_learners(run):
    given = {"learner": ["own:eager"], "opponent": ["random"], "player": [None]}
    grid = Request("own:Doors", "default", given | {"learner.greed": [1, 5]}).grid
    assert {label: x.rate for label, x in grid["learner"].items()} == {"greed=1": 2, "greed=5": 10}
    grid = Request("own:game", "classic", given | {"learner": ["own:direct", "minimax-q"]}).grid
    assert [x.exploration for x in grid["learner"].values()] == [0.2, 0.1]


def test_a_list_of_settings_is_plotted_and_continued(run, tmp_path):
    points = [{"learner.exploration": 0.01}, {"learner.exploration": 1.0}]
    first = jm.sweep(jm.Experiment(jm.make("matching-pennies")), 2, 100, grid=points, out="a")
    files = json.loads(run("plot a --show value --json")[1])["files"]
    assert Path(files[2]).name == "value-final.png"
    assert matplotlib.image.imread(files[2]).std() > 0.05
    line = "train matching-pennies --seeds 2 --steps 100 --set learner.exploration=0.01,1"
    run(f"{line} --init a --out b")
    second = jm.load(tmp_path / "b").metrics.value_error
    np.testing.assert_array_equal(second.isel(step=0), first.final.value_error)


def test_watch_tells_a_game_by_its_rules(run, tmp_path):
    told = json.loads(run("watch goofspiel --set env.cards=3 --policy random --json")[1])
    assert (len(told["moves"]), told["terminated"], list(tmp_path.iterdir())) == (3, True, [])
    for held, move in zip((3, 2, 1), told["moves"], strict=True):
        row, col = move["teams"].values()
        prize = int(re.match(r"prize (\d)", move["state"])[1])
        assert row["reward"] == prize * np.sign(row["actions"][0] - col["actions"][0])
        assert col["probabilities"][col["actions"][0]] == pytest.approx(1 / held)
    assert "heads: 0.5, tails: 0.5" in run("watch matching-pennies")[1]
