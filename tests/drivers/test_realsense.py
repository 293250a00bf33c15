import time
from contextlib import closing

import imageio.v3 as imageio
import numpy as np
import pytest
from reactivex import operators
from streamgeo_drivers import RealSense
from streamgeo_drivers.realsense import playback

import streamgeo as sg
from streamgeo.stream import check_source
from tests.drivers.helpers import replayed

D435 = (617.25, 617.5486, 317.3921, 245.9802)


@pytest.fixture(scope="module")
def rs(sdk):
    return sdk("pyrealsense2")


@pytest.fixture(scope="module")
def room(data):
    return [
        imageio.imread(path)
        for path in sorted((data / "sensors/depth/d435_room_fixed").rglob("*.png"))
    ]


class Camera:
    """The SDK's software device, in the part of a D435 that sends `images` in turn."""

    def __init__(self, rs, images, *, lens=D435, unit=0.001, color=None, k1=0.0):
        self.rs, self.images, self.unit, self.color, self.sent = rs, images, unit, color, 0
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, "123")
        self.lens = rs.intrinsics()
        self.lens.height, self.lens.width = images[0].shape
        self.lens.fx, self.lens.fy, self.lens.ppx, self.lens.ppy = lens
        self.lens.model, self.lens.coeffs = rs.distortion.brown_conrady, [k1, 0, 0, 0, 0]
        self.depth = self._stream("Depth", rs.stream.depth, rs.format.z16, 2)
        self.depth[0].add_read_only_option(rs.option.depth_units, unit)
        if color is not None:
            self.rgb = self._stream("Color", rs.stream.color, rs.format.bgr8, 3)
            shift = rs.extrinsics()
            shift.rotation, shift.translation = np.eye(3).ravel(), [0.1, 0, 0]
            self.depth[1].register_extrinsics_to(self.rgb[1], shift)

    def _stream(self, name, kind, layout, size):
        sensor, stream = self.device.add_sensor(name), self.rs.video_stream()
        stream.type, stream.fmt, stream.bpp, stream.uid, stream.fps = kind, layout, size, size, 30
        stream.width, stream.height, stream.intrinsics = (
            self.lens.width,
            self.lens.height,
            self.lens,
        )
        return sensor, sensor.add_video_stream(stream), size

    def send(self):
        self._send(*self.depth, self.images[self.sent % len(self.images)])
        if self.color is not None:
            self._send(*self.rgb, self.color)
        self.sent += 1

    def _send(self, sensor, profile, size, pixels):
        frame = self.rs.software_video_frame()
        frame.bpp, frame.stride, frame.depth_units = size, size * self.lens.width, self.unit
        frame.profile, frame.pixels = profile.as_video_stream_profile(), pixels
        frame.frame_number, frame.timestamp = self.sent, 1000 + 33.25 * self.sent
        frame.domain = self.rs.timestamp_domain.hardware_clock
        sensor.on_video_frame(frame)

    def source(self, **options):
        """A driver for which the camera takes a picture at each read."""
        camera = self

        class Triggered(RealSense):
            def read(self, timeout):
                camera.send()
                return super().read(timeout)

        return Triggered(sdk_device=self.device, **{"warmup": 0, **options})

    def frames(self, count, **options):
        with closing(self.source(**options)) as source:
            source.open()
            return [source.read(5) for _ in range(count)]


def test_a_hundred_held_frames_all_arrive_unchanged(rs, room):
    frames = Camera(rs, [image[::2, ::2].copy() for image in room]).frames(100)
    for number, frame in enumerate(frames):
        assert (frame.sequence, frame.timestamp_ns) == (number, 10**9 + 33_250_000 * number)
        np.testing.assert_array_equal(frame.depth, room[number % 30][::2, ::2])
    assert frames[0].clock == "realsense-123 boot"


def test_real_frames_go_through_live_and_the_camera_reopens(rs, room):
    camera = Camera(rs, room[:1])
    source = camera.source(serial="123", width=640, height=480, rate=30, warmup=3)
    for _ in range(2):
        before = camera.sent
        [frame] = sg.iterate(sg.live(source, device="cpu").pipe(operators.take(1)))
        assert len(frame) == 307046
        assert frame.sequence >= before + 3
        np.testing.assert_allclose(
            frame.bounds, [(-1.232, -1.346, 1.407), (1.291, 0.6, 3.919)], atol=1e-3
        )
        assert not camera.depth[0].get_active_streams()
    check_source(source)


@pytest.mark.parametrize("unit", [0.001, 0.0001])
@pytest.mark.parametrize("scale", [1, 2])
def test_a_tilted_wall_is_the_same_in_any_unit_and_size_and_has_no_point_for_no_return(
    rs, unit, scale
):
    width, height, focal = 64 * scale, 48 * scale, 60.0 * scale
    slopes = (np.arange(width) - width / 2) / focal
    depth = np.tile(np.round(2 / (1 - 0.5 * slopes) / unit), (height, 1)).astype(np.uint16)
    depth[::2] = 0
    [frame] = Camera(rs, [depth], lens=(focal, focal, width / 2, height / 2), unit=unit).frames(1)
    np.testing.assert_allclose(frame.points[:, 2] - 0.5 * frame.points[:, 0], 2, atol=1e-3)
    np.testing.assert_array_equal(frame.index, np.flatnonzero(depth))


def test_distortion_comes_from_the_device(rs, room):
    camera = Camera(rs, room, k1=0.1)
    [frame] = camera.frames(1)
    for row in range(0, len(frame), 9001):
        v, u = divmod(int(frame.index[row]), 640)
        point = rs.rs2_deproject_pixel_to_point(camera.lens, [u, v], room[0][v, u] / 1000)
        np.testing.assert_allclose(frame.points[row], point, atol=1e-5)


def test_colour_is_taken_from_where_the_other_camera_sees_each_point(rs):
    rows, columns = np.mgrid[:48, :64]
    bgr = np.dstack([np.full_like(rows, 255), rows, columns]).astype(np.uint8)
    camera = Camera(rs, [np.full((48, 64), 1000, np.uint16)], lens=(60, 60, 32, 24), color=bgr)
    colors = camera.frames(3, color=True)[-1].attrs["colors"].reshape(48, 64, 3)
    # 0.1 m of baseline at 1 m is 6 pixels.
    np.testing.assert_array_equal(colors[:, :-6], bgr[:, 6:, ::-1])
    assert not colors[:, -6:].any()


def test_an_absent_camera_is_reported_at_once_with_those_present(rs):
    camera = Camera(rs, [np.ones((4, 4), np.uint16)])
    with pytest.raises(sg.SensorError, match=r"'999'.*present: .* 123"):
        sg.run(sg.live(camera.source(serial="999")))
    with pytest.raises(sg.InputError, match="4x4 at 30"):
        sg.run(sg.live(camera.source(rate=90)))
    with pytest.raises(sg.InputError, match="preset"):
        sg.run(sg.live(camera.source(preset="Best")))
    slow_to_warm = sg.ops.lift("slow", lambda frame: time.sleep(5) or frame)
    start = time.monotonic()
    with pytest.raises(sg.SensorError, match=r"not found|cannot be listed"):
        sg.run(sg.live("realsense://0").pipe(slow_to_warm))
    assert time.monotonic() - start < 4


def test_a_bag_gives_both_its_depth_frames_with_or_without_colour(rs, data):
    path = data / "sensors/depth/realsense_bag/single_depth_color_640x480.bag"
    for color in (False, True):
        frames = replayed(path, color=color)
        assert [(frame.sequence, len(frame)) for frame in frames] == [(169, 286520), (170, 286603)]
    np.testing.assert_allclose(
        frames[1].bounds, [(-1.388, -1.374, 0.341), (0.378, 1.001, 3.073)], atol=1e-3
    )
    assert all(frame.attrs["colors"].any(dim=1).float().mean() > 0.3 for frame in frames)


def test_a_bag_is_played_again_if_the_sdk_loses_its_only_colour_image(rs, data, monkeypatch):
    plays = []

    class Losing(playback.Streams):
        def __init__(self, *given):
            plays.append(given)
            super().__init__(*given)

        def __setattr__(self, name, value):
            super().__setattr__(name, None if name == "_color" and len(plays) == 1 else value)

    monkeypatch.setattr(playback, "Streams", Losing)
    path = data / "sensors/depth/realsense_bag/single_depth_color_640x480.bag"
    frames = replayed(path, color=True)
    assert len(plays) > 1
    assert [frame.sequence for frame in frames] == [169, 170]
    assert all(frame.attrs["colors"].any() for frame in frames)


@pytest.mark.parametrize("color", [False, True])
def test_a_db3_plays_without_loss_into_a_slow_chain_and_stops_midway(rs, room, tmp_path, color):
    images = [image[::4, ::4].copy() for image in room]
    camera = Camera(rs, images, unit=0.00025, color=np.full((120, 160, 3), 9, np.uint8))
    recorder = rs.recorder(str(tmp_path / "room.db3"), camera.device)
    for sensor, profile, _ in (camera.depth, camera.rgb):
        sensor.open(profile)
        sensor.start(lambda _: None)
    for _ in range(90):
        camera.send()
        time.sleep(0.011)
    for sensor, _, _ in (camera.depth, camera.rgb):
        sensor.stop()
        sensor.close()
    del recorder
    stream = sg.replay(tmp_path / "room.db3", device="cpu", color=color)
    frames = [time.sleep(0.005) or frame for frame in sg.iterate(stream)]
    np.testing.assert_array_equal([frame.depth for frame in frames], 3 * images)
    assert frames[0].sensor.intrinsics.depth_unit == 0.00025
    assert not color or all(frame.attrs["colors"].max() == 9 for frame in frames)
    assert [time.sleep(0.1) for _ in sg.iterate(stream.pipe(operators.take(2)))] == 2 * [None]


def opened_modes(rs, sensors, **options):
    """The modes that start when `sensors` each offer some (stream, width, height, rate)."""
    device = rs.software_device()
    device.register_info(rs.camera_info.serial_number, "123")
    added = [device.add_sensor(name) for name in sensors]
    for sensor, modes in zip(added, sensors.values(), strict=True):
        for number, (kind, *mode) in enumerate(modes):
            stream = rs.video_stream()
            stream.type, stream.uid = getattr(rs.stream, kind), 1 + (kind == "color")
            stream.fmt, stream.bpp = (rs.format.z16, 2) if kind == "depth" else (rs.format.rgb8, 3)
            stream.width, stream.height, stream.fps = mode
            sensor.add_video_stream(stream, number < 2)
    source = RealSense(sdk_device=device, color=True, **options)
    source.open()
    with closing(source):
        active = [p.as_video_stream_profile() for s in added for p in s.get_active_streams()]
        return [(p.width(), p.height(), p.fps()) for p in active]


@pytest.mark.parametrize(("options", "size"), [({}, (848, 480)), ({"width": 640}, (640, 480))])
def test_a_d405_takes_depth_and_colour_at_one_size(rs, options, size):
    modes = [("depth", 848, 480, 30), ("color", 1280, 720, 30)]
    modes += [("color", 848, 480, 30), ("depth", 640, 480, 30), ("color", 640, 480, 30)]
    assert opened_modes(rs, {"Stereo Module": modes}, **options) == 2 * [(*size, 30)]


def test_a_rate_that_only_depth_has_blames_colour_and_not_the_cable(rs):
    sensors = {
        "Stereo Module": [("depth", 848, 480, 30), ("depth", 848, 480, 90)],
        "RGB Camera": [("color", 1280, 720, 30)],
    }
    assert opened_modes(rs, sensors) == [(848, 480, 30), (1280, 720, 30)]
    with pytest.raises(sg.InputError, match=r"90 Hz, but no colour.*848x480 at 30\.$"):
        opened_modes(rs, sensors, rate=90)


def test_a_camera_that_is_not_found_may_be_one_that_the_sdk_dropped(rs):
    with pytest.raises(sg.SensorError, match="L515"):
        Camera(rs, [np.ones((4, 4), np.uint16)]).source(serial="f0123456").check()
