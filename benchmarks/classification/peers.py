"""PointNet and DGCNN as published, in plain torch, for 1,024 points and 40 classes."""

from itertools import pairwise

import torch
from torch import nn


def mlp(*widths, dims=1, act=nn.ReLU):
    """Layers with batch norm: for vectors, or as 1x1 convolutions in one or two `dims`."""
    layers = []
    for pair in pairwise(widths):
        linear = nn.Linear(*pair) if dims == 0 else (nn.Conv1d, nn.Conv2d)[dims - 1](*pair, 1)
        norm = nn.BatchNorm2d if dims == 2 else nn.BatchNorm1d
        layers += [linear, norm(pair[1]), act(inplace=True)]
    return nn.Sequential(*layers)


class Alignment(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.local = mlp(size, 64, 128, 1024)
        self.whole = nn.Sequential(mlp(1024, 512, 256, dims=0), nn.Linear(256, size * size))

    def forward(self, x):
        size = x.shape[1]
        return (self.whole(self.local(x).amax(dim=2)).view(-1, size, size) + torch.eye(size)) @ x


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.local = nn.Sequential(
            Alignment(3), mlp(3, 64, 64), Alignment(64), mlp(64, 64, 128, 1024)
        )
        self.head = nn.Sequential(mlp(1024, 512, 256, dims=0), nn.Linear(256, 40))

    def forward(self, clouds):
        return self.head(self.local(clouds.mT).amax(dim=2))


class DGCNN(nn.Module):
    def __init__(self):
        super().__init__()
        pairs = pairwise([3, 64, 64, 128, 256])
        self.edges = nn.ModuleList(mlp(2 * a, b, dims=2, act=nn.LeakyReLU) for a, b in pairs)
        self.whole = mlp(512, 1024, act=nn.LeakyReLU)
        self.head = nn.Sequential(mlp(2048, 512, 256, dims=0, act=nn.LeakyReLU), nn.Linear(256, 40))

    def forward(self, clouds):
        x, outputs = clouds, []
        for layer in self.edges:
            near = (2 * x @ x.mT - x.square().sum(dim=2)[:, None]).topk(20).indices
            ends = x[torch.arange(len(x))[:, None, None], near]
            own = x[:, :, None].expand_as(ends)
            x = layer(torch.cat([ends - own, own], dim=3).permute(0, 3, 1, 2)).amax(dim=3).mT
            outputs.append(x)
        x = self.whole(torch.cat(outputs, dim=2).mT)
        return self.head(torch.cat([x.amax(dim=2), x.mean(dim=2)], dim=1))
