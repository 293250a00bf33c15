"""Graph filters against PyGSP, and what the learned metric gains: python -m benchmarks.spectral"""

from functools import partial

import numpy as np
import pygsp
import torch

from benchmarks.denoising import evaluate
from benchmarks.harness import median_ms, print_table
from benchmarks.inputs import three_frames
from streamgeo import graph, sim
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
        median_ms(lambda: learned.graph.features.weights(learned.metric, learned.graph), repeats=3),
        median_ms(lambda: graph.graph_filter(frame, graph.low_pass(0.3)), repeats=3),
    )


def learning(name, frame):
    frame = graph.with_metric(frame, torch.eye(6))
    for solver in SOLVERS:
        learn = partial(graph.learn_metric, frame, solver=solver)
        warm = partial(learn, start=learn().metric)
        share = graph.regularizer(learn()) / graph.regularizer(frame)
        yield name, solver, share, median_ms(learn), median_ms(warm)


METRICS = {solver: partial(graph.learn_metric, solver=solver) for solver in SOLVERS}
METRICS["identity"] = partial(graph.with_metric, metric=torch.eye(6))


def on_scans():
    """The distance from the true points after denoising, over that before; a mean of 3 scenes."""
    sensors = {
        "64-beam LiDAR, street": (sim.Lidar(beams=64, columns=900, noise=0.02), "street"),
        "32-beam LiDAR, room": (sim.Lidar(beams=32, columns=900, noise=0.015), "room"),
        "depth camera, tabletop": (sim.DepthCamera(width=212, height=160), "tabletop"),
    }
    for name, (sensor, kind) in sensors.items():
        scans = [sensor.scan(sim.scene(kind, seed=seed), truth=True) for seed in (50, 51, 52)]

        def error(frame):
            return float((frame.points - frame.attrs["true_points"]).norm(dim=1).mean())

        shares = [[error(denoise(f(x))) / error(x) for f in METRICS.values()] for x in scans]
        yield name, *np.mean(shares, axis=0).tolist()


def ablation():
    for name, weigh in METRICS.items():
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
    print_table("Error left by denoise() on simulated scans", ("", *METRICS), on_scans())


if __name__ == "__main__":
    main()
