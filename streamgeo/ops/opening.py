"""Any source by its name, as the command line takes it."""

from typing import Any

from reactivex import Observable

from streamgeo.core.calls import check_options
from streamgeo.core.disk import PathLike, as_path, reading
from streamgeo.core.errors import FormatError, InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh
from streamgeo.io import files
from streamgeo.io.formats import ply
from streamgeo.stream.drivers.plugins import is_sensor_url
from streamgeo.stream.sources.replay import replay


def open_stream(
    source: PathLike, record: PathLike | None = None, **options: Any
) -> Observable[Frame]:
    """Call `live(source, **options)` for a sensor's URL, and otherwise `replay`.

    Args:
        record: A recording that gets every frame of either kind. `append` and `overwrite` apply.
    """
    # Each part is imported when it is needed, so that a command on a file starts sooner.
    if is_sensor_url(source):
        from streamgeo.stream.sources.live import live

        check_options(source, live, source, record, **options)
        return live(str(source), record, **options)
    if record is None:
        return replay(source, **options)
    from streamgeo.ops import recording

    modes = {name: options.pop(name, False) for name in ("append", "overwrite")}
    return replay(source, **options).pipe(recording.record(record, **modes))


def mesh_at(source: PathLike) -> Mesh | None:
    """Read the mesh in a file that has faces; None for any other source."""
    path = as_path(source)
    if not path.is_file() or path.suffix.lower() not in files.MESHES:
        return None
    try:
        with reading(path):
            if path.suffix.lower() == ".ply" and not ply.has_faces(path):
                return None
        mesh = files.read_mesh(path)
    except (FormatError, InputError):
        if path.suffix.lower() in files.CLOUDS:
            return None
        raise
    return mesh if len(mesh.faces) else None
