"""The chain and its kernels on a CUDA GPU: python -m benchmarks.gpu [PATH ...]

It simulates its frames, and adds the first frames of each PATH. Times include the transfers.
"""

import sys
import time
from functools import partial
from itertools import cycle, islice, pairwise

import numpy as np
import reactivex
import torch

import streamgeo as sg
from benchmarks.chain import main_chain
from benchmarks.harness import median_ms, print_table
from streamgeo import geometry, graph, kernels, models, ops, sim, topology

GPU = torch.device("cuda")


def inputs(paths):
    """Load frames on the CPU by name, with the chain's target for them."""
    room, street = sim.scene("room", seed=1), sim.scene("street", seed=1)
    yield "640x480 depth", [sim.DepthCamera().scan(room, seed=s) for s in range(4)], "5, p99 8"
    scans = [sim.Lidar(beams=128).scan(street, seed=s).replace(attrs={}) for s in range(4)]
    yield "128x1024 LiDAR", scans, "3"
    yield "10,000 points", [geometry.sample(scan, 10_000) for scan in scans], "the CPU's"
    for path in paths:
        yield path, list(islice(sg.iterate(sg.replay(path, device="cpu")), 4)), ""


def results(frames, device, count, *after):
    source = reactivex.from_iterable(islice(cycle(frames), count))
    return sg.iterate(source.pipe(ops.to_device(device), *main_chain(), *after))


def chain_ms(frames, device, count):
    """Time the median and p99 from one result to the next. Each ends with a label on the host."""
    stamps = [time.perf_counter() for _ in results(frames, device, count)][10:]
    return np.percentile([1e3 * (b - a) for a, b in pairwise(stamps)], (50, 99)).tolist()


def gpu_ms(job, repeats=21):
    return median_ms(lambda: (job(), torch.cuda.synchronize()), repeats=repeats)


def agreement(frames):
    """Compare the GPU's results with the CPU's on the first frame."""
    here, there = (next(results(frames, device, 1)).to("cpu") for device in ("cpu", GPU))
    near, far = (graph.knn_graph(frames[0].points.to(device)).distances for device in ("cpu", GPU))
    size = float(here.bounds.diff(dim=0).norm())
    apart = (here.points - there.points).norm(dim=1) / size
    return (
        float((near - far.cpu()).abs().max()) / size,
        float(apart.max()),
        int((apart > 1e-4).sum()),
        here.prediction.label == there.prediction.label,
    )


def search_rows(points):
    def chunked():
        return [torch.cdist(part, on_gpu).topk(17, largest=False) for part in on_gpu.split(4096)]

    on_gpu, pinned = points.to(GPU), points.pin_memory()
    ours = gpu_ms(lambda: graph.knn_graph(pinned.to(GPU, non_blocking=True)))
    yield f"16 neighbours of {len(points):,} points, ms", ours, "1.5"
    yield "times faster than chunked cdist with topk", gpu_ms(chunked, 3) / ours, "10"


def model_rows():
    noisy = sim.sample_surface(sim.shape("creature"), 50_000).points
    frame = sg.Frame(noisy + 0.01 * torch.randn_like(noisy))
    from streamgeo.denoise.field import denoise_field

    field = gpu_ms(lambda: denoise_field(frame.to(GPU), even=True).points.cpu(), 9)
    yield "Field denoising of 50,000 points, ms", field, "30"
    model, count = models.load("objects"), 4096
    numbers = torch.arange(count * 1024, dtype=torch.int32) // 1024
    clouds = sg.Frame(torch.randn(count * 1024, 3), {"object": numbers})
    rate = 1e3 * count / gpu_ms(lambda: model(clouds.to(GPU)), 5)
    yield "Clouds of 1,024 points classified a second", rate, "20,000"


def signature_rows():
    frame = graph.with_graph(sim.sample_surface(sim.shape("creature"), 10_000, even=True), 8)
    for device in (GPU, "cpu"):
        spent = gpu_ms(partial(topology.signatures, frame.to(device)), 1)
        yield f"Signatures of all of 10,000 points on {device}, ms", spent, ""


def memory_rows(frame, count):
    sizes = np.random.default_rng(0).integers(len(frame) // 10, len(frame), count)
    scan, held = frame.to(GPU), []
    source = reactivex.from_iterable(scan.select(torch.arange(n, device=GPU)) for n in sizes)
    for number, _ in enumerate(sg.iterate(source.pipe(*main_chain())), 1):
        if number in (count // 10, count):
            held.append(torch.cuda.memory_reserved() / 1e6)
    yield f"Memory held after {count // 10:,} frames of varying size, MB", held[0], ""
    yield f"and after {count:,}", held[1], "flat"


def main(paths, *, soak=10_000):
    kernels.resolve_device("cuda")
    cores = torch.get_num_threads()
    print(f"{torch.cuda.get_device_name()}, {cores} CPU threads, torch {torch.__version__}")
    given, speeds, answers = list(inputs(paths)), [], []
    for name, frames, target in given:
        times = *chain_ms(frames, GPU, 310), chain_ms(frames, "cpu", 30)[0]
        speeds.append((name, f"{len(frames[0]):,}", *times, target))
        answers.append((name, *agreement(frames)))
        reports = []
        list(map(len, results(frames, GPU, 50, ops.measure(reports.append))))
        print(f"\n{name}, waiting for the GPU after each stage\n{reports[0]}", flush=True)
    print_table(
        "The whole chain, ms", ("input", "points", "p50", "p99", "CPU p50", "target"), speeds
    )
    columns = "input", "distances", "farthest point", "points past 1e-4", "same label"
    print_table("GPU against CPU, in units of the scene's size", columns, answers)
    rows = [
        *search_rows(given[0][1][0].points),
        *model_rows(),
        *signature_rows(),
        *memory_rows(given[1][1][0], soak),
    ]
    print_table("Kernels and models", ("figure", "measured", "target"), rows)


if __name__ == "__main__":
    main(sys.argv[1:])
