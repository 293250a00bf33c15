"""The page in chromium. One browser and one server do for all, since they are slow to start."""

import io
import os
from contextlib import contextmanager

import imageio.v3 as iio
import numpy as np
import pytest

import streamgeo as sg
from streamgeo import ops
from tests.stream.helpers import eventually
from tests.viewer import browser
from tests.viewer.obstacles import CENTERS, HOSTILE, tracked

RED, BLUE = (255, 0, 0), (0, 0, 255)
GO_TO = ".mantine-TextInput-input:visible"


@pytest.fixture(scope="module")
def viewer(sdk):
    sdk("viser")
    with sg.viewer.Viewer(port=0, effort=1) as viewer:
        yield viewer


@pytest.fixture(scope="module")
def opened(viewer, sdk):
    sdk("playwright.sync_api").expect.set_options(timeout=60_000)
    if not browser.chromium() and not os.environ.get("STREAMGEO_REQUIRE_SDKS"):
        pytest.skip("chromium is not installed")
    with browser.opened(viewer.url, 800, 520) as page:
        page.add_style_tag(content=".mantine-Notifications-root { display: none }")
        yield page


@pytest.fixture
def page(opened, viewer, caplog):
    yield opened
    assert not [one for one in caplog.get_records("call") if "could not draw" in one.message]
    assert opened.locator("img[src=x]").count() == 0
    own = viewer.url.partition("?")[0]
    assert all(url.removeprefix("blob:").startswith(own) for url in opened.asked)


def says(page, *texts):
    from playwright.sync_api import expect

    for text in texts:
        expect(page.locator("body")).to_contain_text(text)


def pick(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option, exact=True).click()


def shows(page, condition):
    """Wait until `condition` holds of a function that gives the (H, W) pixels of a colour."""
    for _ in range(60):
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": 470, "height": 520})
        rgb = iio.imread(io.BytesIO(shot))[..., :3].astype(int)
        if condition(lambda color, rgb=rgb: (abs(rgb - color) < 40).all(axis=2)):
            return
    pytest.fail("the picture never came")


def sheet(color, at=(0, 0, 0), **fields):
    points = np.random.default_rng(0).random((2000, 3)) * (1, 1, 0.02) + at
    return sg.Frame(points, {"colors": np.tile(np.uint8(color), (2000, 1))}, **fields)


@contextmanager
def playing(viewer, path, **options):
    running = sg.play(path, **options).pipe(ops.view(viewer)).subscribe()
    try:
        yield
    finally:
        running.dispose()


def test_the_position_is_that_of_the_picture(page, viewer, tmp_path, monkeypatch):
    def read_capture(path):
        yield from (sg.Frame([], sequence=100 + n, label=HOSTILE) for n in range(40))
        raise sg.FormatError(f"{HOSTILE} is cut short.")

    for module in ("sources.player", "drivers.plugins"):
        monkeypatch.setattr(f"streamgeo.stream.{module}.capture_reader", lambda _: read_capture)
    with playing(viewer, tmp_path / "<b>drive.pcap", speed=0.2):
        says(page, "<b>drive.pcap", "(41 frames)", "Pause", f"label{HOSTILE}")
        page.locator(GO_TO).press_sequentially("20")
        says(page, "position 20 of", "frame120", "Play")
        page.locator(GO_TO).fill("999")
        says(page, "position 39 of 0 to 39", "frame139", f"cannot be read. {HOSTILE} is cut short")
        page.get_by_role("slider").first.press("Home")
        says(page, "position 0 of", "frame100")


def test_raw_and_denoised_share_one_place_even_on_a_far_tile(page, viewer):
    raw, denoised = sheet(RED, (5e5, 4e6, 2980)), sheet(BLUE, (5e5, 4e6, 2980.003))
    viewer.show(denoised.replace(noise=0.0042), raw)
    says(page, "noise4.20 mm")

    def is_wiped(of):
        red, blue = (of(color).nonzero()[1] for color in (RED, BLUE))
        return min(len(red), len(blue)) > 2000 and np.percentile(red, 95) < np.percentile(blue, 5)

    shows(page, is_wiped)
    page.get_by_role("button", name="Flip").click()
    shows(page, lambda of: of(BLUE).any() and not of(RED).any())
    pick(page, "Colour by", "moved")
    says(page, "moved (mm)3")
    viewer.show(sheet(RED))
    shows(page, lambda of: of(RED).sum() > 4000)


def test_objects_are_counted_filtered_labelled_and_chosen(page, viewer):
    def labels():
        return sorted(node.text for node in viewer._page._scene._labels)

    for sequence in range(3):
        viewer.show(tracked(sequence))
    says(page, "2 car", f"1 {HOSTILE}", "Path and map")
    eventually(lambda: {"car #7, 2.0 m/s", "car #8"} <= set(labels()))
    camera, width, height = viewer._page._scene.window()
    page.mouse.click(*camera.project(CENTERS, width, height)[0][1])
    says(page, "chosencar #8", "2.00 x 1.00 x 1.00 m")
    pick(page, "Objects", "(moving)")
    eventually(lambda: labels() == ["car #7, 2.0 m/s"])


def test_one_stl_file_shows_its_faces_and_no_playback(page, viewer, tmp_path):
    sg.write_mesh(tmp_path / "plate.stl", sg.Mesh(np.eye(3), [[0, 1, 2]]))
    with playing(viewer, tmp_path / "plate.stl"):
        says(page, "plate.stl", "faces1")
        shows(page, lambda of: (~of((255, 255, 255))).mean() > 0.05)
        assert page.locator(GO_TO).count() == 0


def test_the_page_says_when_its_server_has_gone(page, viewer):
    assert page.get_by_text("Disconnected:").count() == 0
    viewer.close()
    says(page, "Disconnected: streamgeo has stopped")
