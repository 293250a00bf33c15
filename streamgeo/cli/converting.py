"""`convert` and `denoise`: a source's frames and meshes into a recording or files."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import reactivex
import torch

from streamgeo import io, ops
from streamgeo.cli import terminal
from streamgeo.cli.sources import Input
from streamgeo.core.disk import as_path
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.core.options import positive
from streamgeo.core.tensors import take_indices
from streamgeo.io import claims, files
from streamgeo.io.series import FileSeries, example_name, is_folder, is_plain_name
from streamgeo.kernels.devices import resolve_device
from streamgeo.ops.opening import mesh_at
from streamgeo.stream.runtime.consume import iterate
from streamgeo.stream.runtime.operator import Step


def convert(
    source: Input,
    output: Path,
    stages: Sequence[Step],
    *,
    label: str | None = None,
    keep_images: bool = False,
    depth_unit: float | None = None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Save the frames after `stages`. A mesh keeps each face whose corners are all left.

    Args:
        keep_images: Depth PNGs go into a folder as PNGs, and not as PLY.
        depth_unit: Metres a step in the PNGs that are written.
    """
    output, paths = as_path(output), source.files()
    pattern = output
    if keep_images and is_folder(output) and {path.suffix.lower() for path in paths} == {".png"}:
        pattern = output / "{name}.png"
    options: dict[str, Any] = {}
    if depth_unit is not None:
        options["depth_unit"] = positive("--output-unit", depth_unit)
    if options and pattern.suffix.lower() != ".png":
        raise InputError(f"--output-unit is for depth PNGs, which {output} is not. Leave it out.")
    meshes: dict[int, Mesh] = {}
    frames: reactivex.Observable[Frame]
    if any(path.suffix.lower() in files.MESHES for path in paths):
        total: int | None = len(paths[: source.limit])
        read = _shapes(source, paths[: source.limit], meshes)
        frames = reactivex.from_iterable(read).pipe(ops.queue(2))
    else:
        frames, total = source.open(), source.count()
    frames = frames.pipe(*stages)
    if label is not None:
        frames = frames.pipe(ops.lift("label", lambda frame: frame.replace(label=label)))
    count, points, moved = 0, 0, 0.0
    with ExitStack() as stack:
        stack.enter_context(claims.reading(paths))
        if output.suffix.lower() == ".zarr":
            source.check_output(output, overwrite)
            frames, series = frames.pipe(ops.record(output, overwrite=overwrite)), None
        else:
            series = stack.enter_context(_series(source, pattern, total, overwrite))
        stack.enter_context(suppress(*[KeyboardInterrupt] * source.is_live))
        for frame in terminal.progress(stack.enter_context(closing(iterate(frames))), total):
            mesh = meshes.pop(frame.sequence, None)
            if series is not None:
                named = frame.with_info(file=paths[0].name) if len(paths) == 1 else frame
                _add(series, named, partial(_write, frame, mesh, **options))
            elif mesh is not None:
                warnings.warn(f"{output} holds no faces, so they were left out.", stacklevel=1)
            count, points = count + 1, points + len(frame)
            moved += frame.info.get("moved", 0)
    facts: dict[str, Any] = {"output": str(output), "frames": count, "points": points}
    line = f"Saved {count:,} frame{'s' * (count != 1)}, {points:,} points, to {output}"
    if series is not None and series.has_added_numbers:
        line += " with a number in each name"
    if moved and stages:
        facts["moved"] = moved / count
        line += f". Points moved {1e3 * moved / count:.3g} mm on average"
    terminal.report(facts, [line], as_json)


def _shapes(source: Input, paths: list[Path], meshes: dict[int, Mesh]) -> Iterator[Frame]:
    """Read a frame from each file, and note in `meshes`, by its sequence, any mesh it is from."""
    device, is_one_file = resolve_device(source.device), as_path(source.name).is_file()
    for number, path in enumerate(paths):
        if (mesh := mesh_at(path)) is None:
            frame = files.read(path, **source.reader_options)
        else:
            meshes[number], frame = mesh, mesh.to_frame()
        frame = frame.to(device).replace(sequence=number)
        yield frame if is_one_file else frame.with_info(file=path.name)


def _series(source: Input, output: Path, total: int | None, overwrite: bool) -> FileSeries:
    is_single = total == 1 and is_plain_name(output)
    if is_single:
        source.check_output(output, overwrite)
    example = example_name(output)
    if example.suffix.lower() not in files.MESHES:
        files.handler(files.CLOUDS, "write", example, {})
    return FileSeries(output, overwrite=overwrite, is_single=is_single)


def _add(series: FileSeries, frame: Frame, write: Callable[[Path], None]) -> None:
    try:
        series.add(frame, write)
    except ExistingFileError as error:
        raise ExistingFileError(str(error).replace("overwrite=True", "--overwrite")) from error


def _write(frame: Frame, mesh: Mesh | None, path: Path, **options: Any) -> None:
    if mesh is not None and path.suffix.lower() in files.MESHES:
        kept = _with_vertices(mesh, frame.to("cpu"))
        if len(kept.faces):
            return io.write_mesh(path, kept)
    io.write(path, frame, **options)
    if mesh is not None:
        warnings.warn(f"{path} has only the mesh's vertices, and none of its faces.", stacklevel=1)


def _with_vertices(mesh: Mesh, frame: Frame) -> Mesh:
    """Rebuild `mesh` on a frame of its vertices, less the faces that have lost a corner."""
    frame = frame.select(frame.index.argsort(stable=True))
    # A point that a stage added shares another's index, or has none in the mesh.
    index = frame.index
    is_vertex = (index >= 0) & (index < len(mesh.vertices))
    is_vertex[1:] &= index[1:] != index[:-1]
    new_numbers = torch.full((len(mesh.vertices),), -1)
    new_numbers[index[is_vertex]] = is_vertex.nonzero()[:, 0]
    faces = new_numbers[mesh.faces]
    whole = (faces >= 0).all(dim=1).nonzero()[:, 0]
    # Faces give a mesh its normals, so those that the denoiser estimated are not added.
    attrs = {n: v for n, v in frame.attrs.items() if n != "normals" or n in mesh.attrs}
    face_attrs = {name: take_indices(values, whole) for name, values in mesh.face_attrs.items()}
    return Mesh(frame.points, faces[whole], attrs, face_attrs=face_attrs, info=frame.info)
