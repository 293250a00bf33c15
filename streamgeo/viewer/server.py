"""The browser viewer, which takes frames without ever making their sender wait."""

import logging
import time
from collections.abc import Callable, Sequence
from threading import Event, Thread
from typing import Any, Self

from streamgeo.core import options
from streamgeo.core.extras import import_extra
from streamgeo.core.frame import Cloud, as_frame
from streamgeo.core.mesh import Mesh
from streamgeo.viewer import hosting
from streamgeo.viewer.meshes import drawable
from streamgeo.viewer.page import UP_AXES, Page, Shot
from streamgeo.viewer.playhead import Playhead

PORT = 8080

_MAX_RATE = 30
# Fractions of one core for drawing, beside a chain and where the picture is the whole point.
_MODEST, EAGER = 0.02, 0.5
_MAX_REST_SECONDS = 2.0
_STATUS_SECONDS = 0.5

_log = logging.getLogger("streamgeo")


def check_viewer(port: int, color: str | None, up: str | None) -> None:
    """Refuse bad options, or a missing viewer extra."""
    options.integer("port", port, least=0, most=64000)
    if color is not None:
        options.text("color", color)
    if up is not None:
        options.choice("up", up, UP_AXES)
    import_extra("viser", extra="viewer")


class Viewer:
    """A page on 127.0.0.1 that shows the latest frame. Close it, or use it in a `with` block.

    Args:
        port: If it is taken, the next free one is used; 0 picks any.
        color: What points are first coloured by: as for `colorize`, or "moved" after a denoiser.
            The first frame must have it.
        up: "+x", "-x", "+y" and so on, in place of each frame's own up axis.
        effort: The fraction of one core that drawing may take. Sending costs about as much again.
        quiet: Do not log the address as a warning, since you will show `url` yourself.

    Attributes:
        url: The page's address, with the random token that lets a browser in.
        drawn: How many times it has been drawn. With no browser on it, it is not.
    """

    def __init__(
        self,
        *,
        port: int = PORT,
        color: str | None = None,
        up: str | None = None,
        effort: float = _MODEST,
        quiet: bool = False,
    ) -> None:
        check_viewer(port, color, up)
        self._effort = options.number("effort", effort, least=0.001, most=1)
        self.drawn = 0
        self._stages: Callable[[], Sequence[Any]] = tuple
        self._newest: Shot | None = None
        self._unchecked_color, self._notice, self._is_streaming = color, "", False
        self._changed, self._urgent, self._is_closed = Event(), Event(), False
        self._server, self.url = hosting.start(port)
        self._page = Page(self._server, color, up, self._redraw)
        self._server.on_client_connect(lambda _: self._redraw())
        # A warning, which shows by default: without its token nobody could open the page.
        _log.log(logging.INFO if quiet else logging.WARNING, "The viewer is at %s", self.url)
        self._thread = Thread(target=self._keep_drawing, name="streamgeo viewer", daemon=True)
        self._thread.start()

    def show(
        self, frame: Cloud | Mesh, raw: Cloud | None = None, *, position: int | None = None
    ) -> None:
        """Have a frame or a mesh drawn, unless a newer one comes first. Returns at once.

        Args:
            raw: What `frame` was before denoising, to compare with.
            position: Its place in the recording that is being steered.
        """
        shot = Shot(drawable(frame), None if raw is None else as_frame(raw), position)
        if self._unchecked_color is not None and len(shot.frame):
            options.choice("color", self._unchecked_color, shot.choices)
            self._unchecked_color = None
        self._page.trail.add(shot.frame)
        self._newest = shot
        self._notice = self._notice if self._is_streaming else ""
        self._changed.set()
        if (playhead := self._page.playback.playhead) is not None and not playhead.playing:
            self._urgent.set()

    def follow(self, stages: Callable[[], Sequence[Any]]) -> None:
        """Turn to a new stream, and list the `StageReport`s that `stages` gives."""
        self._stages, self._notice, self._is_streaming = stages, "", True
        self._page.restart()

    def end(self, error: Exception | None = None) -> None:
        """Say on the page that the stream has ended, and with what `error`."""
        self._notice = f"The stream failed: {error}" if error else "The stream has ended."
        self._is_streaming = False

    def steer(self, playhead: Playhead) -> None:
        """Offer play, pause and scrub controls for `playhead`."""
        self._page.playback.playhead = playhead

    def close(self) -> None:
        """Stop drawing, and free the port."""
        if not self._is_closed:
            self._is_closed = True
            self._redraw()
            self._thread.join()
            hosting.stop(self._server)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Viewer({self.url!r})"

    def _redraw(self) -> None:
        self._urgent.set()
        self._changed.set()

    def _keep_drawing(self) -> None:
        shown, reported, last_cost = None, 0.0, 0.0
        while not self._is_closed:
            is_stale = self._changed.wait(_STATUS_SECONDS)
            was_asked = self._urgent.is_set()
            self._changed.clear()
            self._urgent.clear()
            if self._is_closed or not self._server.get_clients():
                self._urgent.wait(0 if self._is_closed else _STATUS_SECONDS)
                continue
            start, previous = time.thread_time(), shown
            shown = shown if shown and self._page.frozen.value else self._newest
            try:
                if shown and is_stale and (was_asked or shown is not previous):
                    with self._server.atomic():
                        self._page.draw(shown)
                    self.drawn += 1
                if was_asked or time.monotonic() - reported >= _STATUS_SECONDS:
                    reported = time.monotonic()
                    self._page.draw_status(self._stages(), can_freeze=self._is_streaming)
                self._page.playback.draw(shown.position if shown else None, self._notice)
            except Exception:
                # A picture that cannot be drawn is no reason to stop the chain.
                _log.exception("The viewer could not draw a frame.")
                self._urgent.wait(_MAX_REST_SECONDS)
            cost = time.thread_time() - start
            is_steered = self._page.playback.playhead is not None
            effort = max(self._effort, EAGER) if is_steered else self._effort
            # One slow turn is a first frame or a garbage collection, and earns no long rest.
            rest = min(cost, last_cost) * (1 / effort - 1)
            last_cost = last_cost if shown is previous else cost
            self._urgent.wait(min(max(rest, 1 / _MAX_RATE), _MAX_REST_SECONDS))
