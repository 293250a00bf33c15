"""A live sensor as a stream that any number of subscribers share."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from threading import Event, Lock, Thread
from typing import Any

from reactivex import abc
from reactivex.disposable import CompositeDisposable, Disposable

from streamgeo import geometry, io
from streamgeo.core import disk, options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.kernels.devices import DeviceLike, resolve_device
from streamgeo.stream.drivers.plugins import source_from_url
from streamgeo.stream.drivers.source import Source
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.meter import Tally
from streamgeo.stream.runtime.observable import Stream
from streamgeo.stream.runtime.route import Parcel, Route
from streamgeo.stream.runtime.stages import Stage
from streamgeo.stream.runtime.threads import ThreadGroup, current_group, emit, spawn
from streamgeo.stream.sources.acquisition import capture
from streamgeo.stream.sources.recorder import Recorder
from streamgeo.stream.sources.warming import warm


@dataclass(frozen=True)
class LiveStats:
    """Counts since `live` was called. `delivered` and `dropped` add up all the subscribers.

    With one subscriber, `delivered + dropped == produced` once it has ended.
    """

    produced: int
    delivered: int
    dropped: int
    reconnections: int
    bad_packets: int


def live(
    source: Source | str,
    record: disk.PathLike | None = None,
    *,
    timeout: float | None = 5.0,
    reconnect: bool = False,
    device: DeviceLike = "auto",
    append: bool = False,
    overwrite: bool = False,
) -> "LiveStream":
    """Stream the frames of a sensor. A subscriber that is still busy gets the newest one next.

    The sensor opens with the first subscriber, once that chain's kernels are warm, and closes
    when the last has gone. Each frame's `info` has `arrival_ns`, `dropped` and `reconnections`.

    Args:
        source: A `Source`, or a URL such as "velodyne://0.0.0.0:2368".
        record: A recording that gets every frame, however slow the subscribers are. If the disk
            cannot keep up, the stream ends with an error.
        timeout: Seconds of silence before a `SensorTimeoutError`; None waits for ever.
        reconnect: After a timeout or a fault, reopen the sensor until it answers. `sequence`
            skips the outage, and the first frame after it has `info["gap_seconds"]`.
        append, overwrite: What to do if `record` exists, which is otherwise an error.
    """
    sensor = source_from_url(source) if isinstance(source, str) else source
    if not isinstance(sensor, Source) or isinstance(sensor, type):
        raise InputError(
            f"source must be a sensor such as RealSense(), with open, read and close methods, not "
            f"{source!r}. For a file, use sg.replay."
        )
    if record is not None:
        from streamgeo.io.recording.writer import check_target  # Loads zarr.

        record = check_target(record, append=append, overwrite=overwrite).absolute()
    return LiveStream(
        sensor,
        record,
        {"append": append, "overwrite": overwrite},
        math.inf if timeout is None else options.positive("timeout", timeout),
        options.flag("reconnect", reconnect),
        resolve_device(device),
    )


class LiveStream(Stream[Frame]):
    """What `live` returns: an observable with `stats`."""

    def __init__(
        self,
        source: Source,
        record: disk.PathLike | None,
        record_options: dict[str, Any],
        timeout: float,
        reconnect: bool,
        device: DeviceLike,
    ) -> None:
        super().__init__(self._subscribe_stage)
        self._source, self._timeout, self._reconnect = source, timeout, reconnect
        self._record, self._record_options, self._device = record, record_options, device
        self._guard = Lock()
        self._session: _Session | None = None
        self._tallies: set[Tally] = set()
        self._departed = Tally("")
        self._produced = self._reconnections = 0

    @property
    def stats(self) -> LiveStats:
        with self._guard:
            tallies = [self._departed, *self._tallies]
            return LiveStats(
                produced=self._produced,
                delivered=sum(tally.frames for tally in tallies),
                dropped=sum(tally.dropped for tally in tallies),
                reconnections=self._reconnections,
                bad_packets=getattr(self._source, "bad_packets", 0),
            )

    def _subscribe_stage(
        self, observer: abc.ObserverBase[Frame], _: Any = None
    ) -> abc.DisposableBase:
        stage = Stage(is_live=True)
        return stage.run(lambda: self._attach(stage, observer))

    def _attach(self, stage: Stage, observer: abc.ObserverBase[Frame]) -> abc.DisposableBase:
        mailbox: Channel[Frame] = Channel(1, "drop_oldest", stage.tally("sensor"))
        to_device, route, group = self._uploader(stage), Route((stage,)), current_group.get()
        with self._guard:
            previous = session = self._session
            if session is None or session.cancelled.is_set():
                session = self._session = _Session()
            session.subscribers.add(mailbox)
            self._tallies.add(mailbox.tally)
            if session is not previous:
                session.thread = spawn(
                    "sensor", lambda: self._serve(session, previous), session, device=True
                )

        def deliveries() -> Iterator[Parcel]:
            for frame in mailbox:
                yield Parcel(to_device(frame).with_info(dropped=mailbox.tally.dropped), route)
            # `run` waits for this thread, and so for the sensor, whichever thread disposed.
            with self._guard:
                is_closing = session.cancelled.is_set()
            if is_closing:
                session.join()

        emitting = emit("live", deliveries(), observer, mailbox)
        return CompositeDisposable(
            Disposable(lambda: self._detach(session, mailbox, group)), emitting
        )

    def _uploader(self, stage: Stage) -> Callable[[Frame], Frame]:
        if str(self._device) == "cpu":
            return lambda frame: frame.to("cpu")
        return stage.timed("upload", lambda frame: geometry.to_device(frame, self._device))

    def _detach(
        self, session: "_Session", mailbox: Channel[Frame], group: ThreadGroup | None
    ) -> None:
        with self._guard:
            mailbox.cancel()
            session.subscribers.remove(mailbox)
            self._tallies.remove(mailbox.tally)
            self._departed.frames += mailbox.tally.frames
            self._departed.dropped += mailbox.tally.dropped
            if session.subscribers:
                return
            session.cancel()
        # The sensor's thread runs no subscriber's code, so waiting for it cannot deadlock.
        session.join()
        if session.error is not None and not mailbox.failed:
            if group is None:
                raise session.error
            group.fail(session.error)

    def _serve(self, session: "_Session", previous: "_Session | None") -> None:
        try:
            if previous is not None:
                previous.join()
            getattr(self._source, "check", lambda: None)()
            warm(self._device, session.cancelled)
            self._read(session)
        except BaseException as error:
            session.error = error
        finally:
            with self._guard:
                session.cancel()
                for mailbox in session.subscribers:
                    mailbox.finish(session.error)

    def _read(self, session: "_Session") -> None:
        recorder: Recorder | None = None

        def check_recorder() -> None:
            if recorder is not None:
                recorder.check()

        frames = capture(
            self._source, self._timeout, self._reconnect, session.cancelled, check_recorder
        )
        # The sensor closes first, and does not wait for the disk.
        with ExitStack() as recording, closing(frames):
            for frame in frames:
                # Begun with the first frame, so that an absent sensor leaves no file behind.
                if recorder is None and self._record is not None:
                    recorder = recording.enter_context(closing(self._start_recorder(self._record)))
                if recorder is not None:
                    recorder.put(frame)
                with self._guard:
                    self._produced += 1
                    self._reconnections += "gap_seconds" in frame.info
                    self._departed.dropped += not session.subscribers
                    for mailbox in session.subscribers:
                        mailbox.put(frame)

    def _start_recorder(self, path: disk.PathLike) -> Recorder:
        # A later session, as after `retry`, carries the same recording on.
        given, self._record_options = self._record_options, {"append": True}
        return Recorder(lambda: io.RecordingWriter(path, **given), path)


class _Session:
    """The time from a first subscriber to the sensor's closing."""

    def __init__(self) -> None:
        self.cancelled = Event()
        self.subscribers: set[Channel[Frame]] = set()
        self.thread: Thread | None = None
        self.error: BaseException | None = None

    def cancel(self) -> None:
        self.cancelled.set()

    def join(self) -> None:
        if self.thread is not None:
            self.thread.join()
