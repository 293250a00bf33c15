"""Frames that a test can make again from their number, and a writer to kill."""

import multiprocessing
import os
import time

import numpy as np
import torch

import streamgeo as sg
from streamgeo.io import RecordingWriter

CAMERA = sg.Intrinsics(width=16, height=12, fx=20, fy=21, cx=7.5, cy=5.5, depth_unit=0.00025)


def numbered(number, size=None):
    """A frame made by arithmetic alone, so that it is the same under every NumPy."""
    size = number * 37 % 50 if size is None else size
    values = (np.arange(size * 3) * 7919 + number * 104729) % 10007 / 64
    return sg.Frame(
        values.reshape(-1, 3).astype(np.float32),
        {"ring": ((np.arange(size) + number) % 128).astype(np.uint16)},
        sequence=number,
        timestamp_ns=1_700_000_000_000_000_000 + number * 100,
        clock="unix",
    )


def depth_image(number=0):
    image = ((np.arange(12 * 16) * 331 + number) % 5000).astype(np.uint16).reshape(12, 16)
    image[0, :2] = 0, 65535
    return image


def every_kind():
    """What tests/fixtures/format_1.zarr holds. Never change it; a new format gets its own."""
    answer = sg.Prediction("a", torch.tensor([0.7, 0.3]), ("a", "b"))
    unknown = sg.Prediction(None, torch.tensor([0.5, 0.5], dtype=torch.float64), ("a", "b"))
    pose = np.eye(4)
    pose[:3, 3] = 0.1, 0.2, 0.3
    results = sg.Frame(
        numbered(1, 7).points.double() + 5_000_000.123456789,
        {"labels": np.arange(7), "../Odd name": np.arange(7) > 3},
        index=np.arange(7)[::-1] * 3,
        sensor=sg.Sensor(name="roof", kind="lidar", pose=pose, up=(0, 1, 1)),
        label="hall",
        info={"completeness": 0.9},
    ).replace(
        metric=torch.arange(36.0).reshape(6, 6) / 8,
        metric_attrs=("labels",),
        diagrams=(torch.tensor([[0, 1.5], [0.25, 0.5]]), torch.empty(0, 2)),
        signature=torch.arange(5.0),
        prediction=answer,
        object_predictions=(answer, unknown),
    )
    colors = (np.arange(12 * 16 * 3) % 251).astype(np.uint8).reshape(12, 16, 3)
    depth = sg.from_depth(depth_image(), CAMERA, {"colors": colors}, sequence=4)
    return [numbered(0, 0), numbered(1, 1), results, depth]


def assert_same(first, second):
    """Equal to the bit, field by field."""
    if isinstance(first, torch.Tensor):
        assert (first.dtype, first.shape) == (second.dtype, second.shape)
        if first.numel():
            assert torch.equal(*(t.cpu().flatten().view(torch.uint8) for t in (first, second)))
    elif isinstance(first, sg.Frame | sg.Prediction):
        for name in first.__dataclass_fields__.keys() - {"route"}:
            assert_same(getattr(first, name), getattr(second, name))
    elif hasattr(first, "keys"):
        assert first.keys() == second.keys()
        for name in first:
            assert_same(first[name], second[name])
    elif isinstance(first, tuple | list):
        for one, other in zip(first, second, strict=True):
            assert_same(one, other)
    else:
        assert first == second


def save(path, frames, **options):
    with RecordingWriter(path, **options) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def busy_frame(number):
    return numbered(number, number * 7919 % 40_000)


def _keep_writing(path, first, pipe):
    torch.set_num_threads(1)
    pipe.send_bytes(b"ready")
    with RecordingWriter(path, append=True) as writer:
        for number in range(first, first + 100_000):
            writer.write(busy_frame(number))
            pipe.send_bytes(repr(time.monotonic()).encode())
            time.sleep(0.005)


def kill_writer(path, seconds):
    """Kill a process `seconds` after it starts to append, and check every frame that it left.

    Returns how many it added, and the seconds from the first that it lost to the last written.
    """
    first = len(sg.Recording(path)) if path.exists() else 0
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload([__name__, "streamgeo.io.recording.writer"])
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_keep_writing, args=(path, first, theirs))
    child.start()
    theirs.close()
    ours.recv_bytes()
    time.sleep(seconds)
    assert child.is_alive()
    child.kill()
    child.join()
    written = []
    try:
        while True:
            written.append(float(ours.recv_bytes()))
    except EOFError:
        pass
    added = list(sg.Recording(path)[first:]) if path.exists() else []
    for number, frame in enumerate(added, first):
        assert_same(frame, busy_frame(number))
    lost = written[len(added) :]
    return len(added), lost[-1] - lost[0] if lost else 0.0
