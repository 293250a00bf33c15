"""Matching the frames of several streams by time."""

from collections.abc import Iterator, Sequence

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.stream.runtime.channel import Channel
from streamgeo.stream.runtime.route import Parcel

# Frames that one stream may be ahead of another, before a live one stops waiting.
BUFFERED_FRAMES = 32


def matches(
    leader: Channel[Parcel], others: Sequence[Channel[Parcel]], tolerance_ns: int, by_arrival: bool
) -> Iterator[tuple[Frame, ...]]:
    """Pair each frame of `leader` with the nearest of each of `others`, within tolerance."""
    followers = [_Follower(channel, leader, by_arrival) for channel in others]
    previous: int | None = None
    for parcel in leader:
        frame = _unpack(parcel)
        now = _time(frame, by_arrival)
        went_back, previous = previous is not None and now < previous, now
        nearest = [follower.nearest(frame, now, went_back) for follower in followers]
        found = [f for f in nearest if f and abs(_time(f, by_arrival) - now) <= tolerance_ns]
        if len(found) == len(followers):
            yield (frame, *found)
            continue
        leader.tally.dropped += 1
        if any(follower.ended_before(now) for follower in followers):
            return


class _Follower:
    """A stream that is read just far enough to have a frame on either side of the leader's."""

    def __init__(self, channel: Channel[Parcel], leader: Channel[Parcel], by_arrival: bool) -> None:
        self._channel, self._leader, self._by_arrival = channel, leader, by_arrival
        self._held: list[tuple[int, Frame]] = []
        self._went_back = False

    def nearest(self, lead: Frame, now: int, lead_went_back: bool) -> Frame | None:
        if lead_went_back and not self._went_back:
            # If the clock is shared, this stream's own jump is a few frames on.
            for _ in range(BUFFERED_FRAMES):
                if not self._advance(lead) or self._went_back:
                    break
        self._went_back = False
        while not self._held or self._held[-1][0] < now or _overflowing(self._channel):
            if not self._advance(lead) or self._went_back:
                break
        return min(self._held, key=lambda held: abs(held[0] - now), default=(0, None))[1]

    def ended_before(self, now: int) -> bool:
        return self._channel.exhausted and all(time < now for time, _ in self._held)

    def _advance(self, lead: Frame) -> bool:
        while not self._channel.wait(0.05):
            if _overflowing(self._leader) or self._leader.cancelled.is_set():
                return False
        parcel = next(self._channel, None)
        if parcel is None:
            return False
        frame = _unpack(parcel)
        if frame.clock != lead.clock and not self._by_arrival:
            raise InputError(
                f"synchronize cannot compare the clock {lead.clock!r} with the clock "
                f'{frame.clock!r}. Put the sensors on one clock, or pass by="arrival" to use the '
                "time at which frames reached this host."
            )
        time = _time(frame, self._by_arrival)
        self._went_back = bool(self._held) and time < self._held[-1][0]
        self._held = [*self._held[-1:], (time, frame)]
        return True


def _unpack(parcel: Parcel) -> Frame:
    if not isinstance(parcel.item, Frame):
        raise InputError(f"synchronize takes frames, and got {type(parcel.item).__name__}.")
    return parcel.item.replace(route=parcel.route)


def _overflowing(channel: Channel[Parcel]) -> bool:
    return channel.is_live and len(channel) >= BUFFERED_FRAMES


def _time(frame: Frame, by_arrival: bool) -> int:
    time = frame.info.get("arrival_ns") if by_arrival else frame.timestamp_ns
    if time is None:
        lacking = "arrival time, which sg.live adds" if by_arrival else "timestamp_ns"
        raise InputError(f"synchronize needs times, and frame {frame.sequence} has no {lacking}.")
    return time
