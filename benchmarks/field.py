"""The learned field: python -m benchmarks.field [--model FILE] [PART ...]

To compare the training data or the regulariser, train with `python -m training.field --clouds`
or `--no-regularizer`, and pass each file as the model.
"""

import argparse
import copy
from functools import partial

import numpy as np
import torch

import streamgeo as sg
from benchmarks.denoising import COLUMNS, TITLE, evaluate, test_shapes
from benchmarks.harness import DATA, median_ms, print_table
from benchmarks.inputs import D435, frames_of
from streamgeo import geometry, kernels, sim
from streamgeo.denoise.corruption import add_noise
from streamgeo.denoise.field import denoise_field, load_field, upsample
from streamgeo.denoise.metrics import chamfer, point_to_mesh


def sparse(model):
    rows = []
    for even, target in ((False, ""), (True, "CD 1.83 / 2.44 / 3.08; 300 ms")):
        scores = evaluate(partial(denoise_field, even=even, model=model), 10_000)
        rows.append((f"field, even={even}", 10_000, *scores, target))
    cut = copy.deepcopy(load_field(model))
    cut.closing = None
    scores = evaluate(partial(denoise_field, even=True, model=cut), 10_000)
    rows.append(("the same without its closing solve", 10_000, *scores, ""))
    print_table(TITLE, COLUMNS, rows)


def dense(model):
    scores = evaluate(partial(denoise_field, even=True, model=model), 50_000)
    print_table(TITLE, COLUMNS, [("field, even=True", 50_000, *scores, "CD 0.60 / 0.90 / 1.50")])


def upsampling(model):
    random, table = np.random.default_rng(0), []
    for clean, mesh in test_shapes(10_000):
        few = clean.select(random.permutation(10_000)[:2500])
        many = upsample(few, 4, model=model)
        table.append((chamfer(few, clean), chamfer(many, clean), point_to_mesh(many, mesh)))
    before, after, off = (1e4 * np.mean(table, axis=0)).tolist()
    time = median_ms(partial(upsample, few, 4, model=model), repeats=3)
    columns = "CD before", "CD after", "ratio", "target", "P2S", "ms"
    print_table(
        "4x upsampling from 2,500 points, x 10,000",
        columns,
        [(before, after, after / before, 0.5, off, time)],
    )


def depth(model):
    frames = frames_of(D435)
    images = np.stack([frame.depth.numpy() for frame in frames]).astype(float)
    medians = np.ma.median(np.ma.masked_equal(images, 0), axis=0).filled(0).ravel()
    medians = torch.from_numpy(medians * frames[0].sensor.intrinsics.depth_unit)
    # The rows just above the scored ones give those their neighbours.
    frames = [frame.select(frame.index >= 270 * 640) for frame in frames[10:30]]

    def errors(method):
        scored = (frame.select(frame.index >= 300 * 640) for frame in map(method, frames))
        return 1e3 * torch.cat([frame.points[:, 2] - medians[frame.index] for frame in scored])

    raw = errors(lambda frame: frame)
    rows = [("raw", float(raw.abs().mean()), 0.0, "")]
    for even in (False, True):
        found = errors(partial(denoise_field, even=even, model=model))
        scores = float(found.abs().mean()), float((found - raw).mean())
        rows.append((f"field, even={even}", *scores, "no worse than raw; shift under 0.5"))
    print_table(
        "D435 against each pixel's median, mm", ("method", "error", "shift", "target"), rows
    )


def thin_things(scan):
    """Masks of the poles, trunks and people, each under a metre wide and over one high."""
    things = geometry.split_objects(geometry.remove_plane(scan)).objects
    sizes = [thing.bounds.diff(dim=0)[0] for thing in things]
    pairs = zip(things, sizes, strict=True)
    return [torch.isin(scan.index, x.index) for x, size in pairs if size[:2].max() < 1 < size[2]]


def kerb_heights(scan, results):
    """Each result's heights of the scan's kerbs: steps of 6 to 25 cm among 32 points of ground."""
    rows = (scan.points[:, 2] < -1.35).nonzero()[:, 0]
    near = rows[kernels.nearest_neighbors(scan.points[rows], 32)[0]]
    # Between the fourth lowest and the fourth highest, so that noise does not pass for a step.
    ordered = [one.points[:, 2][near].sort(dim=1).values for one in (scan, *results)]
    raw, *others = (heights[:, -4] - heights[:, 3] for heights in ordered)
    is_kerb = (raw > 0.06) & (raw < 0.25) & (ordered[0][:, -1] < -1.4)
    return [heights[is_kerb] / raw[is_kerb] for heights in others]


def scans(model):
    rows = []
    for kind in ("lidar", "unknown"):
        widths, heights = [[], []], [[], []]
        for number in (0, 3):
            scan = sg.read(DATA / f"sensors/lidar/kitti_sequence/{number:06}.bin", sensor=kind)
            scan = geometry.crop(scan, (3, -25, -3), (50, 25, 3))
            results = [denoise_field(scan, even=even, model=model) for even in (False, True)]
            for kept, ratios in zip(heights, kerb_heights(scan, results), strict=True):
                kept += ratios.tolist()
            for thing in thin_things(scan):
                raw, *after = (one.points[thing, :2].var(dim=0).sum() for one in (scan, *results))
                for kept, spread in zip(widths, after, strict=True):
                    kept.append(float((spread / raw).sqrt()))
        for even in (False, True):
            cells = [np.quantile(x[even], (0.1, 0.5)) for x in (widths, heights)]
            texts = (" / ".join(f"{value:.2f}" for value in cell) for cell in cells)
            rows.append((kind, even, len(widths[even]), *texts))
    print_table(
        "What KITTI's thin things and kerbs keep: the lowest tenth, and the median",
        ("sensor", "even", "things", "their width", "kerbs' height"),
        rows,
    )


def speed(model):
    rows, mesh = [], sim.shape("creature")
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        field = load_field(model).to(device)
        for count in (500, 10_000, 50_000, 500_000):
            frame = add_noise(sim.sample_surface(mesh, count), count**-0.5).to(device)
            time = median_ms(
                partial(denoise_field, frame, model=field), repeats=1 + 50_000 // max(count, 10_000)
            )
            target = {("cpu", 10_000): 300, ("cuda", 50_000): 30}.get((device, count), "")
            rows.append((device, count, time, 1e3 * time / count, target))
    print_table("Time", ("device", "points", "ms", "microseconds a point", "target ms"), rows)


def main():
    parts = {part.__name__: part for part in (sparse, dense, upsampling, depth, scans, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--model")
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given.model and load_field(given.model))


if __name__ == "__main__":
    main()
