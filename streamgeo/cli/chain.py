"""`run` and `view`: a chain over a source, with its results on the terminal or in a file."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

from reactivex import Observable

from streamgeo import io, models, ops
from streamgeo.cli import terminal
from streamgeo.cli.sources import Input, check_free
from streamgeo.core.disk import as_path
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.geometry.splitting.api import present_objects
from streamgeo.io.results import SUFFIXES
from streamgeo.kernels.devices import resolve_device
from streamgeo.learning.preparation import shaping_steps
from streamgeo.ops.chains import Chain
from streamgeo.stream.runtime.consume import iterate, run
from streamgeo.stream.runtime.meter import Report
from streamgeo.stream.runtime.operator import Step
from streamgeo.stream.sources.player import play
from streamgeo.viewer.server import EAGER, Viewer


def choose_chain(
    file: Path | None = None,
    voxel: float | None = None,
    objects: bool = False,
    model: Path | None = None,
    *,
    odometry: bool = False,
    analysis: bool = True,
    lidar: bool = False,
    tracking: bool = True,
) -> Chain:
    """Load the chain in `file`, or else build the default one. `voxel` is in metres.

    Args:
        odometry, analysis: Whether the default chain finds poses, and whether it does more.
        lidar, tracking: Whether `objects` are found by the obstacle chain, and then tracked.
    """
    if file is not None:
        if voxel is not None or objects or model is not None:
            raise InputError(
                f"--voxel, --objects and --model are for the default chain. Add steps to {file}."
            )
        return Chain.load(file)
    if not analysis:
        return Chain([{"operator": "odometry"}])
    tracking = tracking and objects and lidar
    steps = _named("odometry") if odometry or tracking else []
    shaping = _preparation(model, objects, lidar)
    if voxel is not None:
        steps.append({"operator": "voxel_downsample", "size": voxel})
        shaping = [step for step in shaping if step["operator"] != "voxel_downsample"]
    name = str(model) if model else "objects" if objects else None
    steps += [*shaping, {"operator": "classify", "model": name}]
    return Chain(steps + _named("track") * tracking)


def _preparation(model: Path | None, objects: bool, lidar: bool) -> list[dict[str, Any]]:
    """List the steps before the classifier: as for the model's examples, if those will serve."""
    trained = getattr(models.load(model), "chain", None) if model else None
    if trained is not None:
        own = shaping_steps(trained)
        if any(step["operator"] == "split_objects" for step in own):
            return own
        if not objects:
            return own + _named("persistence")
    denoising = _named("knn_graph", "learn_metric", "denoise")
    if not objects:
        return denoising + _named("persistence")
    if lidar:
        return _named("remove_ground", "split_objects")
    return [*denoising, {"operator": "remove_plane", "max_tilt": 45}, *_named("split_objects")]


def _named(*operators: str) -> list[dict[str, Any]]:
    return [{"operator": name} for name in operators]


def run_source(
    source: Input,
    chain: Chain,
    output: Path | None,
    *,
    record: Path | None,
    trajectory: Path | None,
    overwrite: bool,
    attrs: Sequence[str],
    port: int | None,
    as_json: bool,
) -> None:
    """Run in this process. With a `port`, the viewer shows the results."""
    stages: list[Step] = [chain]
    if output is not None:
        stages.append(_sink(source, output, overwrite, attrs))
    named = {"--record": record, "--output": output, "--trajectory": trajectory}
    paths = {option: as_path(path).resolve() for option, path in named.items() if path}
    for first, second in combinations(paths, 2):
        if paths[first] == paths[second]:
            raise InputError(
                f"{first} and {second} are both {named[second]}. Give each its own path."
            )
    if trajectory is not None:
        source.check_output(trajectory, overwrite)
        stages.append(ops.save_trajectory(trajectory, overwrite=overwrite))
    recording = {}
    if record is not None:
        source.check_output(record, overwrite)
        recording = {"record": record, "overwrite": overwrite}
    frames = source.open(**recording).pipe(*stages)
    with ExitStack() as stack:
        if port is not None:
            frames = frames.pipe(ops.view(stack.enter_context(_viewer(port=port))))
        print_results(frames, source, as_json=as_json, attrs=attrs, output=output)


def print_results(
    frames: Observable[Frame],
    source: Input,
    *,
    as_json: bool,
    attrs: Sequence[str] = (),
    output: Path | None = None,
    is_warm: bool = False,
) -> None:
    """Print a line for each frame, unless they go to `output`, and then each stage's time."""
    reports: list[Report] = []
    results = iterate(frames.pipe(ops.measure(reports.append)))
    total = None if output is None else source.count()
    counted = terminal.progress(results, total, only_start=output is None)
    # Ctrl-C is the usual end of a sensor's stream.
    with suppress(*[KeyboardInterrupt] * source.is_live), closing(results), closing(counted):
        for frame in counted:
            if as_json:
                terminal.say_json(io.result(frame, attrs))
            elif output is None:
                terminal.say(_describe(frame))
    if reports:
        where = f"On {resolve_device(source.device)}."
        where += "" if source.is_live or is_warm else " p99 includes loading the kernels."
        saved = [f"Saved {reports[-1].frames:,} frames' results to {output}"] if output else []
        show = terminal.note if as_json else terminal.say
        show("", *str(reports[-1]).splitlines(), "", where, *saved)


def run_batch(
    source: Input, chain: Chain, output: Path | None, *, as_json: bool, **options: Any
) -> None:
    """Run the chain on dask workers, and print a summary."""
    from streamgeo import batch

    if output is None:
        raise InputError("A batch run needs --output: a .jsonl or .csv file, or a .zarr recording.")
    check_free(output, options["overwrite"])
    log = logging.getLogger("streamgeo")
    log.setLevel(logging.INFO)
    log.addHandler(handler := logging.StreamHandler())
    try:
        done = batch.run(
            source.name, chain, output, device=source.device, **options, **source.options
        )
    except KeyboardInterrupt:
        terminal.note("Stopped. The same command resumes.")
        raise
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
    resumed = f", {done.resumed:,} of them from an earlier run" if done.resumed else ""
    line = f"Saved {done.frames:,} frames' results to {output} in {done.seconds:.1f} s{resumed}"
    terminal.report({"output": str(output), **asdict(done)}, [line], as_json)


def view_source(source: Input, stages: Sequence[Step], **options: Any) -> None:
    """Show a source in the browser until Ctrl-C, with the `options` of a `Viewer`."""
    if source.is_live:
        frames = source.open()
    else:
        frames = play(source.name, device=source.device, **{"paused": True, **source.options})
    with _viewer(**options, effort=EAGER) as viewer, suppress(KeyboardInterrupt):
        run(frames.pipe(*stages).pipe(ops.view(viewer)))


def _viewer(**options: Any) -> Viewer:
    viewer = Viewer(**options, quiet=True)
    terminal.note(f"Open {viewer.url} in a browser. Ctrl-C stops.")
    return viewer


def _sink(source: Input, output: Path, overwrite: bool, attrs: Sequence[str]) -> Step:
    suffix = output.suffix.lower()
    if suffix not in (*SUFFIXES, ".zarr", ".mcap", ".rrd"):
        raise InputError(
            f"--output must end in .jsonl, .csv, .zarr, .mcap or .rrd, and {output} does not. For "
            "point-cloud files, use streamgeo convert with --chain."
        )
    source.check_output(output, overwrite)
    if suffix not in SUFFIXES:
        sink: Any = {".zarr": ops.record, ".mcap": ops.save_bag, ".rrd": ops.log_rerun}[suffix]
        return sink(output, overwrite=overwrite)
    return ops.save_results(output, overwrite=overwrite, attrs=attrs)


def _describe(frame: Frame) -> str:
    parts = [f"frame {frame.sequence:<5}{len(frame):>9,} points"]
    if frame.pose is not None:
        place = frame.pose.numpy()[:3] @ frame.sensor.pose[:, 3]
        parts.append("at " + " ".join(f"{metres:8.3f}" for metres in place))
    if frame.odometry is not None and len(frame.odometry.blind):
        parts.append(
            "lost" if frame.odometry.lost else f"blind in {len(frame.odometry.blind)} of 6"
        )
    if "moved" in frame.info:
        parts.append(f"moved {1e3 * frame.info['moved']:5.1f} mm")
    if frame.prediction is not None:
        parts.append(str(frame.prediction))
    if frame.object_predictions is not None:
        answers = frame.object_predictions
        counts = Counter(answers[n].label or "unknown" for n in present_objects(frame))
        parts.append(", ".join(f"{n} {label}" for label, n in counts.most_common()) or "no objects")
    return "   ".join(parts)
