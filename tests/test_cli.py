import json
import re
import shlex
import subprocess
import sys

import matplotlib.image
import numpy as np
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command line in an empty folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jaxmarl-minimax", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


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
        ("train soccer --set learner.exploration=0.1,0.2", "takes one number"),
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


def test_the_demo_draws_its_figures_beside_an_earlier_ones(run, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/soccer.png").write_text("earlier")
    report = json.loads(run("demo --json")[1])
    assert report["exploitability"]["Soccer: Default settings"] <= 0.03
    assert (tmp_path / "demo/soccer.png").read_text() == "earlier"
    for name in ("pennies", "soccer"):
        assert matplotlib.image.imread(tmp_path / f"demo-2/{name}.png").std() > 0.05


def test_littman_matches_the_paper_where_it_should(run):
    report = json.loads(run("littman --seeds 4 --json")[1])
    won = report["percent_won"]
    assert all(scores["random"] > 98.5 for scores in won.values())
    assert max(won["QR"]["challenger"], won["QQ"]["challenger"]) < 5 < 25 < won["MM"]["challenger"]
    assert report["games"]["QR"]["random"] == pytest.approx(11_300, rel=0.03)
    assert re.search(r"exploitability( +0\.\d+ \(0\.\d+-0\.\d+\)){4}", run("littman --seeds 4")[1])


def test_every_listed_default_can_be_typed_back(run):
    listed = json.loads(run("list --json")[1])
    assert listed["games"]["soccer"] == {"rows": 4, "cols": 5, "discount": 0.9}
    line = next(line for line in run("list")[1].splitlines() if "joint-action" in line)
    name, *settings = line.split()
    changes = " ".join(f"--set 'learner.{setting}'" for setting in settings)
    assert run(f"train blotto --learner {name} --seeds 1 --steps 10 {changes}")[0] == 0


def test_solve_warns_of_policies_that_may_stall(run):
    _, output, errors = run("solve soccer --discount 1 --set env.rows=2 --set env.cols=2 --json")
    assert (json.loads(output)["gap"] > 1e-6) == ("warning" in errors)


def test_the_module_runs_as_a_command():
    done = subprocess.run([sys.executable, "-m", "jaxmarl_minimax", "--help"], capture_output=True)
    assert b"solve" in done.stdout
