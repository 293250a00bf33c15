"""Operators that hand frames on to ROS and to Rerun, and pass them on unchanged."""

import os
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from itertools import count
from threading import Lock
from typing import Any

from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Frame
from streamgeo.io.lines import LineWriter
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Operator, Sink, lift_sink
from streamgeo.stream.drivers.plugins import capture_encoder
from streamgeo.stream.runtime.route import Upstream, route_of
from streamgeo.viewer.rerun_log import RerunLog

_FRAMES_BEHIND, _FRAMES_A_RELEASE = 2, 4


@factory
def save_bag(path: disk.PathLike, *, overwrite: bool = False) -> Operator:
    """Write a ROS 2 bag, as one .mcap file, of the clouds, poses, detections and markers.

    `sg.replay` gives back the same frames. A run that is killed loses two frames at most.
    """
    new_encoder = capture_encoder(disk.as_path(path))
    new_encoder()  # It checks for the extra.
    target = LineWriter(path, overwrite=overwrite).path

    def open_sink() -> Sink:
        file, encoder = LineWriter(target, overwrite=overwrite), new_encoder()
        can_index = False

        def save(frame: Frame) -> None:
            nonlocal can_index
            parts = encoder.add(frame)
            # After a write that fails, the index would point past the end of the file.
            can_index = False
            file.append(lambda: parts)
            can_index = True

        def close(*, is_complete: bool) -> None:
            try:
                if can_index or is_complete:
                    file.append(encoder.finish)
            finally:
                file.close()

        behind = _Behind("bag", close)
        return Sink(partial(behind.run, save), behind.close, behind.finish)

    return lift_sink("save_bag", open_sink)


@factory
def log_rerun(to: Any = None, *, overwrite: bool = False, color: str | None = None) -> Operator:
    """Send clouds, depth images, poses, boxes and stage times to Rerun.

    Args:
        to: A path that ends in .rrd, or a `rerun.RecordingStream`. By default the recording of
            `rerun.init`, which may go to a viewer.
        color: What the points are coloured by, as for `sg.viewer.colorize`.
    """
    rr: Any = import_extra("rerun", extra="rerun")
    color = None if color is None else options.text("color", color)
    if isinstance(to, str | os.PathLike) and disk.as_path(to).suffix.lower() == ".rrd":
        target = LineWriter(to, overwrite=overwrite).path
    elif isinstance(recording := rr.get_data_recording() if to is None else to, rr.RecordingStream):
        target = None
    else:
        raise InputError(
            f"log_rerun cannot send to {to!r}. Give it a path that ends in .rrd, or for a viewer "
            'first call rerun.init("streamgeo", spawn=True).'
        )

    def open_sink() -> Sink:
        upstream = Upstream()
        own, saved = ExitStack(), count(1)

        @cache
        def opened() -> Callable[..., None]:
            if target is None:
                return RerunLog(recording, color).add
            # Rerun's own errors would not say why a path cannot be written.
            LineWriter(target, overwrite=overwrite).finish()
            stream = rr.RecordingStream("streamgeo", recording_id=uuid.uuid4())
            own.callback(stream.disconnect)
            stream.save(target)
            log, file = RerunLog(stream, color), own.enter_context(target.open("rb"))

            def add(*parts: Any) -> None:
                log.add(*parts)
                if next(saved) % _FRAMES_A_RELEASE == 0:
                    disk.release(file.fileno())

            return add

        def save(frame: Frame) -> None:
            upstream.measure(route := route_of(frame))
            tallies = (tally for stage in route.stages for tally in stage.tallies if tally.frames)
            times = [(tally.name, tally.last_ms) for tally in tallies]
            behind.run(opened(), frame, times)

        def close(*, is_complete: bool) -> None:
            if is_complete:
                opened()
            own.close()

        behind = _Behind("rerun", close)
        return Sink(save, behind.close, behind.finish)

    return lift_sink("log_rerun", open_sink)


class _Behind:
    """Does a sink's work on a thread of its own, in order, while the chain goes on.

    A slow sink makes the chain wait, and its errors are raised by a later call.

    Args:
        close: Is called once, after the last work, with `is_complete=`.
    """

    def __init__(self, name: str, close: Callable[..., None]) -> None:
        self._thread = ThreadPoolExecutor(1, f"streamgeo {name}")
        self._pending: deque[Future[None]] = deque()
        self._close, self._lock = close, Lock()
        self._is_closed = self._has_failed = False

    def run(self, work: Callable[..., None], *args: Any) -> None:
        def unless_failed() -> None:
            if not self._has_failed:
                self._has_failed = True
                work(*args)
                self._has_failed = False

        with self._lock:
            while self._pending and (
                len(self._pending) >= _FRAMES_BEHIND or self._pending[0].done()
            ):
                self._pending.popleft().result()
            if self._is_closed:
                return
            try:
                self._pending.append(self._thread.submit(unless_failed))
            except RuntimeError:  # Once Python is exiting, no thread takes work.
                self._thread.shutdown()
                work(*args)

    def finish(self) -> None:
        self.close(None, is_complete=True)

    def close(self, _: BaseException | None, *, is_complete: bool = False) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            self._thread.shutdown()
            self._close(is_complete=is_complete and not self._has_failed)
            for future in self._pending:
                future.result()
