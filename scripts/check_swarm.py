"""Train the pursuit in each variant that docs/pursuit.md reports, and hold it to its targets.

python -m scripts.check_swarm [--seeds 3] [--out FOLDER] [CHECK ...]

Figures are worked out here, with SciPy, from the raw places in episodes that played no part in
training, validation or tuning. It exits with 1 if any seed misses a target.
"""

import argparse
import sys
import time
from pathlib import Path

import jax
import numpy as np
from scipy.spatial import KDTree

import jaxmarl_minimax as jm
from jaxmarl_minimax.training.presets import steps_for
from scripts.benchmark.swarm import pursuit_rate

EPISODES, FRESH = 1024, 2027
LENGTHS = "speed", "target_speed", "collision_radius", "start_gap", "path_size"
# For each size: episodes, the measure of safety and its least value, and the greatest distance.
THOUSAND = {
    8: (512, "clean", 0.99, 0.30),
    64: (128, "clean", 0.99, 0.75),
    256: (32, "safe", 0.999, 1.35),
    1024: (8, "safe", 0.999, 2.35),
    4096: (1, "safe", 0, np.inf),
}
missed = []


def figures(env, policy, episodes):
    """Distances are in units, over the last 100 steps."""
    chunk = max(min(2**13 // env.agents, episodes), 1)
    frames = (jm.trajectories(env, policy, chunk, FRESH + k) for k in range(-(-episodes // chunk)))
    each = [_by_episode(env, **jax.device_get(x)) for x in frames]
    safe, distance, moves, sharp, extra = np.concatenate(each, 1)
    # Where a collision ends an episode, the frames after it say nothing.
    counted = (safe == 1) | (env.collision_ends == "collided")
    return {
        "clean": (safe == 1).mean(),
        **({"safe": safe.mean()} if env.collision_ends == "collided" else {}),
        "distance": distance[counted].mean() / env.unit_length,
        "sharp turns": sharp[counted].sum() / moves[counted].sum(),
        "extra travel": extra[counted].mean() / env.unit_length,
    }


def _by_episode(env, pursuers, target, collided, obstacles=None):
    others = target[:, :, None] if obstacles is None else np.dstack([target[:, :, None], obstacles])
    crashed = np.array([_crashed(env, *x) for x in zip(pursuers, others, strict=True)])
    assert (crashed != collided.any(1)).mean() < 1e-3, "the environment saw other collisions"
    places, goal = (
        np.ascontiguousarray(x, float).view(complex)[..., 0] for x in (pursuers, target)
    )
    steps = np.diff(places, axis=1)
    # A pause between two moves hides no turn.
    latest = np.maximum.accumulate((steps != 0) * np.arange(env.horizon)[:, None], 1)
    late, heading = steps[:, -100:], np.take_along_axis(steps, latest[:, -101:-1], 1)
    return (
        1 - crashed.mean(1),
        abs(places[:, -100:] - goal[:, -100:, None]).mean((1, 2)),
        (late != 0).sum((1, 2)),
        ((late * heading.conj()).real < -0.01 * abs(late * heading)).sum((1, 2)),
        abs(late).sum(1).mean(1) - abs(np.diff(goal[:, -101:])).sum(1),
    )


def _crashed(env, pursuers, others):
    """One tree holds the whole episode, with each step in a plane of its own."""
    bodies = np.concatenate([pursuers, others], 1).astype(float)
    planes = 2 * env.collision_radius * np.indices(bodies.shape[:2])[0]
    tree = KDTree(np.dstack([bodies, planes]).reshape(-1, 3), balanced_tree=False)
    pairs = tree.query_pairs(env.collision_radius, output_type="ndarray")
    return np.isin(np.arange(env.agents), pairs % bodies.shape[1])


def report(label, found, least=None, most=None):
    short = [name for name, x in (least or {}).items() if not found[name] >= x]
    short += [name for name, x in (most or {}).items() if not found[name] <= x]
    missed.extend(f"{label}: {name}" for name in short)
    cells = (f"{name} {x:.4f}{' MISSED' * (name in short)}" for name, x in found.items())
    print(f"{label:40}", ", ".join(cells), flush=True)
    return found


def train(args, name, preset="default", **options):
    experiment = jm.preset(preset, "pursuit", **options)
    steps, out = steps_for(preset, experiment), args.out and args.out / name.replace(" ", "-")
    start = time.process_time()
    result = jm.sweep(experiment, args.seeds, steps, points=1, out=out, progress=False)
    print(f"{name}: {(time.process_time() - start) / args.seeds:.0f} CPU-seconds a seed")
    return experiment.env, [result.policy(seed) for seed in range(args.seeds)]


def variant(args, name, clean, distance=np.inf, preset="default", **options):
    """Each seed's figures, and then the script's."""
    env, policies = train(args, name, preset, **options)
    targets = {"clean": clean}, {"distance": distance}
    found = [
        report(f"{name}, seed {k}", figures(env, x, EPISODES), *targets)
        for k, x in enumerate(policies)
    ]
    return found, report(f"{name}, scripted", figures(env, "scripted", EPISODES))


def units(args):
    usual = figures(jm.make("pursuit"), "scripted", EPISODES)["clean"]
    scaled = {
        f"lengths times {k:g}": {name: k * getattr(jm.Pursuit, name) for name in LENGTHS}
        for k in (100, 0.01)
    }
    for name, options in (scaled | {"charge 0.01": {"charge": 0.01}}).items():
        _, script = variant(args, name, 0.99, 0.31, **options)
        report(f"{name}, scripted", {"change": abs(script["clean"] - usual)}, most={"change": 0.01})


def radius(args):
    variant(args, "radius 0.25", 0.99, collision_radius=0.25)


def disturbed(args):
    variant(args, "late and noisy", 0.98, 0.45, latency=1, sensor_noise=0.02, motion_noise=0.01)


def obstacles(args):
    variant(args, "obstacles", 0.97, 0.45, obstacles=4)


def smooth(args):
    usual, _ = variant(args, "default", 0.99, 0.31)
    for seed, found in enumerate(variant(args, "smooth", 0.99, preset="smooth")[0]):
        shares = {
            name: found[name] / np.mean([x[name] for x in usual])
            for name in ("sharp turns", "extra travel")
        }
        report(f"smooth over default, seed {seed}", shares, most=dict.fromkeys(shares, 0.5))


def thousand(args):
    _, policies = train(args, "thousand", "thousand")
    for agents, (episodes, safety, least, most) in THOUSAND.items():
        options = {"sensor": "ranges", "horizon": 400, "collision_ends": "collided"}
        env = jm.make("pursuit", agents=agents, **options)
        for seed, policy in enumerate(policies):
            found = figures(env, policy, episodes)
            report(f"thousand, {agents}, seed {seed}", found, {safety: least}, {"distance": most})
        report(f"thousand, {agents}, scripted", figures(env, "scripted", episodes))


def speed(_):
    """The field sensor meets every pair. Run this with nothing else running."""
    sizes = ("field", 1024), ("ranges", 1024), ("ranges", 4096)
    field, ranges, larger = (
        pursuit_rate(jm.make("pursuit", sensor=sensor, agents=agents), 1)
        for sensor, agents in sizes
    )
    report("millions of agent-steps a second", {"1,024": ranges / 1e6, "4,096": larger / 1e6})
    ratios = {"ranges over field": ranges / field, "cost of 4,096": 4 * ranges / larger}
    report("speed", ratios, {"ranges over field": 5}, {"cost of 4,096": 5})


CHECKS = {x.__name__: x for x in (units, radius, disturbed, obstacles, smooth, thousand, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="keep each sweep in here, and reuse those in it")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"no check is called {', '.join(unknown)}")
    for name in args.checks or CHECKS:
        CHECKS[name](args)
    sys.exit("Missed: " + "; ".join(missed) if missed else 0)
