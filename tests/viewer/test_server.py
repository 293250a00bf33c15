import socket
import threading
from contextlib import closing
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest
import reactivex

import streamgeo as sg
from streamgeo import ops
from streamgeo.viewer.page import Page
from tests.stream.helpers import eventually


@pytest.fixture
def viewer(sdk, capsys):
    sdk("viser")
    with sg.viewer.Viewer(port=0) as viewer:
        yield viewer
    assert capsys.readouterr().out == ""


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

    def stuck(_, shot):
        entered.set()
        release.wait(60)
        drawn.append(shot.frame.sequence)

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

    for module in ("sources.player", "drivers.plugins"):
        monkeypatch.setattr(f"streamgeo.stream.{module}.capture_reader", lambda _: read_capture)
    with closing(sg.iterate(sg.play(tmp_path, 100).pipe(ops.view(viewer)))) as frames:
        assert [next(frames).sequence for _ in range(3)] == [0, 1, 2]
        playhead = viewer._page.playback.playhead
        playhead.seek(1)
        assert next(frames).sequence == 1
        playhead.toggle()
        assert next(frames).sequence == 2

        def play_again():
            eventually(lambda: not playhead.playing)
            playhead.toggle()

        threading.Thread(target=play_again).start()
        assert next(frames).sequence == 0 and playhead.count == 3


def test_playback_stops_before_a_damaged_frame_and_can_go_past_it(viewer, tmp_path):
    for number in range(3):
        sg.write(tmp_path / f"{number}.ply", np.ones((5, 3)))
    (tmp_path / "1.ply").write_text("ply")
    seen = []
    running = sg.play(tmp_path, 100).pipe(ops.view(viewer)).subscribe(seen.append)
    eventually(lambda: seen and viewer._page.playback.playhead.problem)
    playhead = viewer._page.playback.playhead
    assert "1.ply" in playhead.problem and len(seen) == 1
    playhead.toggle()
    eventually(lambda: [frame.sequence for frame in seen] == [0, 2])
    running.dispose()


def test_a_misspelt_colour_is_an_error(sdk):
    sdk("viser")
    frames = reactivex.just(sg.Frame(np.ones((5, 3))))
    with pytest.raises(sg.InputError, match="mean 'height'"):
        sg.run(frames.pipe(ops.view(port=0, color="hieght")))
