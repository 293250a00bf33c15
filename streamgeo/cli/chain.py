"""Running the main chain with a report on the terminal."""

from collections import Counter
from pathlib import Path

import typer
from reactivex import Observable, compose
from rich.console import Console

from streamgeo import ops
from streamgeo.core.frame import Frame
from streamgeo.kernels.devices import resolve_device
from streamgeo.stream.consume import iterate
from streamgeo.stream.meter import Report


def run_chain(
    frames: Observable[Frame],
    *,
    device: str,
    voxel: float | None = None,
    objects: bool = False,
    model: Path | None = None,
) -> None:
    """Print a line for each frame through the chain, then a table of time for each stage."""
    stages = [] if voxel is None else [ops.voxel_downsample(voxel)]
    stages += [
        ops.knn_graph(),
        ops.learn_metric(),
        ops.denoise(),
    ]
    if objects:
        stages += [
            ops.remove_plane(max_tilt=45),
            ops.split_objects(),
            ops.classify(model or "objects"),
        ]
    else:
        stages += [ops.persistence(), ops.classify(model)]
    reports: list[Report] = []
    results = iterate(frames.pipe(compose(*stages), ops.measure(reports.append)))
    with Console(stderr=True).status("Loading kernels (the first run compiles them)"):
        first = next(results, None)
    if first is not None:
        typer.echo(_describe(first))
    for frame in results:
        typer.echo(_describe(frame))
    typer.echo(f"\n{reports[-1]}\n\nOn {resolve_device(device)}. p99 includes loading the kernels.")


def _describe(frame: Frame) -> str:
    answer = str(frame.prediction)
    if frame.object_predictions is not None:
        counts = Counter(one.label or "unknown" for one in frame.object_predictions)
        answer = ", ".join(f"{n} {label}" for label, n in counts.most_common()) or "no objects"
    moved = f"moved {1e3 * frame.info['moved']:5.1f} mm"
    return f"frame {frame.sequence:<5}{len(frame):>9,} points   {moved}   {answer}"
