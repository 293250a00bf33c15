"""Running the primitives and the main chains on a GPU, and comparing the results with the CPU's.

`kernels/gpu_check.py` starts this as `python -m streamgeo.cli.self_check DEVICE REPORT`. It is a
process of its own because a faulty kernel can crash one, or leave its CUDA context unusable.
"""

import json
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import reactivex
import torch
from scipy.spatial import KDTree
from torch import Tensor

from streamgeo import kernels, ops, sim
from streamgeo.core.frame import Frame
from streamgeo.core.seeds import numpy_generator
from streamgeo.ops.lifting import Operator

# The methods choose by thresholds, so rounding may send this fraction of points the other way.
_STRAYS = 0.02
# As a fraction of the scene's size, and in radians. Sensors' noise is several times as large.
_TOLERANCE = 1e-4


@cache
def _scans(name: str, count: int) -> list[Frame]:
    """Simulate small frames on the CPU, from a sensor that moves ahead."""
    scene = sim.scene(name, seed=1)
    is_outdoors = name == "street"
    sensor = (
        sim.Lidar(beams=24, columns=256, elevation=(-20, 3), max_range=40)
        if is_outdoors
        else sim.DepthCamera(width=96, height=72, imu=True)
    )
    step = np.eye(4)
    step[0, 3] = 0.2 if is_outdoors else 0.01
    poses = (scene.pose @ np.linalg.matrix_power(step, n) for n in range(count))
    return [
        sensor.scan(scene, pose, seed=n, sequence=n, timestamp_ns=n * 10**8)
        for n, pose in enumerate(poses)
    ]


# Each chain's scene, number of frames, and operators.
CHAINS: dict[str, tuple[str, int, Callable[[], list[Operator]]]] = {
    "graph chain": (
        "room",
        1,
        lambda: [
            ops.voxel_downsample(0.05),
            ops.knn_graph(k=16),
            ops.learn_metric(),
            ops.denoise(),
            ops.persistence(),
            ops.classify(),
        ],
    ),
    "depth denoising": (
        "room",
        3,  # With fewer, the denoiser does not follow the camera.
        lambda: [ops.remove_outliers(), ops.denoise(), ops.fill_holes(), ops.denoise_temporal()],
    ),
    "depth odometry": ("room", 3, lambda: [ops.odometry(), ops.accumulate(0.05)]),
    "LiDAR odometry": (
        "street",
        2,
        lambda: [ops.odometry(), ops.denoise(), ops.denoise_temporal(), ops.accumulate(0.3)],
    ),
    "obstacles": (
        "street",
        3,
        lambda: [
            ops.odometry(),
            ops.ground(),
            ops.split_objects(),
            ops.classify("objects"),
            ops.track(),
        ],
    ),
    "touching objects": (
        "tabletop",
        1,
        lambda: [ops.remove_plane(), ops.split_objects(touching=True)],
    ),
}


def run_chain(name: str, device: torch.device) -> Frame:
    """Run one of `CHAINS` on the calling thread, and return its last frame."""
    scene, count, operators = CHAINS[name]
    results: list[Frame] = []
    frames = reactivex.from_iterable(_scans(scene, count))
    frames.pipe(ops.to_device(device), *operators()).subscribe(results.append)
    return results[-1]


def compare_frames(found: Frame, expected: Frame) -> None:
    """Raise AssertionError unless two CPU frames agree, in any order of points and objects."""
    reach = _TOLERANCE * float(expected.bounds.diff(dim=0).norm())
    for one, other in ((expected, found), (found, expected)):
        gaps, nearest = KDTree(other.points.numpy()).query(one.points.numpy())
        _require_most("points", torch.from_numpy(gaps <= reach))
    for (name, ours), (_, theirs) in zip(_per_point(found), _per_point(expected), strict=True):
        _require_most(name, torch.isclose(ours.double(), theirs[nearest].double(), 0.1, 0.01))
    if expected.pose is not None:
        torch.testing.assert_close(found.pose, expected.pose, rtol=0, atol=max(reach, _TOLERANCE))
    if expected.signature is not None:
        scale = float(expected.signature.abs().max())
        torch.testing.assert_close(found.signature, expected.signature, rtol=0, atol=0.1 * scale)
    if expected.prediction is not None:
        label = found.prediction and found.prediction.label
        _require_most("labels", torch.tensor([label == expected.prediction.label]))


def _per_point(frame: Frame) -> Iterator[tuple[str, Tensor]]:
    """Yield (N, ...) values that do not depend on how the objects are numbered."""
    for name, values in sorted(frame.attrs.items()):
        if name == "object":
            _, objects, sizes = values.unique(return_inverse=True, return_counts=True)
            yield "objects' sizes", sizes[objects]
        else:
            yield f"values of {name}", values


def _require_most(what: str, agree: Tensor) -> None:
    if not (differing := 1 - float(agree.float().mean())) <= _STRAYS:
        raise AssertionError(f"{differing:.0%} of the {what} differ from the CPU's")


def _check_chain(name: str, device: torch.device) -> None:
    compare_frames(run_chain(name, device).to("cpu"), run_chain(name, torch.device("cpu")))


def _check_primitives(device: torch.device) -> None:
    cloud = torch.from_numpy(numpy_generator(0).random((1500, 3), np.float32))
    neighbors = kernels.nearest_neighbors(cloud, 16)[0]

    def results(points: Tensor) -> dict[str, Tensor]:
        indices, rows = neighbors.to(points.device), torch.arange(64, device=points.device)
        return {
            "neighbours": kernels.nearest_neighbors(points, 16)[1],
            # The denoiser's wider searches are slow to compile, and a rough frame would meet them
            # in mid-stream. From here they reach Triton's cache.
            "wide neighbours": kernels.nearest_neighbors(points, 40, rows=rows)[1],
            "widest neighbours": kernels.nearest_neighbors(points, 128, rows=rows)[1],
            "farthest points": points[kernels.farthest_points(points, 16)],
            "normals": kernels.fit_planes(points, indices, (0, 1, 2)).normals.abs(),
            "neighbour means": kernels.neighbor_mean(points[:, 0].contiguous(), indices),
        }

    expected = results(cloud)
    for name, found in results(cloud.to(device)).items():
        _require_most(name, torch.isclose(found.cpu(), expected[name], 1e-3, 1e-4))


CHECKS: dict[str, Callable[[torch.device], None]] = {
    "primitives": _check_primitives,
    **{name: partial(_check_chain, name) for name in CHAINS},
}


def main(device: str, report: str) -> None:
    """Run `CHECKS` up to the first that fails, and write a `Verdict`'s fields to `report`."""

    def write(problem: str | None, is_lasting: bool) -> None:
        Path(report).write_text(json.dumps({"problem": problem, "is_lasting": is_lasting}))

    for name, check in CHECKS.items():
        # What stands if the process dies here.
        write(f"{name}: it did not finish", False)
        try:
            check(torch.device(device))
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            # Other programs may be holding the GPU or its memory only for now.
            is_busy = "out of memory" in cause or "busy or unavailable" in cause
            is_transient = is_busy or isinstance(error.__cause__ or error, MemoryError | OSError)
            return write(f"{name}: {cause:.400}", not is_transient)
    write(None, True)


if __name__ == "__main__":
    main(*sys.argv[1:])
