"""The commands and their options. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, Typer

from streamgeo.cli import arguments as shared

app = Typer(
    help="Point-cloud streams: graphs, denoising, persistence and classification.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

_BATCH = "Batch runs"


@app.command()
def demo(
    picture: Annotated[
        Path | None,
        Option(help="Where to save the picture. By default a new streamgeo-demo.png here."),
    ] = None,
    overwrite: shared.Overwrite = False,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Track obstacles and denoise depth in simulated frames, and save a picture."""
    from streamgeo.cli.demo import run_demo

    run_demo(picture, overwrite=overwrite, device=device, as_json=as_json)


@app.command()
def devices(as_json: shared.Json = False) -> None:
    """List the sensors and the compute devices."""
    from streamgeo.cli.machine import show_devices

    show_devices(as_json)


@app.command()
def doctor(as_json: shared.Json = False) -> None:
    """Say what is installed, which device is used, and how to get what is missing."""
    from streamgeo.cli.machine import show_doctor

    show_doctor(as_json)


@app.command()
def info(
    source: shared.Source,
    as_json: shared.Json = False,
    topic: shared.Topic = None,
    intrinsics: shared.Intrinsics = None,
    depth_unit: shared.DepthUnit = None,
    settings: shared.Settings = None,
) -> None:
    """Describe a source: its frames, rate, points and attributes."""
    from streamgeo.cli.info import show_info
    from streamgeo.cli.sources import Input

    show_info(Input.parse(source, topic, intrinsics, depth_unit, settings), as_json)


@app.command()
def record(
    source: Annotated[str, Argument(help="realsense://, ouster://HOST, velodyne:// or sim://.")],
    output: Annotated[Path, Argument(help="The recording, such as drive.zarr.")],
    frames: shared.Frames = None,
    seconds: Annotated[float | None, Option(help="Stop after this long.")] = None,
    label: shared.Label = None,
    append: Annotated[bool, Option("--append", help="Continue the recording.")] = False,
    overwrite: shared.Overwrite = False,
    as_json: shared.Json = False,
    settings: shared.Settings = None,
) -> None:
    """Record every frame of a sensor, until Ctrl-C."""
    from streamgeo.cli import recording
    from streamgeo.cli.sources import Input

    given = Input.parse(source, None, None, None, settings, limit=frames)
    modes = {"append": append, "overwrite": overwrite}
    recording.record(given, output, seconds=seconds, label=label, as_json=as_json, **modes)


@app.command()
def run(
    source: shared.Source,
    chain: shared.ChainFile = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save: .jsonl, .csv, .zarr, .mcap or .rrd.")
    ] = None,
    attrs: Annotated[
        list[str] | None, Option("--attr", help="Give this attribute of each point in results.")
    ] = None,
    record: Annotated[Path | None, Option(help="Also record every raw frame here.")] = None,
    trajectory: Annotated[
        Path | None, Option(help="Save the sensor's path: NAME.tum or NAME.kitti.")
    ] = None,
    overwrite: shared.Overwrite = False,
    frames: shared.Frames = None,
    view: Annotated[bool, Option("--view", help="Show the results in a browser.")] = False,
    port: shared.Port = 8080,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
    voxel: shared.Voxel = None,
    objects: shared.Objects = False,
    model: shared.Model = None,
    workers: Annotated[
        int | None, Option(min=1, help="Run on this many processes.", rich_help_panel=_BATCH)
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(help="Run on the dask scheduler at this address.", rich_help_panel=_BATCH),
    ] = None,
    overlap: Annotated[
        int | None, Option(min=0, help="Frames to run ahead of each range.", rich_help_panel=_BATCH)
    ] = None,
    topic: shared.Topic = None,
    intrinsics: shared.Intrinsics = None,
    depth_unit: shared.DepthUnit = None,
    settings: shared.Settings = None,
) -> None:
    """Run a chain on a source: a line a frame, then the time that each stage took."""
    is_batch = workers is not None or scheduler is not None
    if is_batch and (view or record or trajectory or frames):
        raise BadParameter(
            "--view, --record, --trajectory and --frames do not go with a batch run."
        )
    if overlap is not None and not is_batch:
        raise BadParameter("--overlap needs --workers or --scheduler.")
    from streamgeo.cli.chain import choose_chain, run_batch, run_source
    from streamgeo.cli.sources import Input

    given = Input.parse(
        source, topic, intrinsics, depth_unit, settings, device=device, limit=frames
    )
    is_path_only = trajectory is not None and not (output or view or as_json or objects or model)
    stages = choose_chain(
        chain,
        voxel,
        objects,
        model,
        odometry=trajectory is not None,
        analysis=not is_path_only,
        lidar=objects and chain is None and given.is_lidar(),
        tracking=not is_batch,
    )
    saving: dict[str, Any] = {"overwrite": overwrite, "attrs": attrs or (), "as_json": as_json}
    if is_batch:
        run_batch(
            given, stages, output, workers=workers, scheduler=scheduler, overlap=overlap, **saving
        )
    else:
        saving |= {"record": record, "trajectory": trajectory}
        run_source(given, stages, output, port=port if view else None, **saving)


@app.command()
def convert(
    source: shared.Source,
    output: shared.Target,
    chain: shared.ChainFile = None,
    label: shared.Label = None,
    frames: shared.Frames = None,
    overwrite: shared.Overwrite = False,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
    topic: shared.Topic = None,
    intrinsics: shared.Intrinsics = None,
    depth_unit: shared.DepthUnit = None,
    settings: shared.Settings = None,
) -> None:
    """Save a source as a recording, or as point-cloud files in another format."""
    from streamgeo.cli import converting
    from streamgeo.cli.sources import Input
    from streamgeo.ops.chains import Chain

    given = Input.parse(
        source, topic, intrinsics, depth_unit, settings, device=device, limit=frames
    )
    stages = [Chain.load(chain)] if chain else []
    converting.convert(given, output, stages, label=label, overwrite=overwrite, as_json=as_json)


@app.command()
def denoise(
    source: shared.Source,
    output: shared.Target,
    method: Annotated[str, Option(help="graph, or field for the slower learned one.")] = "graph",
    strength: Annotated[float, Option(help="For graph: how far smoothing reaches.")] = 1.0,
    model: Annotated[Path | None, Option(help="For field: one that you trained.")] = None,
    even: Annotated[bool, Option("--even", help="Also space the points evenly.")] = False,
    outliers: Annotated[bool, Option("--outliers", help="First remove outliers.")] = False,
    temporal: Annotated[bool, Option("--temporal", help="First average across frames.")] = False,
    output_unit: Annotated[
        float | None, Option(help="Metres a step in depth PNGs written. By default the input's.")
    ] = None,
    frames: shared.Frames = None,
    overwrite: shared.Overwrite = False,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
    topic: shared.Topic = None,
    intrinsics: shared.Intrinsics = None,
    depth_unit: shared.DepthUnit = None,
    settings: shared.Settings = None,
) -> None:
    """Move the points onto their surfaces, and save them."""
    from streamgeo import ops
    from streamgeo.cli import converting
    from streamgeo.cli.sources import Input

    given = Input.parse(
        source, topic, intrinsics, depth_unit, settings, device=device, limit=frames
    )
    stages = [ops.denoise_temporal()] if temporal else []
    stages += [ops.remove_outliers()] if outliers else []
    stages.append(ops.denoise(method, even=even, strength=strength, model=model))
    converting.convert(
        given,
        output,
        stages,
        keep_images=True,
        depth_unit=output_unit,
        overwrite=overwrite,
        as_json=as_json,
    )


@app.command()
def train(
    paths: shared.Labelled,
    output: Annotated[Path, Option("--output", "-o", help="The model file.")] = Path(
        "model.safetensors"
    ),
    overwrite: shared.Overwrite = False,
    chain: shared.ChainFile = None,
    classes: shared.Classes = None,
    field: shared.Field = None,
    start: Annotated[
        str | None, Option(help="Fine-tune this model: a file, objects or scenes.")
    ] = None,
    architecture: Annotated[
        str | None, Option(help="compact, the default, aligned, pointnet, pointnet++ or dgcnn.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Batches to train on. By default about 150 a class.")
    ] = None,
    seconds: Annotated[float | None, Option(help="Train for this long instead.")] = None,
    every: shared.Every = 1,
    size: Annotated[bool, Option(help="Use the size in metres.")] = True,
    up: Annotated[bool, Option(help="Use which way is up.")] = True,
    mirror: Annotated[bool, Option(help="A mirror image has the same class.")] = True,
    spectral: Annotated[
        float, Option(help="Vary the bands of graph frequencies by this fraction.")
    ] = 0.0,
    seed: Annotated[int, Option(help="Of the split and the training.")] = 0,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Train a classifier on your own scans. After a stop, the same command resumes."""
    from streamgeo.cli.train import examples_in, run_training
    from streamgeo.models import Augmentation, Preprocessing

    run_training(
        examples_in(paths, every, chain, classes, field),
        output,
        overwrite=overwrite,
        as_json=as_json,
        start=start,
        architecture=architecture,
        steps=steps,
        seconds=seconds,
        preprocessing=None if size and up else Preprocessing(size=size, up=up),
        augmentation=Augmentation(mirror=mirror, spectral=spectral),
        seed=seed,
        device=device,
    )


@app.command()
def evaluate(
    model: Annotated[str, Argument(help="A model from streamgeo train, scenes or objects.")],
    paths: shared.Labelled,
    chain: shared.ChainFile = None,
    classes: shared.Classes = None,
    field: shared.Field = None,
    max_novelty: Annotated[float, Option(help="What is more novel is unknown.")] = 1.0,
    every: shared.Every = 1,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
) -> None:
    """Score a classifier on labelled scans that it was not trained on."""
    from streamgeo.cli.train import examples_in, run_evaluation

    examples = examples_in(paths, every, chain, classes, field)
    run_evaluation(model, examples, classes, max_novelty, device, as_json)


@app.command()
def view(
    source: shared.Source,
    chain: shared.ChainFile = None,
    denoise: Annotated[bool, Option("--denoise", help="Compare raw and denoised.")] = False,
    voxel: shared.Voxel = None,
    objects: shared.Objects = False,
    model: shared.Model = None,
    color: Annotated[
        str | None, Option(help="An attribute, height, range, shading, class or moved.")
    ] = None,
    up: Annotated[str | None, Option(help="The up axis: +x, -x, +y, -y, +z or -z.")] = None,
    port: shared.Port = 8080,
    device: shared.Device = "auto",
    topic: shared.Topic = None,
    intrinsics: shared.Intrinsics = None,
    depth_unit: shared.DepthUnit = None,
    settings: shared.Settings = None,
) -> None:
    """Show a source in a browser, with play, pause and scrub for a recording."""
    from streamgeo import ops
    from streamgeo.cli.chain import choose_chain, view_source
    from streamgeo.cli.sources import Input
    from streamgeo.stream.runtime.operator import Step

    given = Input.parse(source, topic, intrinsics, depth_unit, settings, device=device)
    stages: list[Step] = [ops.denoise()] * denoise
    if chain or objects or model:
        lidar = objects and chain is None and given.is_lidar()
        stages.append(choose_chain(chain, voxel, objects, model, lidar=lidar))
    elif voxel is not None:
        stages.insert(0, ops.voxel_downsample(voxel))
    color = color or ("shading" if denoise and not objects else None)
    view_source(given, stages, port=port, color=color, up=up)
