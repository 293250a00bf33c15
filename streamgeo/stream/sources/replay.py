"""Recordings, captures, files and folders as streams."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import torch
from reactivex import abc

from streamgeo import geometry, io
from streamgeo.core import disk
from streamgeo.core.calls import check_options
from streamgeo.core.disk import as_path, reading
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.options import flag, positive
from streamgeo.io import claims
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.stream.drivers import plugins
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.observable import Stream
from streamgeo.stream.runtime.route import Parcel, Route
from streamgeo.stream.runtime.stages import Stage
from streamgeo.stream.runtime.threads import emit, spawn

READ_AHEAD = 2

Frames = Generator[Frame, None, None]


def replay(
    path: disk.PathLike,
    speed: float | None = None,
    loop: bool = False,
    device: DeviceLike = "auto",
    **options: Any,
) -> Stream[Frame]:
    """Stream every frame of a recording, capture, file or folder, in order, to each subscriber.

    Nothing is dropped: a thread reads a little ahead, and waits for a slow chain.

    Args:
        speed: Pace frames by their timestamps, at this multiple of real time. Frames without
            timestamps count as 30 a second from a depth camera, and otherwise 10.
        loop: Start again at the end, with `sequence` and `timestamp_ns` still rising.
        options: For the format's reader, such as `topic` for a ROS bag.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"path must be a file or a folder, not {path!r}. For a sensor use sg.live."
        )
    speed = None if speed is None else positive("speed", speed)
    flag("loop", loop)
    open_frames = opener(path, resolve_device(device), options)

    def subscribe(observer: abc.ObserverBase[Frame], _: Any = None) -> abc.DisposableBase:
        stage = Stage()
        return stage.run(lambda: connect(stage, observer))

    def connect(stage: Stage, observer: abc.ObserverBase[Frame]) -> abc.DisposableBase:
        channel: Channel[Frame] = Channel(READ_AHEAD)
        frames = _looped(open_frames) if loop else open_frames()
        read = stage.timed("read", partial(next, frames, None))

        def read_ahead() -> None:
            try:
                with closing(frames):
                    while not channel.cancelled.is_set() and (frame := read()) is not None:
                        channel.put(frame)
            except BaseException as error:
                channel.finish(error)
            finally:
                channel.finish()

        spawn("reader", read_ahead, channel)
        paced = channel if speed is None else _paced(channel, speed, channel.cancelled)
        route = Route((stage,))
        return emit("replay", (Parcel(frame, route) for frame in paced), observer, channel)

    return Stream(subscribe)


def opener(given: Any, device: torch.device, options: dict[str, Any]) -> Callable[[], Frames]:
    """Return a function that starts a pass over a path. A bad path or option raises now."""
    path = as_path(given)
    with reading(path):
        read_capture = plugins.capture_reader(path)
    opened: list[Frames] = []
    captures: list[Path] = []
    if read_capture is None:
        # As it was given, since a recording may be a URL.
        open_frames = partial(io.open_frames, given, **options)
        opened.append(open_frames())
        # Opening a single cloud reads all of it, which the first pass need not do again.
        if not path.is_file():
            opened.pop().close()
    else:
        check_options(path, read_capture, path, **options)
        open_frames = partial(read_capture, path, **options)
        captures = list(path.iterdir()) if path.is_dir() else [path]
        with closing(open_frames()) as frames:
            next(frames, None)

    def one_pass() -> Frames:
        frames = opened.pop() if opened else open_frames()
        with closing(frames), claims.reading(captures):
            for frame in frames:
                yield geometry.to_device(frame, device)

    return one_pass


def _looped(open_frames: Callable[[], Frames]) -> Frames:
    last: Frame | None = None
    period_ns = length = 0
    while True:
        first = True
        with closing(open_frames()) as frames:
            for index, frame in enumerate(frames):
                if length and frame.position is None:
                    # A capture's length is known after one pass. Odometry sees the cut by it.
                    frame = frame.with_position(index, length)
                stamp = frame.timestamp_ns
                if first:
                    first, counts, shift_ns = False, 0, 0
                    if last is not None:
                        counts = last.sequence + 1 - frame.sequence
                        if stamp is not None and last.timestamp_ns is not None:
                            shift_ns = last.timestamp_ns + period_ns - stamp
                frame = frame.replace(
                    sequence=frame.sequence + counts,
                    timestamp_ns=None if stamp is None else stamp + shift_ns,
                )
                period_ns, last = step_ns(last or frame, frame), frame
                yield frame
        if first:
            return
        length = index + 1


def _paced(frames: Iterator[Frame], speed: float, cancelled: Event) -> Iterator[Frame]:
    last, due = None, 0.0
    for frame in frames:
        if last is not None:
            due += step_ns(last, frame) / 1e9 / speed
        # After a hold-up the pace carries on from now, and does not rush to catch up.
        due = max(due, time.monotonic())
        if cancelled.wait(due - time.monotonic()):
            return
        last = frame
        yield frame


def step_ns(earlier: Frame, later: Frame) -> int:
    """Return the nanoseconds between two frames; a default period if their clock cannot tell."""
    start, end = earlier.timestamp_ns, later.timestamp_ns
    if start is not None and end is not None and end > start and earlier.clock == later.clock:
        return end - start
    return 10**9 // (30 if later.sensor.kind == "depth" else 10)
