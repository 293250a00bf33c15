import numpy as np
import pytest
import reactivex
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import ops

START_NS = 1_700_000_000 * 10**9
TIMES_NS = START_NS + np.arange(-1, 4) * 50_000_000


def pose_at(time_ns):
    """Driving at 20 m/s while turning at 1 rad/s, far out in map coordinates."""
    seconds = (time_ns - START_NS) / 1e9
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(np.array([0, 0.6, 0.8]) * (0.3 + seconds)).as_matrix()
    pose[:3, 3] = [500_000 + 20 * seconds, 5_000_000, 0]
    return pose


def deskewed(frame, *arguments, **options):
    [result] = sg.iterate(reactivex.of(frame).pipe(ops.deskew(*arguments, **options)))
    return result


def scan(times):
    return sg.Frame(np.ones((len(times), 3)), {"time": times}, timestamp_ns=START_NS, clock="ptp")


@pytest.mark.parametrize("sampled", [False, True])
def test_a_scan_taken_on_the_move_comes_back_as_seen_from_its_start(sampled, device):
    rng = np.random.default_rng(0)
    truth, times = rng.uniform(-50, 50, (500, 3)), rng.uniform(0, 0.1, 500)
    back = np.stack(
        [np.linalg.solve(pose_at(START_NS + int(t * 1e9)), pose_at(START_NS)) for t in times]
    )
    seen = np.einsum("nij,nj->ni", back[:, :3, :3], truth) + back[:, :3, 3]
    attrs = {"time": np.float32(times), "normals": np.float32(back[:, :3, 0])}
    frame = sg.Frame(np.float32(seen), attrs, timestamp_ns=START_NS, clock="ptp").to(device)
    if sampled:
        result = deskewed(frame, [pose_at(time) for time in TIMES_NS], times_ns=TIMES_NS)
    else:
        result = deskewed(frame, pose_at)
    assert np.abs(seen - truth).max() > 3
    np.testing.assert_allclose(result.points.cpu(), truth, atol=2e-4)
    np.testing.assert_allclose(result.attrs["normals"].cpu(), 500 * [[1, 0, 0]], atol=1e-5)


def test_empty_and_instantaneous_scans_pass():
    assert len(deskewed(sg.Frame([]), pose_at)) == 0
    np.testing.assert_allclose(deskewed(scan([0.0, 0.0]), pose_at).points, 1, atol=1e-8)


def test_what_cannot_be_deskewed_is_named():
    poses = [pose_at(time) for time in TIMES_NS]
    with pytest.raises(sg.InputError, match="span every scan"):
        deskewed(scan([0, 0.3]), poses, times_ns=TIMES_NS)
    with pytest.raises(sg.InputError, match="lacks"):
        deskewed(sg.Frame([[1, 2, 3]]), pose_at)
    with pytest.raises(sg.InputError, match="seconds after"):
        deskewed(scan([0, 1e8]), pose_at)
    with pytest.raises(sg.InputError, match="times_ns"):
        ops.deskew(poses)
    with pytest.raises(sg.InputError, match="whole numbers"):
        ops.deskew(poses, times_ns=TIMES_NS / 1e9)
    with pytest.raises(sg.InputError, match="rise"):
        ops.deskew(poses, times_ns=TIMES_NS[::-1])
    with pytest.raises(sg.InputError, match="rigid"):
        ops.deskew(np.transpose(poses, (0, 2, 1)), times_ns=TIMES_NS)
