"""Joining the streams of several sensors."""

from collections.abc import Sequence
from functools import partial

from numpy.typing import ArrayLike
from reactivex import Observable
from reactivex.disposable import CompositeDisposable

from streamgeo import geometry
from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.geometry.merging import merge_frames
from streamgeo.ops.factories import factory
from streamgeo.ops.flow.queues import queue
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.operator import Observer, Operator, Scheduler, Subscription
from streamgeo.stream.runtime.pairing import BUFFERED_FRAMES, matches
from streamgeo.stream.runtime.route import Parcel, route_of
from streamgeo.stream.runtime.stages import Stage
from streamgeo.stream.runtime.threads import collect, emit, put_parcel


@factory
def synchronize(
    *others: Observable[Frame],
    tolerance: float = 0.05,
    extrinsics: Sequence[ArrayLike | None] | None = None,
    merge: bool = False,
    by: str = "timestamp",
) -> Operator:
    """Emit each frame in a tuple with the frame of each of `others` that is nearest in time.

    A frame without such partners is skipped, and a partner may serve twice, so pipe the slowest
    sensor. The result ends when one of the streams has.

    Args:
        tolerance: The largest difference in time, in seconds.
        extrinsics: For each of `others`, the (4, 4) matrix from its points' coordinates to those
            of the piped stream, or None to leave it as it is.
        merge: Emit one frame with all the points, in which `attrs["source"]` numbers the streams.
        by: "timestamp", which refuses frames of unlike clocks, or "arrival" at this host.
    """
    if not others or not all(isinstance(other, Observable) for other in others):
        raise InputError("synchronize needs one or more other streams, such as sg.live(camera).")
    tolerance_ns = round(options.number("tolerance", tolerance, least=0) * 1e9)
    by_arrival = options.choice("by", by, ("timestamp", "arrival")) == "arrival"
    extrinsics = [None] * len(others) if extrinsics is None else extrinsics
    if len(extrinsics) != len(others):
        raise InputError(
            f"extrinsics must be a list with a matrix or None for each of the {len(others)} other "
            f"streams, not {len(extrinsics)} items."
        )
    matrices = [None if m is None else options.affine("extrinsics", m) for m in extrinsics]

    def combine(frames: tuple[Frame, ...]) -> Parcel:
        lead, *rest = frames
        target = lead.sensor.coordinate_frame
        placed = [
            frame if matrix is None else geometry.transform(frame, matrix, coordinate_frame=target)
            for frame, matrix in zip(rest, matrices, strict=True)
        ]
        return Parcel(merge_frames([lead, *placed]) if merge else (lead, *placed), route_of(frames))

    def connect(
        stage: Stage, frames: Observable[Frame], observer: Observer, scheduler: Scheduler
    ) -> Subscription:
        leader: Channel[Parcel] = Channel(BUFFERED_FRAMES, "auto", stage.tally("synchronize"))
        rest: list[Channel[Parcel]] = [Channel(BUFFERED_FRAMES, "auto") for _ in others]
        results = map(combine, matches(leader, rest, tolerance_ns, by_arrival))

        def pair(pairs: Observer, _: Scheduler = None) -> Subscription:
            return CompositeDisposable(
                emit("synchronize", results, pairs, leader),
                *(
                    collect(stream, channel, partial(put_parcel, channel, stage))
                    for stream, channel in zip((frames, *others), (leader, *rest), strict=True)
                ),
            )

        # Behind a queue, a slow chain skips old results and never lets the inputs back up.
        return queue().connect(stage, Observable(pair), observer, scheduler)

    return Operator("synchronize", connect, memory=None)
