"""The viewer's scene and controls. One thread draws; the controls only ask it to."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.geometry.placement import transform
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors, layout, panels
from streamgeo.viewer.colors import Array
from streamgeo.viewer.playhead import Playhead

MAX_POINTS = 1_000_000

_FIELD_OF_VIEW = np.radians(45)


class Page:
    """The scene and controls on one viser server.

    Args:
        server: viser's.
        color: What to colour by whenever a frame has it.
        redraw: Called when a control has been used.
    """

    def __init__(self, server: Any, color: str | None, redraw: Callable[[], None]) -> None:
        self.playhead: Playhead | None = None
        self._server, self._wanted, self._redraw = server, color, redraw
        self._view: layout.View | None = None
        self._nodes: dict[str, Any] = {}
        self._labels: list[Any] = []
        self._had_raw, self._spacing = False, 0.01
        gui = server.gui
        self._play = gui.add_button("Pause", visible=False)
        self._position = gui.add_slider("Position", 0, 1, 1, 0, marks=(), visible=False)
        self.frozen = gui.add_checkbox("Freeze", False)
        self._color = gui.add_dropdown("Colour by", colors.GEOMETRIC)
        self._size = gui.add_slider("Point size", 0.2, 5.0, 0.1, 1.0, marks=())
        self._raw = gui.add_checkbox("Raw beside", True, visible=False)
        self._edges = gui.add_checkbox("Graph edges", False)
        self._boxes = gui.add_checkbox("Objects", True, visible=False)
        self._summary, self._diagram, self._times = (gui.add_html("") for _ in range(3))
        switches = self.frozen, self._raw, self._edges, self._boxes
        for control in (self._position, self._color, self._size, *switches):
            control.on_update(self._used)
        self._play.on_click(self._used)

    async def _used(self, event: Any) -> None:
        """Handle a control. A coroutine runs on viser's loop, so a slider's moves stay in order."""
        if event.client_id is None:  # Set by `draw`.
            return
        if event.target is self._color:
            self._wanted = self._color.value
        elif event.target is self._play and self.playhead:
            self.playhead.toggle()
        elif event.target is self._position and self.playhead:
            self.playhead.seek(int(self._position.value))
        self._redraw()

    def draw_status(self, stages: Sequence[Any]) -> None:
        """Update the table of stage times and the playback controls."""
        self._times.content = panels.times(stages)
        playhead = self.playhead
        self._play.visible = self._position.visible = playhead is not None
        self.frozen.visible = playhead is None
        if playhead is not None:
            self._play.label = "Pause" if playhead.playing else "Play"
            seen = max(self._position.max, playhead.position)
            self._position.max = seen if playhead.count is None else max(playhead.count - 1, 0)
            self._position.value = max(playhead.position, 0)

    def draw(self, frame: Frame, raw: Frame | None) -> None:
        """Show `frame`, and to its left the `raw` one that was denoised to make it."""
        self._had_raw |= raw is not None
        self._raw.visible, self._boxes.visible = self._had_raw, "object" in frame.attrs
        raw = raw if self._raw.value else None
        if self._view is None and len(frame):
            self._look_at(frame, paired=raw is not None)
        view = self._view or layout.View.of(frame)
        offered = colors.choices(frame)
        color = self._wanted if self._wanted in offered else offered[0]
        if self._color.options != tuple(offered):
            self._color.options = offered
        self._color.value = color

        shown = _thinned(frame)
        points = _local(to_numpy(shown.points), view)
        rgb, span = colors.colors_and_span(shown, color)
        # Smaller points leave the edges between them in sight.
        self._cloud("/frame", points, rgb, shrink=2.5 if self._edges.value else 1)
        self._lines("/edges", points[layout.edges(shown)] if self._edges.value else points[:0], 1)
        lines, labels = layout.boxes(frame) if self._boxes.value else (points[:0], [])
        self._lines("/boxes", _local(lines, view), 2)
        labels = [(_local(place, view), text) for place, text in labels]
        if raw is None:
            self._hide("/raw")
        else:
            labels += self._draw_raw(_thinned(raw), frame, color, view)
        self._label(labels)
        self._summary.content = panels.summary(frame, color, span)
        self._diagram.content = panels.diagram(frame)

    def _draw_raw(
        self, raw: Frame, frame: Frame, color: str, view: layout.View
    ) -> list[tuple[Array, str]]:
        if raw.sensor != frame.sensor:
            raw = transform(raw, frame.sensor.pose @ np.linalg.inv(raw.sensor.pose))
        rgb = colors.colorize(raw, color if color in colors.choices(raw) else "height")
        shift, rise = _beside(view), 1.2 * view.extent[1] * view.axes[1]
        self._cloud("/raw", _local(to_numpy(raw.points), view), rgb, shift)
        return [(shift + rise, "raw"), (rise, "denoised")]

    def _look_at(self, frame: Frame, *, paired: bool) -> None:
        view = self._view = layout.View.of(frame)
        target = _beside(view) / 2 * paired
        reach = max(view.extent[0] * (2.2 if paired else 1), view.extent[1])
        distance = view.extent[2] + reach / np.tan(_FIELD_OF_VIEW / 2)
        # Points about meet their neighbours, but are from 2 to 6 pixels wide in the first view.
        self._spacing = float(np.clip(1.5 * layout.spacing(frame), distance / 500, distance / 160))
        self._server.scene.set_up_direction(frame.sensor.up)
        first = self._server.initial_camera
        for camera in (first, *(client.camera for client in self._server.get_clients().values())):
            camera.position, camera.look_at = target + distance * view.axes[2], target
            camera.fov, camera.near, camera.far = _FIELD_OF_VIEW, distance / 1e3, distance * 1e2
            setattr(camera, "up" if camera is first else "up_direction", frame.sensor.up)

    def _cloud(
        self, name: str, points: Array, rgb: Array, at: Any = (0, 0, 0), shrink: float = 1
    ) -> None:
        self._nodes[name] = self._server.scene.add_point_cloud(
            name,
            points,
            rgb,
            point_size=self._spacing * self._size.value / shrink,
            point_shape="circle",
            point_shading="flat",
            precision="float32",
            position=at,
        )

    def _lines(self, name: str, ends: Array, pixels: float) -> None:
        if len(ends) == 0:
            return self._hide(name)
        self._nodes[name] = self._server.scene.add_line_segments(
            name, ends, (70, 70, 70), thickness=pixels, thickness_units="screen"
        )

    def _hide(self, name: str) -> None:
        if name in self._nodes:
            self._nodes.pop(name).remove()

    def _label(self, labels: list[tuple[Array, str]]) -> None:
        while len(self._labels) < len(labels):
            name = f"/label {len(self._labels)}"
            self._labels.append(self._server.scene.add_label(name, "", anchor="bottom-center"))
        for node, (place, text) in zip(self._labels, labels, strict=False):
            node.position, node.text = place, text
        while len(self._labels) > len(labels):
            self._labels.pop().remove()


def _thinned(frame: Frame) -> Frame:
    step = -(-len(frame) // MAX_POINTS)
    return frame.select(np.arange(0, len(frame), step)) if step > 1 else frame


def _local(points: Array, view: layout.View) -> Array:
    """Centre (..., 3) points on the view, since the browser's float32 blurs map coordinates."""
    # Along the flattened rows, which NumPy does several times faster than three at a time.
    centre = np.tile(view.centre.astype(points.dtype), points.size // 3)
    return (points.ravel() - centre).astype(np.float32, copy=False).reshape(points.shape)


def _beside(view: layout.View) -> Array:
    return -2.4 * view.extent[0] * view.axes[0]
