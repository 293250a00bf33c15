"""Recordings made by the RealSense SDK: .bag from older releases, .db3 from newer ones."""

import sqlite3
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from streamgeo import FormatError, Frame, InputError
from streamgeo.stream import options
from streamgeo_drivers.realsense.streams import Streams, profiles, sdk

# The SDK writes this topic first. In every other way its files are ROS bags.
_MARK = "/file_version"
_RETRIES = 3


def claims(path: Path) -> bool:
    """Tell whether `path` was recorded by the RealSense SDK."""
    with suppress(OSError, sqlite3.Error):
        if path.suffix.lower() == ".bag":
            with path.open("rb") as file:
                return _MARK.encode() in file.read(8192)
        if path.suffix.lower() == ".db3" and path.is_file():
            with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as bag:
                return bool(bag.execute("SELECT 1 FROM topics WHERE name = ?", [_MARK]).fetchall())
    return False


def read_capture(path: Path, *, color: bool = False) -> Generator[Frame, None, None]:
    """Yield every depth frame of the recording, with `colors` if `color` is set."""
    yield from _played(path, options.flag("color", color), _RETRIES)


def _played(path: Path, color: bool, retries: int) -> Generator[Frame, None, None]:
    rs = sdk()
    try:
        device = rs.context().load_device(str(path))
        # Set before any stream starts: in real time, the SDK drops what the reader is late for.
        device.set_real_time(False)
        depths, colors = profiles(device, "depth"), profiles(device, "color")
        if not depths or (color and not colors):
            lacking = "RGB stream. Leave out color=True" if depths else "depth stream"
            raise InputError(f"{path} has no {lacking}.")
        # Otherwise the first stream to start would set the file playing without the second.
        device.pause()
        streams = Streams(device, depths[0], colors[0] if color else None)
        try:
            device.resume()
            while True:
                ended = device.current_status() == rs.playback_status.stopped
                if (frame := streams.read(0.05)) is not None:
                    yield frame
                elif ended:
                    break
            if not (retries and streams.lacks_color):
                yield from streams.rest()
                return
        finally:
            streams.close()
    except RuntimeError as error:
        raise FormatError(
            f"{path} is truncated or is not a RealSense recording ({error}). Copy it again."
        ) from error
    # The SDK now and then loses the first colour image, which may be a short file's only one.
    yield from _played(path, color, retries - 1)
