"""The source that a command was given. Nothing here loads torch until it is opened."""

from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamgeo.core.disk import as_path, writing
from streamgeo.core.errors import ExistingFileError, InputError
from streamgeo.io.claims import check_apart
from streamgeo.stream.drivers.plugins import capture_reader, is_sensor_url, parse_value

if TYPE_CHECKING:
    from reactivex import Observable

    from streamgeo.core.frame import Frame

_PACING = ("speed", "loop")


@dataclass(frozen=True)
class Input:
    """The source that a command reads.

    Attributes:
        name: A path or a URL.
        options: For `sg.replay` or `sg.live`.
        limit: The most frames to take.
    """

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    limit: int | None = None

    @classmethod
    def parse(
        cls,
        name: str,
        topic: str | None,
        intrinsics: str | None,
        depth_unit: float | None,
        settings: list[str] | None,
        **fields: Any,
    ) -> "Input":
        """Build an input from the command line's reading options."""
        given = {"topic": topic, "intrinsics": intrinsics, "depth_unit": depth_unit}
        options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        with suppress(ValueError, KeyError):
            options["intrinsics"] = tuple(map(float, options["intrinsics"].split(",")))
        for setting in settings or ():
            key, equals, value = setting.partition("=")
            if not equals or key in ("source", "path", "device", "part"):
                raise InputError(f"--set takes a reader's option as NAME=VALUE, not {setting!r}.")
            options[key.replace("-", "_")] = parse_value(value)
        return cls(name, options, **fields)

    @property
    def is_live(self) -> bool:
        return is_sensor_url(self.name)

    @property
    def reader_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name not in _PACING}

    def open(self, **more: Any) -> "Observable[Frame]":
        """Open the source as a stream, cut to `limit` frames."""
        from reactivex import operators

        from streamgeo.ops.opening import open_stream

        frames = open_stream(self.name, **{**self.options, **more}, device=self.device)
        return frames if self.limit is None else frames.pipe(operators.take(self.limit))

    def is_lidar(self) -> bool:
        """Tell whether the frames are a LiDAR's, from the first unless the URL says."""
        from streamgeo.geometry.splitting.levelled import is_lidar_scan
        from streamgeo.stream.runtime.consume import iterate

        scheme = self.name.partition("://")[0].lower()
        if scheme in ("ouster", "velodyne", "realsense"):
            return scheme != "realsense"
        with closing(iterate(self.open())) as frames:
            return any(map(is_lidar_scan, islice(frames, 1)))

    def count(self) -> int | None:
        """Count the frames at most; None if that is not known before they are read."""
        from streamgeo.io.sequences import count_frames

        if self.is_live or self.options.get("loop") or capture_reader(as_path(self.name)):
            return self.limit
        count = count_frames(self.name, **self.reader_options)
        return min(count, self.limit or count)

    def files(self) -> list[Path]:
        """List the cloud and mesh files that it names; none for a sensor, capture or recording."""
        from streamgeo.io.recording.stores import is_recording
        from streamgeo.io.sequences import list_files

        if self.is_live or is_recording(self.name) or capture_reader(as_path(self.name)):
            return []
        return list_files(self.name, meshes=True)

    def check_output(self, output: Path, overwrite: bool) -> None:
        """Refuse an output that is among the inputs, or that exists and may not be replaced."""
        inputs = [*self.files(), as_path(self.name)]
        check_apart(as_path(output), {path.resolve() for path in inputs})
        check_free(output, overwrite)


def check_free(output: Path, overwrite: bool) -> None:
    """Refuse an output that exists, in the command line's words."""
    with writing(output):
        if as_path(output).exists() and not overwrite:
            raise ExistingFileError(f"{output} exists. Choose another name, or pass --overwrite.")
