import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.training.train_state import TrainState

import jaxmarl_minimax as jm
from tests.training.toys import Recall, Reinforce, Remembering, State, Tag

KEY = jax.random.key(0)
DQN = jm.SharedDQN(hidden=16, parallel=16, batch_size=32, replay_size=512, n_step=1, discount=0)


def unlit(view):
    return view.observation.argmin(-1)


def lit(view):
    return view.observation["light"].argmax(-1)


@pytest.fixture(scope="module")
def trained():
    """Two kinds of agent at once, which update at different rates."""
    experiment = jm.Experiment(Tag(), DQN, Reinforce(), episodes=64)
    return experiment, jm.train(KEY, experiment, 600, points=2)


def test_each_team_learns_its_own_best_play(trained):
    experiment, run = trained
    assert run.metrics["prey_return"][-1] > 5.8
    assert run.metrics["return"][-1] == run.metrics["hunters_return"][-1] > 1.9
    assert run.opponent_tables.updates == 200
    assert experiment.updates_per_step == pytest.approx(4 / 3)
    seen = {"light": np.eye(2), "clock": np.zeros((2, 1, 1))}
    assert experiment.policy(run.policies)(seen, [[1, 1, 0]] * 2).tolist() == [0, 1]
    prob = experiment.policy(run.policies, "prey")(jm.View(jnp.eye(2)))
    np.testing.assert_allclose(prob, np.eye(2), atol=0.03)


def test_a_frozen_policy_is_an_opponent_and_a_run_can_start_from_another(trained):
    experiment, run = trained
    again = jm.Experiment(Tag(), Reinforce(), experiment.policy(run.policies), player="prey")
    warm = jm.train(KEY, again, 1, points=2, init=run)
    assert warm.metrics["return"][0] > 5.8
    assert warm.metrics["hunters_return"][0] > 1.9
    assert (warm.opponent_tables, list(warm.policies)) == (None, ["prey_network"])
    with pytest.raises(ValueError, match="init does not fit this learner"):
        jm.train(KEY, jm.Experiment(Tag(), Reinforce()), 1, init=run)


def test_a_rollout_records_what_each_team_saw_did_and_got():
    played = jm.rollout(Tag(), {"hunters": lit, "prey": "random"}, episodes=200, seed=3)
    light = np.asarray(played.states["lit"])
    np.testing.assert_array_equal(played.observations["prey"][:, :, 0].argmax(-1), light)
    np.testing.assert_array_equal(played.actions["hunters"][..., 0], light[:, :-1])
    hid_there = played.actions["prey"][..., 0] == light[:, :-1]
    np.testing.assert_array_equal(played.rewards["prey"][..., 0], 2 * hid_there)
    assert hid_there.mean() == pytest.approx(0.5, abs=0.08)
    assert played.playing.all()
    scores = jm.evaluate(Tag(), (lit, "random"), 200, seed=3)
    assert scores["return"] == pytest.approx(played.rewards["hunters"].sum(1).mean().item())


def test_a_challenger_beats_either_team():
    assert jm.match(Tag(), lit, unlit, episodes=8).draw == 1
    against_prey = jm.challenge(Tag(), unlit, 300, player="prey", learner=Reinforce(), episodes=64)
    assert (against_prey["value"], against_prey["win"]) == (0, 0)
    assert against_prey["loss"] > 0.95
    against_hunters = jm.challenge(Tag(), lit, 300, learner=Reinforce(), episodes=64)
    assert against_hunters["value"] == pytest.approx(2, abs=0.15)
    assert against_hunters["loss"] > 0.95


@jm.frozen
class Peeking(Reinforce):
    def inputs(self, view):
        return view.observation if view.global_features is None else view.global_features


@pytest.mark.parametrize(("agent", "reward"), [(Remembering(), 1), (Peeking(), 0.5)], ids=type)
def test_memory_lasts_an_episode_and_global_features_stay_in_training(agent, reward):
    experiment = jm.Experiment(Recall(), agent)
    run = jm.train(KEY, experiment, 300, points=1)
    assert run.tables.params[0, 1] > 1
    assert run.metrics["return"][-1] == pytest.approx(reward, abs=0.06)


@jm.frozen
class Recorder(Remembering):
    def init(self, key, team, view):
        state = super().init(key, team, view)
        return state._replace(updates=jnp.zeros((4, self.unroll, len(view.observation))))

    def update(self, state, team, key, rollout, clock):
        memories = (x.memory[..., 0] for x in (rollout.view, rollout.next_view))
        seen = [*memories, rollout.view.global_features[..., 0], rollout.done]
        return state._replace(updates=jnp.stack(seen))


def test_a_rollout_spans_episodes_however_the_run_is_cut_up():
    experiment = jm.Experiment(Recall(), Recorder(parallel=4, unroll=4), episodes=1)
    whole, cut = (jm.train(KEY, experiment, 9, points=x) for x in ([0, 8], [5, 6]))
    chex.assert_trees_all_equal(whole.tables, cut.tables)
    memory, next_memory, cue, done = whole.tables.updates  # steps 4 to 7; episodes begin at 3 and 6
    assert done[:, 0].tolist() == [0, 1, 0, 0]
    np.testing.assert_array_equal(next_memory, cue)
    np.testing.assert_array_equal(memory, cue * np.array([[1], [1], [0], [1]]))


class KeyedState(TrainState):
    key: jax.Array


@jm.frozen
class InFlaxStyle(Reinforce):
    """Its train state holds a key, and an optimiser that closes over a traced setting."""

    def init(self, key, team, view):
        params = {"weights": super().init(key, team, view).params}
        return KeyedState.create(apply_fn=None, params=params, tx=optax.sgd(-self.rate), key=key)

    def policy(self, params, team, view):
        return super().policy(params["weights"], team, view)

    def update(self, state, team, key, rollout, clock):
        gradient = Reinforce(1.0).update(State(0, 0), team, key, rollout, clock).params
        return state.apply_gradients(grads={"weights": gradient}, key=key)


def test_a_flax_train_state_comes_back_with_an_optimiser_that_works():
    prey = jm.Experiment(Tag(), InFlaxStyle(3.0), "random", episodes=1, player="prey")
    state = jm.train(KEY, prey, 6, points=1).tables
    assert state.step == 2
    stepped = state.apply_gradients(grads=jax.tree.map(jnp.ones_like, state.params))
    np.testing.assert_allclose(stepped.params["weights"], state.params["weights"] + 3)


def test_a_flax_train_state_survives_a_sweep_with_checkpoints_and_a_warm_start(tmp_path):
    jm.check_learner(InFlaxStyle())
    prey = jm.Experiment(Tag(), InFlaxStyle(), "random", episodes=64, player="prey")
    options = {"points": 2, "progress": False, "grid": {"learner.rate": [0.0, 3.0]}}
    first = jm.sweep(prey, 1, 300, out=tmp_path, checkpoint_seconds=0, **options)
    np.testing.assert_allclose(first.final["return"][:, 0], [3, 6], atol=0.5)
    second = jm.sweep(prey, 1, 1, init=jm.load(tmp_path), **options)
    np.testing.assert_array_equal(second.metrics["return"][..., 0], first.final["return"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jm.Experiment(Tag(), opponent={"hunters": "random"}), "unknown opposing team"),
        (lambda: jm.Experiment(Tag(), opponent=[0.5, 0.5]), "a policy that is a function"),
        (lambda: jm.Experiment(Tag(), restart=0.1), "restart is for two-player games"),
        (lambda: jm.evaluate(Tag(), lit), "a policy for each of hunters, prey"),
        (lambda: jm.evaluate(Tag(), (lit, lambda view: jnp.zeros(3))), "for prey"),
        (lambda: jm.train(KEY, jm.Experiment(jm.make("big-match"), Forgetful()), 1), "no table"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@jm.frozen
class Forgetful(Remembering):
    def remember(self, params, team, view, actions):
        return view.memory

    inputs = Reinforce.inputs


@pytest.mark.parametrize("decision", [[7], [[-1.0, 3.0]], [[np.nan, 1.0]]])
def test_a_decision_that_is_no_action_or_distribution_pays_nan(decision):
    assert np.isnan(jm.match(Tag(), lit, lambda view: jnp.array(decision), episodes=1).value)
