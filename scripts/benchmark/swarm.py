"""The pursuit beside JaxMARL's `simple_tag`, and training beside the same loop in PyTorch."""

from functools import partial

import jax
import jax.numpy as jnp

import jaxmarl_minimax as jm
from jaxmarl_minimax.interop.extras import require
from scripts.benchmark.peer_solvers import installed
from scripts.benchmark.timing import swept, timed

SIZES = 8, 100, 1024
PEERS_LARGEST = 100
EPISODE = 200


def cases(args):
    for agents in SIZES:
        yield {"pursuers": agents}, partial(_row, agents, args)


def _row(agents, args):
    env = jm.make("pursuit", agents=agents)
    batches = (2**16, 2**20) if args.gpu else (512, 4096)
    alone = max(pursuit_rate(env, max(batch // agents, 1)) for batch in batches)
    tag = _installed("jaxmarl", agents) and max(_tag_rate(agents, x // agents) for x in batches)
    seeds, steps = (512, 2500) if args.gpu else (1, 10_000 if agents < 1000 else 2500)
    experiment = jm.Experiment(env)
    result = swept(experiment, seeds, steps, points=2)
    assert result.finite.all(), "training diverged"
    training = result.timings.updates_per_second * experiment.job.agent_steps
    torch = _installed("torch", agents) and _torch_rate(experiment, args)
    return {
        "environment, agent-steps a second": alone,
        "times simple_tag": tag and alone / tag,
        "training, agent-steps a second": training,
        "times PyTorch": torch and training / torch,
        "compile, s": result.timings.compile_seconds,
    }


def _installed(library, agents):
    return (agents <= PEERS_LARGEST and installed(library)) or None


def _rate(reset, step, agents, actions, envs):
    """Whole episodes, starts included, on actions drawn ahead. Every observation is used."""

    def episode(key, actions):
        def take_step(carry, actions):
            state, *outputs = step(key, carry[0], actions)
            return (state, jax.tree.map(jnp.add, carry[1], outputs)), None

        state = reset(key)
        zeros = jax.tree.map(jnp.zeros_like, list(step(key, state, actions[0])[1:]))
        return jax.lax.scan(take_step, (state, zeros), actions)[0][1]

    keys = jax.random.split(jax.random.key(0), envs)
    drawn = jax.random.randint(keys[0], (EPISODE, envs, agents), 0, actions)
    totals, _, seconds = timed(jax.jit(jax.vmap(episode, (0, 1))), keys, drawn)
    assert all(jnp.isfinite(total).all() for total in jax.tree.leaves(totals))
    return EPISODE * envs * agents / seconds


def pursuit_rate(env, envs):
    def step(key, state, actions):
        outcome = env.step(key, state, actions)
        return outcome.state, env.observe(outcome.state), outcome.reward

    return _rate(env.reset, step, env.agents, env.actions, envs)


def _tag_rate(agents, envs):
    options = {"num_good_agents": agents // 4, "num_adversaries": agents - agents // 4}
    env = require("jaxmarl", "jaxmarl").make("MPE_simple_tag_v3", **options)

    def step(key, state, actions):
        seen, state, reward, *_ = env.step_env(
            key, state, dict(zip(env.agents, actions, strict=True))
        )
        return state, seen, reward

    return _rate(lambda key: env.reset(key)[1], step, agents, 5, envs)


def _torch_rate(experiment, args):
    from scripts.benchmark.torch_swarm import agent_steps_per_second

    return agent_steps_per_second(experiment, "cuda" if args.gpu else "cpu")
