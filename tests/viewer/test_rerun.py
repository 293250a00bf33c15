"""What `ops.log_rerun` saves, read back by Rerun's own reader."""

from collections import defaultdict

import numpy as np
import pytest
import reactivex

import streamgeo as sg
from streamgeo import ops
from tests.viewer.obstacles import CENTERS, HOSTILE, SIZE, VELOCITY, tracked


@pytest.fixture
def logged(sdk, tmp_path):
    """Gives each entity's values by column, with a row for each time that they were logged."""

    def log(frames):
        sdk("rerun").set_strict_mode(True)
        chain = ops.lift(f"a/{HOSTILE}", lambda frame: frame), ops.log_rerun(tmp_path / "a.rrd")
        sg.run(reactivex.from_iterable(frames).pipe(*chain))
        chunks = sdk("rerun.chunk").RrdReader(tmp_path / "a.rrd").stream()
        rows = []
        for chunk in chunks:
            batch = chunk.to_record_batch()
            batch = batch.select([n for n in batch.column_names if ":" in n or n == "frame"])
            rows += [(chunk.entity_path, row) for row in batch.to_pylist()]
        found = defaultdict(lambda: defaultdict(list))
        # The file's chunks are in no order.
        for path, row in sorted(rows, key=lambda pair: pair[1].get("frame", -1)):
            for name, value in row.items():
                if ":" in name and value:
                    found[path][name.rpartition(":")[2]].append(value)
        return found

    return log


def test_clouds_poses_boxes_and_times_arrive(logged):
    found = logged([tracked(1), tracked(2), sg.Frame([], sequence=3)])
    assert np.array_equal(found["/world/frame/points"]["positions"][1], tracked().points)
    assert found["/world/frame"]["translation"][:2] == [[[1, 0, 0]], [[2, 0, 0]]]
    boxes = found["/world/frame/boxes"]
    assert np.allclose(boxes["centers"], CENTERS) and np.allclose(boxes["half_sizes"], SIZE / 2)
    assert boxes["labels"][0] == ["car #7, 2.0 m/s", "car #8", f"{HOSTILE} #9"]
    assert boxes["colors"][0][0] == 0x0072B2FF
    assert boxes["is_recursive"] == [[False]]  # The empty frame clears them.
    assert np.allclose(found["/world/frame/velocities"]["vectors"], VELOCITY)
    [stage] = [path for path in found if path.startswith("/stage_ms/")]
    assert stage.startswith(r"/stage_ms/0_a\/") and len(found[stage]["scalars"]) == 3


def test_a_depth_frame_arrives_as_an_image_in_metres(logged):
    lens = sg.Intrinsics(width=4, height=3, fx=5, fy=5, cx=1.5, cy=1)
    depth = np.arange(1000, 1012, dtype=np.uint16).reshape(3, 4)
    frame = sg.from_depth(depth, lens)
    image = logged([frame, frame.replace(depth=None)])["/world/frame/sensor/camera/depth"]
    for kind, [data], [steps] in zip("Hf", image["buffer"], image["meter"], strict=True):
        assert np.allclose(np.frombuffer(bytes(data), kind) / steps, depth.ravel() / 1000)


def test_a_pose_that_stands_is_logged_again_only_after_a_while_or_a_jump_back(logged):
    frames = [tracked().replace(sequence=number) for number in (1, 2, 3, 40, 41, 7)]
    assert len(logged(frames)["/world/frame"]["translation"]) == 3


def test_map_coordinates_keep_their_millimetres(logged):
    found = logged([sg.Frame(np.array([[5e5, 4e6, 0], [5e5, 4e6 + 0.001, 0]]))])
    assert np.ptp(found["/world/frame/points"]["positions"]) == pytest.approx(0.001)
    assert "4000000.0" in found["/origin"]["text"][0][0]


def test_a_target_that_is_taken_or_unknown_is_refused(sdk, tmp_path):
    sdk("rerun")
    (tmp_path / "a.rrd").touch()
    with pytest.raises(sg.ExistingFileError):
        ops.log_rerun(tmp_path / "a.rrd")
    with pytest.raises(sg.InputError, match=r"rerun\.init"):
        ops.log_rerun(tmp_path / "a.txt")
