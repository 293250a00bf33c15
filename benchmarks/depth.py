"""Denoising real depth frames, beyond the scoring: python -m benchmarks.depth [PICTURE.png]"""

import sys

import imageio.v3 as iio
import numpy as np
from scipy import ndimage

import streamgeo as sg
from benchmarks.harness import DATA, median_ms, print_table
from benchmarks.inputs import D435, frames_of
from benchmarks.scoring import depth, images, sets
from streamgeo import ops
from streamgeo.denoise import denoise, fill_holes

# Rows and columns of the 85 mm cube's front, side and top in frame 32 of the RealSense.
CUBE_FACES = np.s_[335:405, 232:312], np.s_[335:395, 190:214], np.s_[314:322, 225:300]


class Capture:
    """A hand-held camera's frames, and its references."""

    def __init__(self, name):
        self.name, folder = name, DATA / "real/handheld" / name
        self.camera, self.raws = sets.camera_of(folder), sets.depths(folder / "depth")[:45]
        self.frames = sets.depth_frames(self.raws, self.camera)
        paths = sorted((folder / "reference").iterdir())
        self.references = {int(path.stem): iio.imread(path) / 1e4 for path in paths}

    def errors(self, image_at):
        """Give the three errors of `image_at(number)` as fractions of the raw frames'."""
        after, before = (
            sum(
                depth.errors(image(at), self.raws[at], truth, self.camera)
                for at, truth in self.references.items()
            )
            for image in (image_at, self.raws.__getitem__)
        )
        return (after / before).tolist()

    def chain_errors(self, *chain, every=False):
        numbers = range(len(self.frames)) if every else list(self.references)
        results = dict(
            zip(numbers, sets.through([self.frames[n] for n in numbers], *chain), strict=True)
        )
        return self.errors(lambda at: depth.image(results[at], self.raws[at]))


def sdk_filtered(capture, *, temporal):
    """Run the RealSense SDK's recommended filters with their defaults, less the decimation."""
    import pyrealsense2 as rs

    device, stream, lens = rs.software_device(), rs.video_stream(), rs.intrinsics()
    sensor, queue = device.add_sensor("Depth"), rs.frame_queue(1, True)
    lens.width, lens.height, (lens.fx, lens.fy, lens.ppx, lens.ppy) = 640, 480, capture.camera
    stream.type, stream.fmt, stream.intrinsics = rs.stream.depth, rs.format.z16, lens
    stream.width, stream.height, stream.fps, stream.bpp = 640, 480, 30, 2
    profile = sensor.add_video_stream(stream)
    sensor.add_read_only_option(rs.option.depth_units, 0.001)
    sensor.add_read_only_option(rs.option.stereo_baseline, 50.0)
    sensor.open(profile)
    sensor.start(queue)
    filters = [rs.disparity_transform(True), rs.spatial_filter()]
    filters += [rs.temporal_filter()] * temporal + [rs.disparity_transform(False)]

    def filtered(number):
        given = rs.software_video_frame()
        given.pixels, given.stride, given.bpp = capture.frames[number].depth.numpy(), 1280, 2
        given.frame_number, given.timestamp, given.depth_units = number, 33.0 * number, 0.001
        given.profile = profile.as_video_stream_profile()
        sensor.on_video_frame(given)
        frame = queue.wait_for_frame()
        for step in filters:
            frame = step.process(frame)
        return np.array(frame.get_data())

    results = [filtered(number) / 1000 for number in range(len(capture.frames))]
    ms = median_ms(lambda: filtered(0))
    sensor.stop()
    sensor.close()
    return *capture.errors(lambda at: np.where(results[at] > 0, results[at], capture.raws[at])), ms


def metric_rows(capture, other):
    """Compare the learned spectrum with the fixed one that does best on the `other` camera."""
    theirs = sets.through(other.frames[15:24], ops.learn_metric())[-1].info["noise_spectrum"]

    def fixed(on, scale):
        spectrum = [scale * level for level in theirs]
        return on.chain_errors(ops.learn_metric(noise_spectrum=spectrum), ops.denoise())

    best = min((0.7, 1.0, 1.4, 2.0), key=lambda scale: fixed(other, scale)[0])
    yield capture.name, "fixed on the other camera", *fixed(capture, best), np.nan
    learned = capture.chain_errors(ops.learn_metric(), ops.denoise(), every=True)
    yield capture.name, "learned", *learned, np.nan


def noise_mm(frame, reference):
    """Give the estimated and the real mean error along the rays, where there is a reference."""
    raw = sg.to_depth(frame).numpy()
    known = (reference > 0) & (abs(raw - reference) < 0.004 + 0.015 * reference**2)
    frame = frame.select(ndimage.binary_erosion(known))
    gaps = abs(1 - reference.ravel()[frame.index] / raw.ravel()[frame.index])
    real = float((gaps * frame.points.norm(dim=1).numpy()).mean())
    return 1e3 * denoise(frame).info["noise"], 1e3 * real


def noise_between_frames_mm(capture, at, apart=3):
    """The same, by the gaps to an earlier frame, which hold the wide errors too."""
    poses = [
        frame.pose.numpy()
        for frame in sets.through(capture.frames[at - apart : at + 1], ops.odometry())
    ]
    raw = capture.raws[at]
    earlier = images.seen_from(raw, capture.raws[at - apart], poses[-1], capture.camera)
    return noise_mm(capture.frames[at], np.nan_to_num(raw + (earlier - raw) / 2**0.5))


def cube_shifts(before, after):
    """Give the millimetres by which each face of the cube has moved along its normal."""
    shifts = []
    for face in CUBE_FACES:
        mask = np.zeros(before.grid, bool)
        mask[face] = True
        old, new = (frame.select(mask).points.double().numpy() for frame in (before, after))
        normal = np.linalg.svd(old - old.mean(axis=0), full_matrices=False)[2][2]
        shifts.append(1e3 * (new - old).mean(axis=0) @ normal)
    return shifts


def speed_rows(frame):
    yield "denoise, ms", median_ms(lambda: denoise(frame), repeats=21)
    yield "fill_holes, ms", median_ms(lambda: fill_holes(frame))


def draw(capture, path):
    import matplotlib.pyplot as plt

    frames = capture.frames[:33]
    both = sets.through(frames, ops.denoise_temporal(), ops.denoise())[-1]
    shown = {"raw": frames[-1], "denoise": denoise(frames[-1]), "denoise_temporal, denoise": both}
    figure, axes = plt.subplots(1, 3, figsize=(15, 4), layout="constrained")
    for axis, (title, frame) in zip(axes, shown.items(), strict=True):
        axis.imshow(images.normals(sg.to_depth(frame).numpy(), capture.camera, 1) / 2 + 0.5)
        axis.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


def main():
    captures = kinect, realsense = Capture("kinect_office"), Capture("realsense")
    rows = []
    for capture, other in captures, captures[::-1]:
        for name, temporal in ("spatial", False), ("spatial, temporal", True):
            rows.append(
                (capture.name, f"RealSense SDK: {name}", *sdk_filtered(capture, temporal=temporal))
            )
        rows += metric_rows(capture, other)
    print_table("Errors over raw", ("camera", "method", "error", "detail", "normals", "ms"), rows)

    fixed = frames_of(D435)
    median = np.median([sg.to_depth(frame).numpy() for frame in fixed], axis=0)
    rows = [("fixed D435", "each pixel's median", *noise_mm(fixed[15], median))]
    for capture, at in (kinect, 33), (realsense, 32):
        for number, reference in capture.references.items():
            found = noise_mm(capture.frames[number], reference)
            rows.append((capture.name, f"reference {number}", *found))
        rows.append((capture.name, "3 frames before", *noise_between_frames_mm(capture, at)))
    print_table("Mean error, mm", ("camera", "against", "info['noise']", "real"), rows)
    shifts = cube_shifts(realsense.frames[32], denoise(realsense.frames[32]))
    rows = [("Largest shift of the cube's faces, mm", np.abs(shifts).max()), *speed_rows(fixed[0])]
    print_table("Whole frames", ("figure", "measured"), rows)
    if len(sys.argv) > 1:
        draw(realsense, sys.argv[1])


if __name__ == "__main__":
    main()
