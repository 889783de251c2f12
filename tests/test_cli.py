import json
import re
import subprocess
import sys

import matplotlib.image
import numpy as np
import pytest

import jaxmarl_minimax as jm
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

    files = json.loads(run("plot grid --csv --json")[1])["files"]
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


def test_the_demo_draws_its_figures_beside_an_earlier_ones(run, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/soccer.png").write_text("earlier")
    report = json.loads(run("demo --json")[1])
    assert report["exploitability"]["Soccer: Default settings"] <= 0.03
    assert (tmp_path / "demo/soccer.png").read_text() == "earlier"
    assert (report["clean"] >= 0.99, report["distance"] <= 0.31) == (True, True)
    for name in ("pennies", "soccer", "pursuit"):
        assert matplotlib.image.imread(tmp_path / f"demo-2/{name}.png").std() > 0.05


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
