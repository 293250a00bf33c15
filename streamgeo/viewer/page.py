"""The viewer's page: its controls, and what they draw. One thread draws; controls only ask."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamgeo.core.frame import Frame
from streamgeo.io.formats.columns import to_numpy
from streamgeo.viewer import colors, comparing, layout, obstacles, panels
from streamgeo.viewer.colors import Array
from streamgeo.viewer.meshes import FACES
from streamgeo.viewer.obstacles import Obstacle
from streamgeo.viewer.playback import Playback
from streamgeo.viewer.scene import Scene
from streamgeo.viewer.trail import Trail

MAX_POINTS = 1_000_000
UP_AXES = {f"{s}{name}": int(f"{s}1") * np.eye(3)[n] for n, name in enumerate("xyz") for s in "+-"}

_OWN_UP, _ALL, _MOVING, _NONE = "the frame's", "(all)", "(moving)", "(none)"


class Shot(NamedTuple):
    """A frame to show, the `raw` one that was denoised to make it, and its place in a recording."""

    frame: Frame
    raw: Frame | None = None
    position: int | None = None

    @property
    def choices(self) -> list[str]:
        """What it can be coloured by, the most informative first."""
        first = ["shading"] * (self.frame.result(FACES) is not None)
        last = ["moved"] * (self.raw is not None)
        return list(dict.fromkeys([*first, *colors.choices(self.frame), *last]))


class Page:
    """The scene and controls on one viser server.

    Args:
        server: viser's.
        color: What to colour by whenever a frame has it.
        up: One of `UP_AXES`, in place of each frame's own.
        redraw: Called when a control has been used.
    """

    def __init__(
        self, server: Any, color: str | None, up: str | None, redraw: Callable[[], None]
    ) -> None:
        self._wanted, self._redraw = color, redraw
        self._scene, gui = Scene(server), server.gui
        self.playback, self.trail = Playback(gui, redraw), Trail()
        self.frozen = gui.add_checkbox("Freeze", False, visible=False)
        self._color = gui.add_dropdown("Colour by", colors.GEOMETRIC)
        self._key = gui.add_html("")
        self._wipe = gui.add_slider("Wipe to raw", 0, 100, 1, 0, marks=(), visible=False)
        self._flip = gui.add_button("Flip raw and denoised", visible=False)
        self._filter = gui.add_dropdown("Objects", (_ALL,), visible=False)
        self._classes, self._summary = gui.add_html(""), gui.add_html("")
        self._past = gui.add_checkbox("Path and map", True, visible=False)
        self._edges = gui.add_checkbox("Graph edges", False)
        self._size = gui.add_slider("Point size", 0.2, 5.0, 0.1, 1.0, marks=())
        self._up = gui.add_dropdown("Up", (_OWN_UP, *UP_AXES), initial_value=up or _OWN_UP)
        self._fit = gui.add_button("Fit the view")
        self._diagram, self._times = gui.add_html(""), gui.add_html("")
        switches = self.frozen, self._past, self._edges
        for control in (self._color, self._wipe, self._filter, self._size, self._up, *switches):
            control.on_update(self._used)
        for button in (self._flip, self._fit):
            button.on_click(self._used)
        server.scene.on_click()(self._clicked)
        self._must_fit = False
        self._obstacles: list[Obstacle] = []
        self._chosen: Obstacle | None = None
        self._captions: list[tuple[Array, str]] = []

    async def _used(self, event: Any) -> None:
        if event.client_id is None:  # Set by `draw`.
            return
        if event.target is self._color:
            self._wanted = self._color.value
            self._wipe.value *= self._wanted != "moved"
        elif event.target is self._flip:
            self._wipe.value = 0 if self._wipe.value else 100
        elif event.target is self._fit or event.target is self._up:
            self._must_fit = True
        self._redraw()

    async def _clicked(self, event: Any) -> None:
        origin = self._scene.from_browser(event.ray_origin)
        ahead = self._scene.from_browser(np.add(event.ray_origin, event.ray_direction))
        self._chosen = obstacles.hit(self._obstacles, origin, ahead - origin)
        self._redraw()

    def restart(self) -> None:
        """Forget what belonged to the last stream."""
        self.playback.playhead = None
        self.trail.clear()
        self._wipe.visible = self._flip.visible = False

    def draw_status(self, stages: Sequence[Any], *, can_freeze: bool) -> None:
        """Update what changes without a new frame: cameras, labels and stage times."""
        self._scene.follow_windows()
        self._label()
        self._times.content = panels.times(stages)
        self.frozen.visible = self.frozen.value or (can_freeze and self.playback.playhead is None)

    def draw(self, shot: Shot) -> None:
        """Show a frame."""
        frame, scene = shot.frame, self._scene
        if self._up.value in UP_AXES:
            frame = frame.replace(sensor=replace(frame.sensor, up=UP_AXES[self._up.value]))
        always, self._must_fit = self._must_fit, False
        scene.fit(frame, always=always)
        scene.follow_windows()
        offered = shot.choices
        color = self._wanted if self._wanted in offered else offered[0]
        _offer(self._color, offered, color)
        found = obstacles.obstacles_of(frame)
        if shot.raw is not None and not self._wipe.visible:
            self._wipe.value = 0 if "object" in frame.attrs or color == "moved" else 50
            self._wipe.visible = self._flip.visible = True

        raw = shot.raw and comparing.aligned(shot.raw, frame)
        self._key.content = panels.key(self._draw_points(frame, raw, color))
        self._draw_obstacles(found, frame)
        self._past.visible = frame.pose is not None
        moving = [one.number for one in found if one.is_moving]
        scene.past(frame, self.trail, moving, visible=self._past.value)
        scene.sensor(frame)
        self._label()
        raw_percent = None if raw is None else self._wipe.value
        self._summary.content = panels.summary(frame, self._chosen, raw_percent)
        self._diagram.content = panels.diagram(frame)

    def _draw_points(self, frame: Frame, raw: Frame | None, color: str) -> colors.Key:
        scene, faces, self._captions = self._scene, frame.result(FACES), []
        shown = frame if faces is not None else layout.thinned(frame, MAX_POINTS)
        if color == "moved" and raw is not None and color not in frame.attrs:
            shown = comparing.with_moved(shown, raw)
        points, cut = to_numpy(shown.points), []
        scene.lines("edges", points[layout.edges(shown)] if self._edges.value else [], 1)
        if faces is not None:
            is_plain = color == "shading"
            rgb, key = (None, colors.Key("")) if is_plain else colors.colors_and_key(shown, color)
            scene.mesh("mesh", points, to_numpy(faces), rgb)
            scene.hide("points")
            return key
        rgb, key = colors.colors_and_key(shown, color)
        if raw is not None and self._wipe.value:
            raw = layout.thinned(raw, MAX_POINTS)
            by, span = (color, key.span) if color in colors.choices(raw) else ("shading", None)
            raw_points, raw_rgb = to_numpy(raw.points), colors.colors_and_key(raw, by, span)[0]
            if self._wipe.value == 100:
                points, rgb = raw_points, raw_rgb
            else:
                camera = scene.view.camera(4 / 3)
                wipe = comparing.Wipe(camera, scene.view.sample, self._wipe.value / 100)
                left, right = wipe.is_left(raw_points), ~wipe.is_left(points)
                points = np.concatenate([raw_points[left], points[right]])
                rgb = np.concatenate([raw_rgb[left], rgb[right]])
                cut = [wipe.place(), wipe.place(top=False)]
                self._captions = [(wipe.place(-0.12), "raw"), (wipe.place(0.18), "denoised")]
        scene.lines("wipe", cut, 1)
        # Smaller points leave the edges between them in sight.
        size = scene.spacing * self._size.value / (2.5 if self._edges.value else 1)
        scene.cloud("points", points, rgb, size)
        scene.hide("mesh")
        return key

    def _draw_obstacles(self, found: list[Obstacle], frame: Frame) -> None:
        counts, wanted = obstacles.counts(found), self._filter.value
        self._filter.visible = "object" in frame.attrs
        kinds = {kind for kind, *_ in counts} | {wanted}
        _offer(self._filter, list(dict.fromkeys([_ALL, _MOVING, _NONE, *sorted(kinds)])), wanted)
        self._classes.content = panels.classes(counts)
        shown = self._obstacles = [
            one
            for one in found
            if wanted in (_ALL, one.kind) or (wanted == _MOVING and one.is_moving)
        ]
        if (last := self._chosen) is not None:
            # A track stays chosen. An object without one does while it stays where it was.
            same = (
                one
                for one in shown
                if one.track == last.track
                and (one.track is not None or np.array_equal(one.center, last.center))
            )
            self._chosen = next(same, None)
        chosen = [] if self._chosen is None else [self._chosen]
        for name, things, pixels in (("boxes", shown, 2), ("chosen", chosen, 5)):
            ends, rgb = obstacles.lines(things, frame.sensor.up)
            self._scene.lines(name, ends, pixels, rgb)

    def _label(self) -> None:
        camera, width, height = self._scene.window()
        named = obstacles.labelled(self._obstacles, camera, width, height, self._chosen)
        self._scene.label([*self._captions, *((one.top(camera.up), one.text) for one in named)])


def _offer(dropdown: Any, options: list[str], value: str) -> None:
    if dropdown.options != tuple(options):
        dropdown.options = options
    dropdown.value = value
