"""A replay that a viewer can pause and move about in."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import torch
from reactivex import abc
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo import io
from streamgeo.core import disk
from streamgeo.core.disk import as_path
from streamgeo.core.errors import InputError, StreamGeoError
from streamgeo.core.frame import Frame
from streamgeo.core.options import flag, positive
from streamgeo.io.recording.stores import is_recording
from streamgeo.io.sequences import list_files
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.stream.drivers.plugins import capture_reader
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.observable import Stream
from streamgeo.stream.runtime.route import Parcel, Route
from streamgeo.stream.runtime.stages import Stage, is_viewed
from streamgeo.stream.runtime.threads import emit, spawn
from streamgeo.stream.sources.replay import Frames, opener, step_ns
from streamgeo.viewer.meshes import drawable, has_faces
from streamgeo.viewer.playhead import Playhead

OpenAt = Callable[[int], Frames]


def play(
    path: disk.PathLike,
    speed: float = 1.0,
    device: DeviceLike = "auto",
    *,
    paused: bool = False,
    loop: bool = False,
    **options: Any,
) -> Stream[Frame]:
    """Stream the frames at `path`, under the play, pause and scrub controls of a later `ops.view`.

    It waits at the last frame, and before a damaged one, so it ends only when it is stopped. Mesh
    files keep their faces for the viewer. Other arguments are as for `replay`.

    Args:
        paused: Wait at the first frame too.
    """
    speed, target = positive("speed", speed), resolve_device(device)
    modes = {"paused": flag("paused", paused), "loops": flag("loop", loop)}
    open_at, count = _source(path, target, options)

    def subscribe(observer: abc.ObserverBase[Frame], _: Any = None) -> abc.DisposableBase:
        if not is_viewed():
            raise InputError("sg.play needs an ops.view() after it. Without one, use sg.replay.")
        stage = Stage()
        playhead = stage.playhead = Playhead(as_path(path).absolute().name, count, **modes)
        parcels = (
            Parcel(frame, Route((stage,), position=position))
            for position, frame in _steered(open_at, playhead, speed, can_jump=count is not None)
        )

        def connect() -> abc.DisposableBase:
            channel: Channel[Any] = Channel(0)
            if count is None:
                spawn("counter", lambda: _count(open_at(0), playhead), channel)
            running = emit("play", parcels, observer, channel)
            return CompositeDisposable(running, Disposable(playhead.stop))

        return stage.run(connect)

    return Stream(subscribe)


def _source(path: Any, device: torch.device, options: dict[str, Any]) -> tuple[OpenAt, int | None]:
    """Make a function that reads from a position on, and count the frames.

    A capture has no count, and is always read from its start.
    """
    is_capture = capture_reader(as_path(path)) is not None
    files = [] if is_capture or is_recording(path) or options else list_files(path, meshes=True)

    def open_shapes(position: int) -> Frames:
        for number, file in enumerate(files[position:], position):
            frame = drawable(io.read_mesh(file) if has_faces(file) else io.read(file))
            yield frame.replace(sequence=number).with_info(file=file.name).to(device)

    def open_part(position: int) -> Frames:
        yield from io.open_frames(path, device=device, part=slice(position, None), **options)

    if files and has_faces(files[0]):
        return open_shapes, len(files)
    from_start = opener(path, device, options)
    if is_capture:
        return lambda _: from_start(), None
    return open_part, io.count_frames(path, **options)


def _steered(
    open_at: OpenAt, playhead: Playhead, speed: float, *, can_jump: bool
) -> Iterator[tuple[int, Frame]]:
    """Yield each frame that the playhead asks for with its position, or the last one before it."""
    frames, last, sent = open_at(0), None, 0.0
    following: float = 0
    try:
        while (wanted := playhead.advance()) is not None:
            if wanted != following:
                last = None
            if wanted < following or (wanted > following and can_jump):
                frames.close()
                frames, following = open_at(wanted), wanted if can_jump else 0
            found = None
            try:
                while following <= wanted and not playhead.is_interrupted():
                    found = int(following), next(frames)
                    following += 1
            except StopIteration:
                playhead.end_at(int(following))
            except StreamGeoError as error:
                if following == 0 and not sent:
                    raise
                if not can_jump:
                    playhead.end_at(int(following))
                playhead.fail(f"Stopped, since position {following:,} cannot be read. {error}")
                following = math.inf
            if found is not None and not playhead.is_interrupted():
                if last is not None:
                    playhead.wait(sent + step_ns(last, found[1]) / 1e9 / speed - time.monotonic())
                last, sent = found[1], time.monotonic()
                yield found
    finally:
        frames.close()


def _count(frames: Frames, playhead: Playhead) -> None:
    """Read a capture through, to learn its length."""
    with closing(frames):
        try:
            for _ in frames:
                if playhead.stopped:
                    return
                playhead.seen += 1
        except StreamGeoError:
            # The damaged frame counts, so that playback gets there and says what is wrong.
            playhead.seen += 1
    if playhead.count is None:
        playhead.end_at(playhead.seen)
