"""The pursuit's and the chase's pictures, by what their artists hold."""

import jax.numpy as jnp
import numpy as np
import PIL.Image
import pytest

import jaxmarl_minimax as jm
from jaxmarl_minimax import plots
from jaxmarl_minimax.envs.pursuit.moves import MOVES
from jaxmarl_minimax.plots.gif import save_gif

STRAIGHT = {"pursuers": "scripted", "evader": "random"}
IN_CENTIMETRES = dict(speed=5, target_speed=2, collision_radius=10, start_gap=30, path_size=100)  # noqa: C408


def artists(axes):
    return {x.get_label(): x for x in axes.get_children()}


def drawn(played, step):
    with plots.figure() as drawing:
        plots.snapshot(axes := drawing.subplots(), played, step)
    return axes


def straight_in(seen):
    """It runs at the target, and so collides."""
    return (-seen[:, :2] @ jnp.array(MOVES).T).argmax(1)


@pytest.fixture(scope="module")
def crash():
    options = {"agents": 5, "obstacles": 3, "horizon": 50, "collision_ends": "collided"}
    env = jm.make("pursuit", sensor="ranges", **options, **IN_CENTIMETRES)
    return jm.rollout(env, straight_in)


def test_the_swarm_is_drawn_to_scale_with_its_trails_and_collisions(crash):
    states = crash.episode(0).states
    first = states.collided.any(1).argmax()
    assert first > 0
    before, after = (artists(drawn(crash, x).child_axes[0]) for x in (first - 1, first))
    assert len(before["collisions"].get_xydata()) == 0
    hit = states.pursuers[first, states.collided[first]]
    np.testing.assert_array_equal(after["collisions"].get_xydata(), hit)
    np.testing.assert_array_equal(after["pursuers"].get_offsets(), states.pursuers[first])
    np.testing.assert_array_equal(after["obstacles"].get_offsets(), states.obstacles[0])
    assert after["pursuers"].get_widths() == after["obstacles"].get_widths() == 10
    newest = after["pursuers' trails"].get_segments()[-5:]
    np.testing.assert_array_equal(newest, states.pursuers[first - 1 : first + 1].swapaxes(0, 1))
    axes = after["scale"].axes
    length = np.ptp(after["scale"].get_xdata()) * np.ptp(axes.get_xlim())
    assert f"{length:.4g}" in {x.get_text() for x in axes.texts} & {"20", "50", "100"}
    assert axes.viewLim.count_contains(states.pursuers[first]) == 5


def test_each_spoke_is_the_gap_that_its_move_would_leave(crash):
    states = crash.episode(0).states
    step = states.collided.any(1).argmax() + 6
    whole, close = drawn(crash, step).child_axes
    (lens,) = whole.patches
    others = np.vstack([states.pursuers[step], states.obstacles[step]]) - lens.center
    landings = 5 * np.array(MOVES[1:])
    distances = np.linalg.norm(others[others.any(1)] - landings[:, None], axis=-1).min(1)
    gaps = np.minimum(distances, lens.radius - 5) - 10
    spokes = np.diff(artists(close)["ranges"].get_segments(), axis=1)[:, 0]
    np.testing.assert_allclose(spokes, abs(gaps)[:, None] * landings / 5, atol=1e-2)
    assert np.ptp(gaps) > 1
    assert (artists(close)["ranges"].get_colors()[:, 0] > 0.5).tolist() == (gaps < 0).tolist()


def test_the_field_points_at_a_lone_fellow():
    played = jm.rollout(jm.make("pursuit", agents=2, horizon=2), straight_in)
    whole, close = drawn(played, 1).child_axes
    state, here = played.episode(0).state(1), whole.patches[0].center
    for name, way in {
        "field": state.pursuers.sum(0) - 2 * here,
        "offset": state.target - here,
    }.items():
        tip = artists(close)[name]._posA_posB[1]
        np.testing.assert_allclose(tip / np.hypot(*tip), way / np.hypot(*way), atol=1e-4)


def test_the_action_field_shows_the_policy_in_any_units():
    env = jm.make("pursuit", agents=2, horizon=2, obstacles=2, sensor="ranges", **IN_CENTIMETRES)
    with plots.figure() as drawing:
        plots.action_field(axes := drawing.subplots(), env, straight_in)
    arrows = axes.collections[0]
    places, moves = arrows.get_offsets(), np.c_[arrows.U, arrows.V]
    assert 60 < places.max() < 600
    assert np.hypot(*moves.T).mean() > 0.99
    assert ((moves * places).sum(1) <= -0.92 * np.hypot(*places.T) + 1e-3).all()
    assert [len(x.get_offsets()) for x in axes.collections[1:]] == [1, 2, 1]


def test_the_chase_shows_its_arena_and_the_catch():
    env = jm.make("chase", arena_radius=100, pursuer_speed=5, evader_speed=7.5, catch_radius=10)
    played = jm.rollout(env, STRAIGHT)
    one = played.episode(0)
    before, after = (artists(drawn(played, x)) for x in (one.length - 1, None))
    assert (after["arena"].radius, after["reach"].get_widths()) == (100, 20)
    assert len(before["catch"].get_xydata()) == 0
    np.testing.assert_array_equal(after["catch"].get_xydata(), one.states.evader[-1:])
    assert np.hypot(*(after["reach"].get_offsets() - one.states.evader[-1]).T).min() <= 10
    np.testing.assert_array_equal(
        after["evaders' trails"].get_segments()[-1], one.states.evader[-2:]
    )
    (axes := before["arena"].axes).figure.draw_without_rendering()
    assert axes.get_position().height > 0.85  # an artist with no data has not upset the layout
    assert after["arena"].axes.texts[0].get_text() == f"caught at step {one.length}"


def test_a_gif_keeps_an_ink_that_its_first_frame_lacks(tmp_path):
    with plots.figure(size=(0.4, 0.4)) as drawing:
        show = lambda step: drawing.set_facecolor(["white", "#CC0000"][step])  # noqa: E731
        save_gif(tmp_path / "a.gif", drawing, show, [0, 1], 20, ["#CC0000"])
    with PIL.Image.open(tmp_path / "a.gif") as gif:
        assert gif.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
        assert gif.n_frames == 2
        gif.seek(1)
        assert (gif.convert("RGB").getpixel((0, 0)), gif.info["duration"]) == ((204, 0, 0), 1500)


def test_the_pursuits_panels_each_follow_their_own_episode(film):
    env = jm.make("pursuit", agents=2, horizon=2, collision_ends="collided")
    policies = {"in": straight_in, "about": "random"}
    plots.animate_pursuit("a.gif", {label: (env, x) for label, x in policies.items()}, seed=3)
    assert film.steps == [0, 2]
    for step in film.steps:
        film.show(step)
        for axes, (label, policy) in zip(film.drawing.axes, policies.items(), strict=True):
            state = jm.rollout(env, policy, seed=3).episode(0).state(step)
            shown = artists(axes.child_axes[0])
            assert axes.get_title() == label
            np.testing.assert_array_equal(shown["pursuers"].get_offsets(), state.pursuers)
            np.testing.assert_array_equal(shown["targets"].get_offsets(), [state.target])


def test_a_chase_that_ends_early_stands_still_beside_a_longer_one(film):
    envs = {"quick": jm.make("chase", catch_radius=0.4), "slow": jm.make("chase", catch_radius=0.1)}
    plots.animate_chase("a.gif", {label: (env, STRAIGHT) for label, env in envs.items()}, seed=1)
    episodes = [jm.rollout(env, STRAIGHT, seed=1).episode(0) for env in envs.values()]
    assert film.steps[-1] == episodes[1].length > episodes[0].length
    for step in film.steps:
        film.show(step)
        for axes, episode in zip(film.drawing.axes, episodes, strict=True):
            state, shown = episode.state(min(step, episode.length)), artists(axes)
            np.testing.assert_array_equal(shown["pursuers"].get_offsets(), state.pursuers)
            np.testing.assert_array_equal(shown["evaders"].get_offsets(), [state.evader])
