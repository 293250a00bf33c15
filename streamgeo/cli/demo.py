"""The demo, which needs no files: it simulates its own scans."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import reactivex
import torch
from PIL.Image import Image
from reactivex import operators

from streamgeo import ops, sim
from streamgeo.cli import terminal
from streamgeo.cli.chain import choose_chain, print_results
from streamgeo.cli.sources import Input, check_free
from streamgeo.core.errors import FileError
from streamgeo.core.frame import Frame
from streamgeo.geometry import to_device
from streamgeo.kernels.devices import resolve_device
from streamgeo.sim import surfaces
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.runtime.operator import Step
from streamgeo.viewer import snapshot
from streamgeo.viewer.layout import Camera

_SCANS, _DEPTH_FRAMES = 8, 3


def run_demo(picture: Path | None, *, overwrite: bool, device: str, as_json: bool) -> None:
    """Track obstacles in simulated scans, denoise simulated depth frames, and save a picture."""
    target = resolve_device(device)
    if picture is None:
        names = (Path(f"streamgeo-demo{f'-{n}' if n > 1 else ''}.png") for n in count(1))
        picture = next(name for name in names if overwrite or not name.exists())
    check_free(picture, overwrite)
    tell = terminal.note if as_json else terminal.say

    def run(frames: Sequence[Frame], chain: Step) -> Frame:
        stream = reactivex.from_iterable([to_device(frame, target) for frame in frames]).pipe(chain)
        # A first pass loads the kernels, so that the table has none of that.
        for _ in terminal.progress(iterate(stream), len(frames)):
            pass
        results: list[Frame] = []
        kept = stream.pipe(operators.do_action(results.append))
        print_results(kept, Input("demo", device=device), as_json=as_json, is_warm=True)
        return results[-1]

    tell("Obstacles around a simulated 64-beam LiDAR, driving at 6 m/s", "")
    scans = list(sim.traffic(_SCANS))
    tracked = _with_road(run(scans, choose_chain(objects=True, lidar=True)).to("cpu"), scans[-1])
    tell("", "Denoising a simulated D435 at 640x480", "")
    room, camera = _room(), sim.DepthCamera()
    frames = [camera.scan(room, seed=n, sequence=n, truth=True) for n in range(_DEPTH_FRAMES)]
    denoised = run(frames, ops.denoise())
    try:
        _sheet(tracked, frames[-1], denoised).save(picture, format="PNG")
    except OSError as error:
        raise FileError(f"Cannot save {picture}: {error.strerror}. Use --picture.") from error
    tell("", f"A picture of both: {picture}")


def _sheet(tracked: Frame, raw: Frame, denoised: Frame) -> Image:
    behind = Camera(np.array([-13.0, -5, 13]), np.array([8.0, 1.5, -1.8]), tracked.sensor.up, 0.42)
    panels = {"Tracked obstacles (simulated LiDAR)": snapshot.picture(tracked, camera=behind)}
    for title, frame in (("Raw depth (simulated D435)", raw), ("After ops.denoise()", denoised)):
        error = 1e3 * float((frame.points - frame.attrs["true_points"]).norm(dim=1).mean())
        panels[f"{title}: {error:.1f} mm mean error"] = snapshot.picture(frame, color="shading")
    return snapshot.side_by_side(panels)


def _with_road(tracked: Frame, scan: Frame) -> Frame:
    """Put some of the removed ground back, so that the picture's boxes stand on something."""
    road = scan[~torch.isin(scan.index, tracked.index)][::7]
    numbers = torch.cat([tracked.attrs["object"], torch.full((len(road),), -1)])
    names = ("object_predictions", "object_boxes", "object_tracks")
    whole = Frame(torch.cat([tracked.points, road.points]), {"object": numbers})
    return whole.replace(sensor=tracked.sensor, **{name: getattr(tracked, name) for name in names})


def _room() -> sim.Scene:
    """Build a corner with round, flat and thin things, from 1 to 3.5 m away."""
    parts = [
        surfaces.box((0, 0, -0.1), (12, 12, 0.1)),
        surfaces.box((0.9, 0, 0), (0.1, 12, 4)),
        surfaces.box((0, 1.3, 0), (12, 0.1, 4)),
        surfaces.ball((-0.35, 0.7, 0.25), (0.25, 0.25, 0.25), sides=48),
        surfaces.box((0, 0, 0), (0.3, 0.4, 0.25)).placed((-0.6, 0, 0), 0.5),
    ]
    for kind, seed, place in (("chair", 1, (0.2, -0.5, 0)), ("person", 2, (0.45, 0.45, 0))):
        mesh = sim.object_mesh(kind, seed=seed)
        parts.append(surfaces.Surface(mesh.vertices.numpy(), mesh.faces.numpy()).placed(place, 0.6))
    pose = sim.look_at((-1.9, -0.6, 1.1), (0.2, 0.2, 0.55))
    return sim.Scene(surfaces.merge(parts).mesh(), pose=pose)
