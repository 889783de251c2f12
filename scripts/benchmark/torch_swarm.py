"""The swarm's training step in batched PyTorch: the same task, network, replay and targets.

It leaves out validation, which our own figure includes.
"""

import copy
import math

import jax
import numpy as np
import torch
from torch import nn

from jaxmarl_minimax.envs.teams import as_teams
from scripts.benchmark.timing import clock

STEPS, WARM_UP = 600, 100
ANGLES = torch.arange(8) * math.pi / 4


class Compass(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Linear(4, 32), nn.LeakyReLU(), nn.Linear(32, 32), nn.LeakyReLU()
        self.mlp = nn.Sequential(*layers, nn.Linear(32, 8))
        waves = [wave(k * ANGLES) for wave in (torch.cos, torch.sin) for k in (1, 2, 3)]
        moving = nn.functional.pad(torch.stack(waves), (1, 0))
        self.register_buffer("basis", torch.cat([torch.ones(1, 9), torch.eye(9)[:1], moving]))
        self.register_buffer("orders", torch.tensor([1.0, 2.0, 3.0]))

    def forward(self, seen):
        x, y, field_x, field_y = seen.T.contiguous()
        heading = torch.atan2(y, x)
        between = torch.atan2(field_y, field_x) - heading
        far, crowded = (x.hypot(y) / 0.1).log1p(), (field_x.hypot(field_y) / 3).log1p()
        across = between.sin()
        inputs = far - 1, crowded - 1, crowded * between.cos(), crowded * across.abs()
        level, even, odd = self.mlp(torch.stack(inputs, 1)).split([2, 3, 3], 1)
        odd, turns = odd * across.sign()[:, None], heading[:, None] * self.orders
        cos, sin = turns.cos(), turns.sin()
        return torch.cat([level, even * cos - odd * sin, even * sin + odd * cos], 1) @ self.basis


def look(env, places, target):
    """Observations, rewards and collisions, for `[env, agent, 2]` places."""
    x, y = places.permute(2, 0, 1).contiguous()
    dx, dy = x[:, None] - x[:, :, None], y[:, None] - y[:, :, None]
    squared = dx * dx + dy * dy
    squared.diagonal(dim1=1, dim2=2).fill_(math.inf)
    pull, nearest = squared.clamp(min=1e-12).rsqrt() ** 3, squared.amin(2).sqrt()
    offset = places - target[:, None]
    distance = offset.norm(dim=2)
    collided = torch.minimum(nearest, distance) < env.collision_radius
    variance, mean = torch.var_mean(nearest, 1, correction=0, keepdim=True)
    reward = -(distance + mean + variance + env.collision_penalty * collided)
    seen = torch.cat([offset, torch.stack([(dx * pull).sum(2), (dy * pull).sum(2)], 2)], 2)
    return seen.flatten(0, 1), reward.flatten(), collided.flatten()


def agent_steps_per_second(experiment, device):
    torch.set_num_threads(1)
    env, learner, block = experiment.env, experiment.learner, experiment.job.agent_steps
    gamma = learner.discount_for(*as_teams(env).teams.values())
    starts = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), block // env.agents))
    moves = nn.functional.pad(torch.stack([ANGLES.cos(), ANGLES.sin()], 1), (0, 0, 1, 0)).to(device)
    network = Compass().to(device)
    target_network = copy.deepcopy(network)
    optimiser = torch.optim.Adam(network.parameters(), 2e-3, fused=True)
    first, phase = (
        torch.tensor(np.array(x), device=device) for x in (starts.pursuers, starts.phase)
    )

    def target_at(step):
        angle = 2 * math.pi * phase + env.target_speed * step
        return torch.stack([angle.cos(), angle.sin()], 1)

    expected = np.reshape(jax.vmap(env.observe)(starts), (-1, 4))
    np.testing.assert_allclose(look(env, first, target_at(0))[0].cpu(), expected, atol=1e-3)

    # A row is [before, action, reward, discount, after].
    replay = torch.ones(learner.replay_size // block, block, 11, device=device)
    window = torch.ones(learner.n_step - 1, block, 11, device=device)
    for step in range(WARM_UP + STEPS):
        if step == WARM_UP:
            start = clock()
        with torch.no_grad():
            if step % env.horizon == 0:
                places, closed = first, torch.ones(window.shape[:2], dtype=bool, device=device)
                before = look(env, places, target_at(0))[0]
            scaled = torch.rand(block, device=device) / 0.1
            actions = torch.where(scaled < 1, (scaled * 9).long(), network(before).argmax(1))
            places = places + env.speed * moves[actions].view_as(places)
            after, reward, collided = look(env, places, target_at(step % env.horizon + 1))
            discount = gamma * ~collided
            new = torch.column_stack([before, actions, reward, discount, after])
            longer = window.clone()
            longer[..., 5] += window[..., 6] * reward
            longer[..., 6] *= discount
            longer[..., 7:] = after
            window = torch.where(closed[..., None], window, longer)
            replay[step % len(replay)] = window[0]
            window = torch.cat([window[1:], new[None]])
            closed, before = torch.cat([closed[1:] | collided, collided[None]]), after
            held = min(step + 1, len(replay)) * block
            rows = replay.view(-1, 11)[torch.randint(held, (learner.batch_size,), device=device)]
            chosen = network(rows[:, 7:]).argmax(1, keepdim=True)
            later = target_network(rows[:, 7:]).gather(1, chosen)[:, 0]
            wanted = learner.reward_scale * rows[:, 5] + rows[:, 6] * later
        q = network(rows[:, :4]).gather(1, rows[:, 4:5].long())[:, 0]
        optimiser.zero_grad()
        (loss := nn.functional.mse_loss(q, wanted)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), learner.max_gradient_norm, foreach=True)
        optimiser.step()
        with torch.no_grad():
            pairs = list(target_network.parameters()), list(network.parameters())
            torch._foreach_lerp_(*pairs, learner.target_rate)
    assert loss.isfinite().item(), "PyTorch's run diverged"
    return STEPS * block / (clock() - start)
