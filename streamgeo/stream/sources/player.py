"""A replay that a viewer can pause and move about in."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from reactivex import abc
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo import io
from streamgeo.core import disk
from streamgeo.core.disk import as_path
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.options import positive
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.stream.drivers.plugins import capture_reader
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.observable import Stream
from streamgeo.stream.runtime.route import Parcel, Route
from streamgeo.stream.runtime.stages import Stage, is_viewed
from streamgeo.stream.runtime.threads import emit
from streamgeo.stream.sources.replay import Frames, opener, step_ns
from streamgeo.viewer.playhead import Playhead


def play(
    path: disk.PathLike, speed: float = 1.0, device: DeviceLike = "auto", **options: Any
) -> Stream[Frame]:
    """Stream the frames at `path`, under the play, pause and scrub controls of a later `ops.view`.

    It waits at the last frame, so it ends only when it is stopped. Arguments are as for `replay`.
    """
    speed, target = positive("speed", speed), resolve_device(device)
    from_start = opener(path, target, options)
    is_capture = capture_reader(as_path(path)) is not None
    count = None if is_capture else io.count_frames(path, **options)

    def open_at(position: int) -> Frames:
        if not is_capture:
            yield from io.open_frames(path, device=target, part=slice(position, None), **options)
            return
        with closing(from_start()) as frames:
            yield from islice(frames, position, None)

    def steered(playhead: Playhead) -> Iterator[Frame]:
        frames, following, last, sent = open_at(0), 0, None, 0.0
        try:
            while (position := playhead.advance()) is not None:
                if position != following:
                    frames.close()
                    frames, last = open_at(position), None
                frame, following = next(frames, None), position + 1
                if frame is None:
                    playhead.end_at(position)
                    continue
                if last is not None:
                    playhead.wait(sent + step_ns(last, frame) / 1e9 / speed - time.monotonic())
                last, sent = frame, time.monotonic()
                yield frame
        finally:
            frames.close()

    def subscribe(observer: abc.ObserverBase[Frame], _: Any = None) -> abc.DisposableBase:
        if not is_viewed():
            raise InputError("sg.play needs an ops.view() after it. Without one, use sg.replay.")
        stage = Stage()
        playhead = stage.playhead = Playhead(count)
        parcels = (Parcel(frame, Route((stage,))) for frame in steered(playhead))
        stop = Disposable(playhead.stop)
        return stage.run(
            lambda: CompositeDisposable(emit("play", parcels, observer, Channel(0)), stop)
        )

    return Stream(subscribe)
