"""Graph filters against PyGSP, and what the learned metric gains: python -m benchmarks.spectral"""

from functools import partial

import numpy as np
import pygsp
import torch

from benchmarks.denoising import evaluate
from benchmarks.harness import median_ms, print_table
from benchmarks.inputs import three_frames
from streamgeo import graph
from streamgeo.denoise import denoise
from streamgeo.graph.metric import SOLVERS

ORDER, TIME = 30, 2.0


def filtering(name, frame):
    """Heat diffusion of the coordinates, on one graph and at one order."""
    frame = graph.with_graph(frame)
    weights, points = frame.graph.to_scipy().astype(float), frame.points.numpy()
    ours, theirs = graph.Laplacian(frame), pygsp.graphs.Graph((weights + weights.T) / 2)
    theirs.estimate_lmax()
    heat = pygsp.filters.Filter(theirs, lambda frequencies: np.exp(-TIME * frequencies))
    jobs = (
        lambda: graph.filter_signal(ours, points, graph.heat(TIME), order=ORDER).numpy(),
        lambda: heat.filter(points, order=ORDER),
    )
    mine, peer = (median_ms(job, repeats=3) for job in jobs)
    learned = graph.learn_metric(frame)
    return (
        *(name, mine, peer, peer / mine, 3, float(np.abs(jobs[0]() - jobs[1]()).max())),
        median_ms(lambda: learned.graph.weigh(learned.graph), repeats=3),
        median_ms(lambda: graph.graph_filter(frame, graph.low_pass(0.3)), repeats=3),
    )


def learning(name, frame):
    frame = graph.with_metric(frame, torch.eye(6))
    for solver in SOLVERS:
        learn = partial(graph.learn_metric, frame, solver=solver)
        warm = partial(learn, start=learn().metric)
        share = graph.regularizer(learn()) / graph.regularizer(frame)
        yield name, solver, share, median_ms(learn), median_ms(warm)


def ablation():
    metrics = {solver: partial(graph.learn_metric, solver=solver) for solver in SOLVERS}
    metrics["identity"] = partial(graph.with_metric, metric=torch.eye(6))
    for name, weigh in metrics.items():
        yield name, *evaluate(lambda frame, weigh=weigh: denoise(weigh(frame)), 10_000)[:2]


def main():
    frames = [(name, frame) for name, (frame, _) in three_frames().items()]
    columns = "frame", "ms", "PyGSP ms", "ratio", "target", "differ by, m"
    print_table(
        f"Chebyshev filtering at order {ORDER}",
        (*columns, "learned weights, ms", "whole low_pass(0.3), ms"),
        [filtering(*named) for named in frames],
    )
    columns = "frame", "solver", "regulariser over the identity's", "cold, ms", "warm, ms"
    print_table("Metric learning", columns, [row for named in frames for row in learning(*named)])
    title = "denoise() on the PU-Net test set at 1 / 2 / 3 % noise, x 10,000"
    print_table(title, ("metric", "CD", "P2S"), ablation())


if __name__ == "__main__":
    main()
