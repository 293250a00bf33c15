"""The commands and their options. Each imports its work when it runs, so that --help is quick."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from streamgeo.core.errors import StreamGeoError

app = typer.Typer(
    help="Point-cloud streams: graphs, denoising, persistence and classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


@app.command()
def demo(
    picture: Annotated[
        Path | None,
        typer.Option(help="Where to save the picture. By default a new streamgeo-demo.png here."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that picture.")] = False,
    device: Device = "auto",
) -> None:
    """Run the whole chain on simulated scans, and save a before-and-after picture."""
    from streamgeo.cli.demo import run_demo

    run_demo(picture, overwrite=overwrite, device=device)


@app.command()
def run(
    path: Annotated[Path, typer.Argument(help="A recording, capture, file, folder or glob.")],
    voxel: Annotated[
        float | None, typer.Option(help="First keep one point a cube of this many metres.")
    ] = None,
    objects: Annotated[
        bool, typer.Option("--objects", help="Label the objects on the ground, not the scene.")
    ] = False,
    model: Annotated[
        Path | None, typer.Option(help="A model from `streamgeo train`, not the shipped one.")
    ] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    topic: Annotated[str | None, typer.Option(help="The topic of a ROS bag.")] = None,
    intrinsics: Annotated[
        str | None, typer.Option(help="For depth PNGs: a file, or fx,fy,cx,cy in pixels.")
    ] = None,
    depth_unit: Annotated[
        float | None, typer.Option(help="Metres a step of depth PNGs, if not millimetres.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Run the whole chain on PATH: a line a frame, then the time that each stage took."""
    from reactivex import operators

    from streamgeo.cli.chain import run_chain
    from streamgeo.stream.replay import replay

    given: dict[str, object] = {"topic": topic, "intrinsics": intrinsics, "depth_unit": depth_unit}
    options = {name: value for name, value in given.items() if value is not None}
    with suppress(ValueError, KeyError):
        options["intrinsics"] = tuple(map(float, str(options["intrinsics"]).split(",")))
    source = replay(path, None, False, device, **options)
    if frames is not None:
        source = source.pipe(operators.take(frames))
    run_chain(source, device=device, voxel=voxel, objects=objects, model=model)


@app.command()
def train(
    paths: Annotated[
        list[Path],
        typer.Argument(help="A folder with a subfolder for each class, or labelled recordings."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file.")] = Path(
        "model.safetensors"
    ),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    architecture: Annotated[
        str, typer.Option(help="compact, pointnet, pointnet++ or dgcnn.")
    ] = "compact",
    steps: Annotated[
        int | None, typer.Option(help="Batches to train on. By default about 150 a class.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Train for this long instead.")] = None,
    every: Annotated[
        int, typer.Option(min=1, help="Use one in so many frames of a recording.")
    ] = 1,
    size: Annotated[bool, typer.Option(help="Use the size in metres.")] = True,
    up: Annotated[bool, typer.Option(help="Use which way is up.")] = True,
    mirror: Annotated[bool, typer.Option(help="A mirror image has the same class.")] = True,
    spectral: Annotated[
        float, typer.Option(help="Vary the bands of graph frequencies by this share.")
    ] = 0.0,
    seed: Annotated[int, typer.Option(help="Of the split and the training.")] = 0,
    device: Device = "auto",
) -> None:
    """Train a classifier on your own scans. After a stop, the same command resumes."""
    from streamgeo.cli.train import run_training
    from streamgeo.models import Augmentation, Preprocessing

    run_training(
        paths,
        output,
        overwrite=overwrite,
        every=every,
        architecture=architecture,
        steps=steps,
        seconds=seconds,
        preprocessing=Preprocessing(size=size, up=up),
        augmentation=Augmentation(mirror=mirror, spectral=spectral),
        seed=seed,
        device=device,
    )


def main() -> None:
    try:
        app(prog_name="streamgeo")
    except StreamGeoError as error:
        typer.echo(f"error: {error}", err=True)
        raise SystemExit(1) from None
