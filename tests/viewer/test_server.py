import io
import os
import socket
import threading
from contextlib import closing
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import imageio.v3 as iio
import numpy as np
import psutil
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import ops
from streamgeo.viewer.page import Page
from tests.stream.helpers import eventually
from tests.viewer import browser

HOSTILE = '<img src=x onerror="document.title=1">'


@pytest.fixture
def viewer(sdk, capsys):
    sdk("viser")
    with sg.viewer.Viewer(port=0) as viewer:
        yield viewer
    assert capsys.readouterr().out == ""


def record(path, count):
    """A noisy red sheet in map coordinates, which is one object."""
    rng = np.random.default_rng(0)
    with sg.io.RecordingWriter(path) as writer:
        for n in range(count):
            points = rng.random((1500, 3)) * (1, 1, 0.02) + (5e5, 4e6, 0)
            attrs = {"colors": np.tile(np.uint8([255, 0, 0]), (1500, 1))}
            writer.write(sg.Frame(points, attrs, sequence=100 + n, label=HOSTILE))
    return path


def test_the_page_in_chromium(viewer, sdk, tmp_path, caplog):
    sdk("playwright")
    if not browser.chromium() and not os.environ.get("STREAMGEO_REQUIRE_SDKS"):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import expect

    def labelled(frame):
        answer = sg.Prediction(HOSTILE, torch.ones(1), (HOSTILE,))
        frame = frame.with_attrs(object=np.zeros(len(frame), int))
        return frame.replace(object_predictions=(answer,))

    def share_of(page, color):
        shot = page.screenshot(clip={"x": 0, "y": 200, "width": 480, "height": 300})
        return (np.abs(iio.imread(io.BytesIO(shot))[..., :3] - np.array(color)) < 60).all(2).mean()

    def until(condition):
        assert any(condition() for _ in range(100))

    chain = ops.denoise(), ops.persistence(), ops.lift(HOSTILE, labelled), ops.view(viewer)
    running = sg.play(record(tmp_path / "r.zarr", 4), 100).pipe(*chain).subscribe()
    expect.set_options(timeout=90_000)
    try:
        with browser.opened(viewer.url, 800, 600) as page:
            expect(frame := page.get_by_role("row").filter(has_text="frame")).to_have_text(
                "frame103"
            )
            expect(page.get_by_role("cell", name=HOSTILE)).to_have_count(2)
            expect(page.get_by_role("cell", name="denoise", exact=True)).to_be_attached()
            expect(page.get_by_role("img", name="Persistence diagram")).to_be_attached()

            page.get_by_role("combobox").or_(page.get_by_label("Colour by")).first.click()
            page.get_by_role("option", name="colors").click()
            until(lambda: share_of(page, (255, 0, 0)) > 0.02)
            both, lines = share_of(page, (255, 0, 0)), share_of(page, (70, 70, 70))
            page.get_by_label("Raw beside").click()
            until(lambda: 0.3 * both < share_of(page, (255, 0, 0)) < 0.7 * both)
            page.get_by_label("Graph edges").click()
            until(lambda: share_of(page, (70, 70, 70)) > lines + 0.003)

            page.get_by_role("slider").first.press("Home")
            expect(frame).to_have_text("frame100")
            page.get_by_role("button", name="Play").click()
            expect(frame).to_have_text("frame103")
            assert page.locator("img[src=x]").count() == 0
            assert all(
                url.removeprefix("blob:").startswith(viewer.url.partition("?")[0])
                for url in page.asked
            )
    finally:
        running.dispose()
    assert "could not draw" not in caplog.text


def test_only_the_holder_of_the_token_gets_the_page_and_the_frames(viewer, sdk):
    connect, errors = sdk("websockets.sync.client").connect, sdk("websockets.exceptions")
    port, token = urlsplit(viewer.url).port, viewer.url.partition("?token=")[2]
    sockets = [c for c in psutil.net_connections() if c.status == "LISTEN"]
    assert [c.laddr.ip for c in sockets if c.laddr.port == port] == ["127.0.0.1"]
    options = {"subprotocols": [f"viser-v{sdk('viser').__version__}"], "proxy": None}
    fetch = build_opener(ProxyHandler({})).open
    assert len(token) >= 32 and b"<html" in fetch(viewer.url).read()
    with connect(f"ws://127.0.0.1:{port}/{token}", **options) as own:
        assert own.recv(30)
    for path in ("", "index.html", "?token=", f"?token={token[:-1]}", f"{token[1:]}/", "%C3%A9"):
        with pytest.raises(HTTPError, match="403"):
            fetch(f"http://127.0.0.1:{port}/{path}")
        with pytest.raises(errors.InvalidStatus, match="403"):
            connect(f"ws://127.0.0.1:{port}/{path}", **options)
    assert viewer._server.request_share_url.__module__ == "streamgeo.viewer.hosting"


def test_frames_pass_while_drawing_is_stuck(viewer, monkeypatch):
    entered, release, drawn = threading.Event(), threading.Event(), []

    def stuck(_, frame, raw):
        entered.set()
        release.wait(60)
        drawn.append(frame.sequence)

    monkeypatch.setattr(Page, "draw", stuck)
    monkeypatch.setattr(viewer._server, "get_clients", lambda: {0: None})
    frames = [sg.Frame(np.ones((5, 3)), sequence=n) for n in range(200)]
    viewer.show(frames[0])
    assert entered.wait(30)
    passed = reactivex.from_iterable(frames).pipe(ops.view(viewer))
    assert [frame.sequence for frame in passed] == [frame.sequence for frame in frames]
    assert drawn == []
    release.set()
    eventually(lambda: drawn == [0, 199])


def test_the_operators_own_server_lasts_as_long_as_the_stream(sdk, caplog):
    sdk("viser")
    caplog.set_level("INFO", "streamgeo")
    for _ in sg.iterate(reactivex.just(sg.Frame([])).pipe(ops.view(port=0))):
        address = "127.0.0.1", urlsplit(caplog.records[-1].getMessage().split()[-1]).port
        socket.create_connection(address).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_a_capture_of_unknown_length_can_be_scrubbed(viewer, tmp_path, monkeypatch):
    def read_capture(path):
        yield from (sg.Frame([], sequence=n) for n in range(3))

    for module in ("drivers.plugins", "sources.player"):
        monkeypatch.setattr(f"streamgeo.stream.{module}.capture_reader", lambda _: read_capture)
    with closing(sg.iterate(sg.play(tmp_path, 100).pipe(ops.view(viewer)))) as frames:
        assert [next(frames).sequence for _ in range(3)] == [0, 1, 2]
        playhead = viewer._page.playhead
        playhead.seek(1)
        assert next(frames).sequence == 1
        playhead.toggle()
        assert next(frames).sequence == 2

        def play_again():
            eventually(lambda: not playhead.playing)
            playhead.toggle()

        threading.Thread(target=play_again).start()
        assert next(frames).sequence == 0 and playhead.count == 3
