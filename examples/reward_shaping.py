"""Reward shaping by a Laplacian embedding (Wu, Tucker and Nachum, 2019), with DQN and DDPG.

python examples/reward_shaping.py [PNG]
"""

import copy
import sys
from itertools import pairwise

import matplotlib.pyplot as plt
import torch
from torch import nn

from streamgeo import models, sim

EPISODE, DISCOUNT, BATCH = 50, 0.98, 64
# Each agent walks in this many copies of the maze, and learns once for each step in all of them.
COPIES = 4
# Sines of the place let so small a network tell the two sides of a wall apart.
WAVES = torch.kron(torch.eye(2), torch.tensor([[1.5, 3, 6]]))


class Networks(nn.Module):
    """A small network for each agent. Run as one batch, ten cost little more than one."""

    def __init__(self, agents, inputs, outputs):
        super().__init__()
        sizes = list(pairwise((inputs + 2 * WAVES.shape[1], 64, 64, outputs)))
        self.weights = nn.ParameterList(torch.randn(agents, a, b) / a**0.5 for a, b in sizes)
        self.biases = nn.ParameterList(torch.zeros(agents, 1, b) for _, b in sizes)
        self.weights[-1].data *= 0.1

    def forward(self, places, *moves):
        values = torch.cat([places, *moves, (places @ WAVES).sin(), (places @ WAVES).cos()], dim=2)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, values.relu() if depth else values, weight)
        return values


class World:
    """A maze with its goal in the last corner. Places run from -2 to 2, and moves are in cells."""

    def __init__(self, kind, continuous):
        maze = sim.Maze(kind)
        self.free = nn.functional.pad(torch.tensor(maze.free), (1, 1, 1, 1))
        self.unit, self.continuous = 4 / (len(maze.free) - 1), continuous
        self.cells = torch.tensor(maze.cells) * self.unit - 2
        self.goal = self.cells[-1]

    def starts(self, *shape):
        return self.cells[torch.randint(len(self.cells), shape)]

    def step(self, places, moves):
        for move in moves * torch.eye(2)[0], moves * torch.eye(2)[1]:
            tried = places + self.unit * move
            row, column = ((tried + 2) / self.unit + 1).round().long().unbind(-1)
            places = torch.where(self.free[row, column, None], tried, places)
        return places

    def random_moves(self, *shape):
        if self.continuous:
            return 1.8 * torch.rand(*shape, 2) - 0.9
        return Dqn.MOVES[torch.randint(4, shape)]

    def reached(self, places):
        return (places - self.goal).norm(dim=-1) < 0.9 * self.unit

    def distance_to_goal(self, steps):
        """Learn an embedding from 30,000 random moves, and return its distance to the goal."""
        walks = [self.starts(600)]
        for _ in range(EPISODE):
            walks.append(self.step(walks[-1], self.random_moves(600)))
        embed = models.train_embedding(torch.stack(walks, dim=1), steps=steps)
        goal = embed(self.goal)
        mean = (embed(self.cells) - goal).norm(dim=-1).mean()
        return lambda places: (embed(places) - goal).norm(dim=-1) / mean


class Dqn(nn.Module):
    MOVES = torch.tensor([(-1.0, 0), (1, 0), (0, -1), (0, 1)])

    def __init__(self, agents):
        super().__init__()
        self.values = Networks(agents, 2, 4)

    def forward(self, places):
        return self.MOVES[self.values(places).argmax(dim=2)]

    def best_value(self, places):
        return self.values(places).amax(dim=2)

    def loss(self, places, moves, targets):
        taken = (self.values(places) * (moves @ self.MOVES.T > 0)).sum(dim=2)
        return (taken - targets).square().mean()


class Ddpg(nn.Module):
    def __init__(self, agents):
        super().__init__()
        self.actor, self.critic = Networks(agents, 2, 2), Networks(agents, 4, 1)

    def forward(self, places):
        return 0.9 * self.actor(places).tanh()

    def best_value(self, places):
        return self.critic(places, self(places))[..., 0]

    def loss(self, places, moves, targets):
        wishes = self.actor(places)
        self.critic.requires_grad_(False)
        gain = self.critic(places, 0.9 * wishes.tanh()).mean() - 1e-3 * wishes.square().mean()
        self.critic.requires_grad_(True)
        return (self.critic(places, moves)[..., 0] - targets).square().mean() - gain


def learn(world, distance, runs, steps, every=200):
    """Return the steps at each check, and (2, runs, checks) success rates.

    The first `runs` agents have the sparse reward: -1 until the goal. The others have the paper's
    mix of half that, and half the distance.
    """
    agents = 2 * runs
    agent = (Ddpg if world.continuous else Dqn)(agents)
    slow, optimizer = copy.deepcopy(agent), torch.optim.Adam(agent.parameters(), 2e-3, fused=True)
    memory, own = torch.zeros(agents, steps, 7), torch.arange(agents)[:, None]
    checks, fractions = range(every, steps + 1, every), []
    for done in range(COPIES, steps + 1, COPIES):
        with torch.no_grad():
            if (done - COPIES) % (EPISODE * COPIES) == 0:
                places = world.starts(agents, COPIES)
            explores = torch.rand(agents, COPIES, 1) < 0.2
            moves = torch.where(explores, world.random_moves(agents, COPIES), agent(places))
            after = world.step(places, moves)
            rewards = world.reached(after).float() - 1
            rewards[runs:] = (rewards[runs:] - distance(after[runs:])) / 2
            memory[:, done - COPIES : done] = torch.cat(
                [places, moves, after, rewards[..., None]], 2
            )
            places, batch = after, memory[own, torch.randint(done, (agents, BATCH))]
            targets = batch[..., 6] + DISCOUNT * slow.best_value(batch[..., 4:6])
        optimizer.zero_grad()
        agent.loss(batch[..., :2], batch[..., 2:4], targets).backward()
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(list(slow.parameters()), list(agent.parameters()), 0.03)
            if done in checks:
                fractions.append(success(world, agent, agents))
    return checks, torch.stack(fractions, dim=1).view(2, runs, -1)


def success(world, agent, agents):
    places, arrived = world.cells.expand(agents, -1, -1), False
    for _ in range(EPISODE):
        places = world.step(places, agent(places))
        arrived = world.reached(places) | arrived
    return arrived.float().mean(dim=1)


def main(path="reward_shaping.png"):
    torch.manual_seed(0)
    tasks = [("one room", False), ("two rooms", False), ("hard maze", False), ("two rooms", True)]
    figure, axes = plt.subplots(2, 4, figsize=(13, 6), layout="constrained")
    for (above, below), (kind, continuous) in zip(axes.T, tasks, strict=True):
        world = World(kind, continuous)
        distance = world.distance_to_goal(steps=800)
        picture = torch.full(world.free.shape, torch.nan)
        picture[world.free] = distance(world.cells)
        above.imshow(picture)
        above.set(title=f"{kind}: distance to the goal", xticks=[], yticks=[])
        checks, fractions = learn(world, distance, runs=2, steps=10_000)
        below.plot(checks, fractions.mean(dim=1).T, label=["sparse", "shaped"])
        below.set(title="DDPG, continuous" if continuous else "DQN", xlabel="steps", ylim=(0, 1.02))
    axes[1, 0].set_ylabel("starts that reach the goal")
    axes[1, 0].legend()
    figure.savefig(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
