"""Graph filters against PyGSP: python -m benchmarks.spectral"""

import numpy as np
import pygsp

from benchmarks.harness import median_ms, print_table
from benchmarks.inputs import three_frames
from streamgeo import graph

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


def main():
    columns = "frame", "ms", "PyGSP ms", "ratio", "target", "differ by, m"
    print_table(
        f"Chebyshev filtering at order {ORDER}",
        (*columns, "learned weights, ms", "whole low_pass(0.3), ms"),
        [filtering(name, frame) for name, (frame, _) in three_frames().items()],
    )


if __name__ == "__main__":
    main()
