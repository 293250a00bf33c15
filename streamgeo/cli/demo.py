"""The demo, which needs no files: it simulates its own scans."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import reactivex

from streamgeo import sim
from streamgeo.cli import terminal
from streamgeo.cli.chain import choose_chain, print_results
from streamgeo.cli.sources import Input, check_free
from streamgeo.core.errors import FileError
from streamgeo.core.frame import Frame
from streamgeo.denoise import denoise
from streamgeo.geometry import to_device
from streamgeo.kernels.devices import resolve_device
from streamgeo.sim import surfaces
from streamgeo.viewer.snapshot import side_by_side

_SCANS: tuple[tuple[str, sim.Lidar | sim.DepthCamera], ...] = (
    ("street", sim.Lidar()),
    ("room", sim.DepthCamera()),
    ("open ground", sim.Lidar()),
    ("tabletop", sim.DepthCamera()),
    ("corridor", sim.Lidar()),
)


def run_demo(picture: Path | None, *, overwrite: bool, device: str, as_json: bool) -> None:
    """Run the default chain on simulated scans, and save a picture of denoising."""
    target = resolve_device(device)
    if picture is None:
        names = (Path(f"streamgeo-demo{f'-{n}' if n > 1 else ''}.png") for n in count(1))
        picture = next(name for name in names if overwrite or not name.exists())
    check_free(picture, overwrite)
    tell = terminal.note if as_json else terminal.say
    tell(f"Simulated scans of: {', '.join(kind for kind, _ in _SCANS)}", "")
    scans = reactivex.from_iterable(to_device(frame, target) for frame in _scans())
    print_results(scans.pipe(choose_chain()), Input("demo", device=device), as_json=as_json)

    raw = _still_life().to(target)
    panels = {"Simulated LiDAR scan": raw, "After ops.denoise()": denoise(raw)}
    image = side_by_side(
        {f"{title}: {_error_mm(f):.1f} mm mean error": f for title, f in panels.items()}
    )
    try:
        image.save(picture, format="PNG")
    except OSError as error:
        raise FileError(f"Cannot save {picture}: {error.strerror}. Use --picture.") from error
    tell(f"Before and after denoising: {picture}")


def _scans() -> Iterator[Frame]:
    for sequence, (kind, sensor) in enumerate(_SCANS):
        yield sensor.scan(sim.scene(kind), sequence=sequence)


def _still_life() -> Frame:
    """Simulate a close scan of round, flat and thin things in a corner."""
    parts = [
        surfaces.box((0, 0, -0.1), (12, 12, 0.1)),
        surfaces.box((1.2, 0, 0), (0.1, 12, 4)),
        surfaces.ball((-0.3, 0.85, 0.35), (0.35, 0.35, 0.35), sides=48),
    ]
    for kind, seed, place in (("chair", 1, (0.3, -0.95, 0)), ("person", 2, (0.4, 0.05, 0))):
        mesh = sim.object_mesh(kind, seed=seed)
        parts.append(surfaces.Surface(mesh.vertices.numpy(), mesh.faces.numpy()).placed(place, 0.6))
    scanner = sim.Lidar(
        beams=330, columns=450, elevation=(-35, 9), azimuth=(-31, 27), noise=0.008, dropout=0
    )
    pose = sim.look_at((-2.7, -0.6, 1.5), (0, 0, 1.5))
    return scanner.scan(surfaces.merge(parts).mesh(), pose, truth=True)


def _error_mm(frame: Frame) -> float:
    return 1e3 * float((frame.points - frame.attrs["true_points"]).norm(dim=1).mean())
