"""Flying pixels removed, against simulated truth: python -m benchmarks.flying_pixels"""

import numpy as np
import torch
from scipy import ndimage

import streamgeo as sg
from benchmarks.harness import median_ms, print_table
from benchmarks.inputs import D435, frames_of
from streamgeo import geometry, sim

# Pixels. A Kinect's edges are sharp but for single mixed pixels, as the simulated camera's are. A
# D435 draws them out over 2 to 4 pixels, or over 10 and more with the SDK's filters on.
BLURS = (0, 1, 3)


def labelled_frame(kind, seed, blur):
    """A frame with blurred edges, and the masks of its flying and its good points.

    In inverse depth, a good point is within three deviations of the noise from the truth. A flying
    one is five from it, and 2 % too, and as far from the surface across the edge.
    """
    scene = sim.scene(kind, seed=seed)
    frame, clean = (sim.DepthCamera(noise=noise).scan(scene, seed=seed) for noise in (1, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        seen, true = (1 / sg.to_depth(each).numpy() for each in (frame, clean))
        is_known, is_seen = np.isfinite(true), np.isfinite(seen) & np.isfinite(true)
        deviation = 1.4826 * np.median(abs(seen - true)[is_seen])
        true = true[tuple(ndimage.distance_transform_edt(~is_known, return_indices=True)[1])]
        size = 3 + 4 * blur
        near, far = ndimage.maximum_filter(true, size), ndimage.minimum_filter(true, size)
        if blur:
            seen = seen + ndimage.gaussian_filter(true, blur) - true
        frame = sg.from_depth(np.where(is_seen, 1 / seen, 0), frame.sensor.intrinsics)
        error = abs(seen - true)
        gap = np.minimum(error, np.minimum(near - seen, seen - far))
    masks = gap > np.maximum(5 * deviation, 0.02 * true), error < 3 * deviation
    return frame, *(torch.from_numpy(mask.ravel())[frame.index] for mask in masks)


def kept_by_us(frame):
    return torch.isin(frame.index, geometry.remove_outliers(frame).index)


def kept_by_open3d(frame):
    import open3d as o3d

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(frame.points.double().numpy()))
    kept = cloud.remove_statistical_outlier(16, 2.0)[1]
    return torch.zeros(len(frame), dtype=torch.bool).index_fill_(0, torch.tensor(kept), True)


def percentages(method, cases):
    """The percentages of the flying and of the good points that `method` removes."""
    removed = torch.cat([~method(frame) for frame, _, _ in cases])
    masks = (torch.cat([case[column] for case in cases]) for column in (1, 2))
    return [100 * float(removed[mask].float().mean()) for mask in masks]


def main():
    rows, real = [], frames_of(D435)[0]
    methods = {"remove_outliers()": kept_by_us, "Open3D, statistical": kept_by_open3d}
    times = {
        name: median_ms(lambda m=method: m(real), repeats=3) for name, method in methods.items()
    }
    for blur in BLURS:
        kinds = "room", "tabletop", "corridor"
        cases = [labelled_frame(kind, seed, blur) for kind in kinds for seed in (200, 201)]
        for name, method in methods.items():
            rows.append((name, blur, *percentages(method, cases), times[name]))
    columns = "method", "blur, pixels", "flying, % (85)", "good, % (0.5)", "ms on a D435 frame"
    print_table("Points removed", columns, rows)


if __name__ == "__main__":
    main()
