"""ROS depth images: compressed, in floats, and through each field of CameraInfo."""

import struct
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from streamgeo_drivers import from_depth_image

import streamgeo as sg
from tests.drivers import bags
from tests.drivers.helpers import assert_same_points, encode_rvl, replayed

HEADER = SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0), frame_id="camera")
K = np.array([[30, 0, 15.5], [0, 28, 11.5], [0, 0, 1]])
WALL = np.full((24, 32), 2500, np.uint16)


def image(pixels):
    return SimpleNamespace(
        header=HEADER,
        encoding="16UC1" if pixels.dtype == np.uint16 else "32FC1",
        height=len(pixels),
        width=pixels.shape[1],
        step=pixels[0].nbytes,
        is_bigendian=0,
        data=pixels.tobytes(),
    )


def camera_info(window=(0, 0, 0, 0), **changes):
    roi = dict(zip(("x_offset", "y_offset", "width", "height"), window, strict=True))
    fields = {"height": 24, "width": 32, "distortion_model": "plumb_bob", "d": np.zeros(5)}
    fields |= {"k": K.ravel(), "r": np.eye(3).ravel(), "p": np.c_[K, np.zeros(3)].ravel()}
    fields |= {"binning_x": 0, "binning_y": 0, "roi": SimpleNamespace(**roi, do_rectify=False)}
    return SimpleNamespace(**fields | changes)


def png(pixels):
    return imageio.imwrite("<bytes>", pixels, extension=".png")


def compressed(encoding, method, pixels, terms=(0, 0)):
    body = encode_rvl(pixels) if method == "rvl" else png(pixels)
    data = struct.pack("<iff", 0, *terms) + body
    return SimpleNamespace(header=HEADER, format=f"{encoding}; compressedDepth {method}", data=data)


@given(st.sampled_from(["png", "rvl", ""]), st.sampled_from([0, 0.1, 0.9, 1]), st.integers(0, 99))
def test_compressed_steps_come_back_exactly(method, holes, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(1, 65535, (24, 32), np.uint16) * (rng.random((24, 32)) >= holes)
    frame = from_depth_image(compressed("16UC1", method, pixels), camera_info())
    np.testing.assert_array_equal(frame.depth, pixels)


@pytest.mark.parametrize("method", ["png", "rvl"])
def test_compressed_floats_are_inverse_depth(method):
    metres = np.linspace(0.5, 9, 768).reshape(24, 32)
    terms = 100 * 101, 1 - 100 * 101 / 10  # The transport's defaults: 100 steps, and 10 m.
    steps = (terms[0] / metres + terms[1]).astype(np.uint16)
    steps[0] = 0
    frame = from_depth_image(compressed("32FC1", method, steps, terms), camera_info())
    np.testing.assert_allclose(frame.points[:, 2], metres[1:].ravel(), rtol=1e-3)


@pytest.mark.parametrize("method", ["png", "rvl"])
def test_a_cut_compressed_image_is_named(method):
    message = compressed("16UC1", method, WALL)
    message.data = message.data[:50]
    with pytest.raises(sg.InputError, match=f"{method}' image cannot be decoded"):
        from_depth_image(message, camera_info())


def test_a_compressed_topic_finds_its_camera_info_and_yields_to_its_raw_twin(sdk, tmp_path):
    sdk("rosbags")
    store = bags.ros1_types()
    header, roi = bags.header(store), bags.make(store, "sensor_msgs/RegionOfInterest", *[0] * 5)
    lens = list(vars(camera_info()).values())[:-1]
    data = np.frombuffer(compressed("16UC1", "png", WALL).data, np.uint8)
    packed = header, "16UC1; compressedDepth png", data
    raw = header, 24, 32, "16UC1", 0, 64, (2 * WALL).view(np.uint8).ravel()
    messages = [
        ("/d/camera_info", bags.make(store, "sensor_msgs/CameraInfo", header, *lens, roi)),
        ("/d/image/compressedDepth", bags.make(store, "sensor_msgs/CompressedImage", *packed)),
        ("/d/image", bags.make(store, "sensor_msgs/Image", *raw)),
    ]
    for count, metres in ((2, 2.5), (3, 5)):
        [frame] = replayed(bags.write_ros1(tmp_path / f"{count}.bag", store, messages[:count]))
        assert frame.points[:, 2].tolist() == pytest.approx(768 * [metres])


def test_a_real_compressed_image_without_camera_info(data, sdk):
    sdk("rosbags")
    path = data / "sensors/ros/spot_compressed_depth.bag"
    with pytest.raises(sg.InputError, match="intrinsics="):
        sg.replay(path)
    [frame] = replayed(path, intrinsics=(215, 215, 212, 120))
    raw = path.read_bytes()
    np.testing.assert_array_equal(frame.depth, imageio.imread(raw[raw.index(b"\x89PNG") :]))


def test_floats_keep_their_camera_and_are_never_rounded():
    steps = np.random.default_rng(0).integers(0, 9000, (24, 32), np.uint16)
    whole, same = (
        from_depth_image(image(pixels), camera_info())
        for pixels in (steps, np.float32(steps / 1e3))
    )
    assert_same_points([same], [whole])
    np.testing.assert_array_equal(same.depth, steps)
    metres = np.float32(steps / 97 + 0.1)
    metres[0, :4] = np.nan, np.inf, -np.inf, 0
    fine = from_depth_image(image(metres), camera_info())
    assert fine.sensor == same.sensor == whole.sensor
    rows, columns = np.divmod(np.arange(4, 768), 32)
    projected = fine.points.numpy() @ K.T
    np.testing.assert_array_equal(fine.points[:, 2], metres[rows, columns])
    np.testing.assert_allclose(projected[:, :2] / projected[:, 2:], np.c_[columns, rows], atol=1e-4)


def test_from_depth_takes_four_numbers_or_a_matrix():
    expected = from_depth_image(image(WALL), camera_info())
    for lens in ((30, 28, 15.5, 11.5), K):
        assert_same_points([sg.from_depth(d, lens) for d in (WALL, WALL / 1000)], 2 * [expected])
    for wrong in ((30, 28), "camera.json", K.T, None):
        with pytest.raises(sg.InputError, match="fx, fy, cx, cy"):
            sg.from_depth(WALL, wrong)
    with pytest.raises(sg.InputError, match="millimetres"):
        sg.from_depth(WALL + np.eye(24, 32), K)


@pytest.mark.parametrize("rectified", [False, True])
def test_a_cut_and_binned_image_gives_the_points_of_its_pixels(rectified):
    whole = from_depth_image(image(WALL), camera_info()).points.reshape(24, 32, 3)
    info = camera_info((4, 3, 20, 12), binning_x=2, binning_y=3)
    part = from_depth_image(image(WALL[3:15:3, 4:24:2]), info, rectified=rectified)
    np.testing.assert_allclose(part.points, whole[3:15:3, 4:24:2].reshape(-1, 3), atol=1e-6)


def test_rectified_points_project_back_through_r_and_p():
    turn = Rotation.from_rotvec([0.02, -0.05, 0.01]).as_matrix()
    p = np.array([[35, 0, 16, -35 * 0.12], [0, 35, 12, 0], [0, 0, 1, 0]])
    info = camera_info(r=turn.ravel(), p=p.ravel(), d=np.full(5, 0.1))
    frame = from_depth_image(image(WALL), info, rectified=True)
    projected = np.c_[frame.points.numpy() @ turn.T, np.ones(768)] @ p.T
    rows, columns = np.divmod(np.arange(768), 32)
    np.testing.assert_allclose(projected / 2.5, np.c_[columns, rows, np.ones(768)], atol=1e-4)
    np.testing.assert_allclose(turn @ frame.sensor.viewpoint, [0.12, 0, 0], atol=1e-9)


def test_a_fisheye_without_coefficients_is_no_pinhole():
    info = camera_info(distortion_model="equidistant", d=np.zeros(4))
    x, y, z = from_depth_image(image(WALL), info).points[0].tolist()
    assert np.arctan2(np.hypot(x, y), z) == pytest.approx(np.hypot(15.5 / 30, 11.5 / 28))


def test_an_uncalibrated_camera_is_named():
    with pytest.raises(sg.InputError, match="uncalibrated"):
        from_depth_image(image(WALL), camera_info(k=np.zeros(9)))
