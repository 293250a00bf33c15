"""The test that a driver's author runs against the `Source` contract."""

import json
import time
from contextlib import closing

import torch

from streamgeo.core.frame import Frame
from streamgeo.core.tensors import signed_view
from streamgeo.stream.drivers.source import POLL_SECONDS, Source

# How far past its timeout a read may run: enough to decode a frame on a busy machine.
_SLACK_SECONDS = 1.0


def check_source(source: Source, *, frames: int = 20, timeout: float = 5.0) -> None:
    """Raise `AssertionError`, naming the rule, if `source` breaks the `Source` contract.

    The device, or your stand-in for it, must be sending. The source is opened twice, and each
    time `frames` frames are read and held, with at most `timeout` seconds between them. To catch
    recycled memory, ask for more frames than the SDK has buffers.
    """
    _require(isinstance(source, Source), "it needs the methods open(), read(timeout) and close()")
    for attempt in ("after open", "after close and a second open"):
        try:
            source.open()
        except Exception as error:
            raise AssertionError(f"open() failed {attempt}: {error!r}") from error
        held: list[tuple[Frame, list[torch.Tensor]]] = []
        with closing(source):
            while len(held) < frames and (frame := _next_frame(source, timeout, attempt)):
                _check_frame(frame, held[-1][0] if held else None)
                held.append((frame, [tensor.clone() for tensor in _tensors(frame)]))
        _require(bool(held), f"it ended with no frame {attempt}")
        for frame, copies in held:
            _require(
                all(map(torch.equal, _tensors(frame), copies)),
                "a frame changed after read() returned it; copy out of the SDK's buffers",
            )


def _next_frame(source: Source, timeout: float, attempt: str) -> Frame | None:
    deadline = time.monotonic() + timeout
    while (asked := time.monotonic()) < deadline:
        try:
            frame = source.read(POLL_SECONDS)
        except EOFError:
            return None
        took = time.monotonic() - asked
        _require(took < POLL_SECONDS + _SLACK_SECONDS, f"read({POLL_SECONDS}) took {took:.1f} s")
        if frame is not None:
            _require(isinstance(frame, Frame), f"read() gave a {type(frame)}, not an sg.Frame")
            return frame
    raise AssertionError(f"No frame came for {timeout:g} s {attempt}.")


def _check_frame(frame: Frame, previous: Frame | None) -> None:
    _require(bool(frame.points.isfinite().all()), "points must be finite")
    _require(not (frame.points == 0).all(dim=1).any(), "a no-return came out as a point at 0, 0, 0")
    _require(
        all(len(values) == len(frame) for values in (frame.index, *frame.attrs.values())),
        "index and every attribute need one row a point",
    )
    _require(frame.timestamp_ns is None or bool(frame.clock), "a timestamp needs a named clock")
    _require(previous is None or frame.sequence > previous.sequence, "sequence must rise")
    try:
        json.dumps(dict(frame.info))
    except TypeError as error:
        raise AssertionError(f"info must hold JSON values only: {error}") from error


def _tensors(frame: Frame) -> list[torch.Tensor]:
    tensors = (frame.points, frame.index, *frame.attrs.values(), frame.depth)
    return [signed_view(tensor).nan_to_num() for tensor in tensors if tensor is not None]


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise AssertionError(f"The source breaks the contract: {rule}.")
