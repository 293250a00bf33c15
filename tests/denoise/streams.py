"""Simulated drives, and the errors of streams."""

import imageio.v3 as iio
import numpy as np
import torch

from benchmarks.scoring import depth, sets
from streamgeo import sim

OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def drive(sensor, scene, *, step=0.0, turn=0.0, count=10):
    """Frames with their poses, from a sensor that goes `step` m and turns `turn` rad a frame."""
    is_camera, stream = isinstance(sensor, sim.DepthCamera), []
    x, y, z = scene.pose[:3, 0]
    for number in range(count):
        heading = np.arctan2(y, x) + turn * number
        ahead = np.array([np.cos(heading), np.sin(heading), 0])
        eye = scene.pose[:3, 3] + step * number * ahead
        pose = sim.look_at(eye, eye + ahead + (0, 0, z / np.hypot(x, y) * is_camera))
        frame = sensor.scan(scene, pose, seed=number, truth=True, timestamp_ns=number * 10**8)
        stream.append((frame, pose @ OPTICAL if is_camera else pose))
    return stream


def errors(frames):
    return torch.cat([(f.points - f.attrs["true_points"]).norm(dim=1).cpu() for f in frames])


def error_ratio(denoised, raw):
    """Of the mean errors, without the hundredth of the points that were outliers to begin with."""
    before, after = errors(raw), errors(denoised)
    usual = before < before.quantile(0.99)
    return float(after[usual].mean() / before[usual].mean())


def depth_images(frames):
    """(T, 480, 640) depths in millimetres; NaN where there is no point."""
    frames = [frame.to("cpu") for frame in frames]
    images = np.full((len(frames), 480 * 640), np.nan, np.float32)
    for image, frame in zip(images, frames, strict=True):
        image[frame.index] = frame.points[:, 2] * 1000
    return images.reshape(-1, 480, 640)


def static_error(images, raw):
    """The mean error from frame 10 on, in rows 300 to 479, against each pixel's raw median."""
    return float(np.nanmean(np.abs(images[10:, 300:] - np.median(raw[:, 300:], axis=0))))


def handheld(data, name, last, count=1):
    """Real frames up to `last`, and a function giving a result's three errors over the raw's."""
    folder = data / "real/handheld" / name
    camera = sets.camera_of(folder)
    raws = [
        iio.imread(folder / f"depth/{at:03}.png") / 1000 for at in range(last + 1 - count, last + 1)
    ]
    given = raws[-1], iio.imread(folder / f"reference/{last:03}.png") / 1e4, camera
    raw = depth.errors(raws[-1], *given)
    return sets.depth_frames(
        raws, camera
    ), lambda f: depth.errors(depth.image(f, raws[-1]), *given) / raw
