"""The page's controls for playing a recording."""

from collections.abc import Callable
from typing import Any

from streamgeo.viewer import panels
from streamgeo.viewer.playhead import Playhead


class Playback:
    """Play, loop, scrub and go to a frame. The position shown is always that of the picture.

    Attributes:
        playhead: None for a stream that cannot be steered.
    """

    def __init__(self, gui: Any, redraw: Callable[[], None]) -> None:
        self.playhead: Playhead | None = None
        self._redraw = redraw
        self._heading = gui.add_html("")
        self._play = gui.add_button("Play", visible=False)
        self._slider = gui.add_slider("Position", 0, 1, 1, 0, marks=(), visible=False)
        self._go_to = gui.add_text("Go to", "", visible=False)
        self._loop = gui.add_checkbox("Loop", False, visible=False)
        for control in (self._slider, self._go_to, self._loop):
            control.on_update(self._used)
        self._play.on_click(self._used)

    async def _used(self, event: Any) -> None:
        """Handle a control. A coroutine runs on viser's loop, so a slider's moves stay in order."""
        if event.client_id is None or self.playhead is None:
            return
        if event.target is self._go_to:
            if (text := self._go_to.value.strip()).isdecimal():
                self.playhead.seek(int(text[:18]))
        elif event.target is self._loop:
            self.playhead.loops = self._loop.value
        else:
            self._go_to.value = ""
            if event.target is self._play:
                self.playhead.toggle()
            else:
                self.playhead.seek(int(self._slider.value))
        self._redraw()

    def draw(self, position: int | None, notice: str) -> None:
        """Show the `position` of the frame in the picture, and any `notice` about the stream."""
        playhead = self.playhead
        for control in (self._play, self._slider, self._go_to, self._loop):
            control.visible = playhead is not None and playhead.count != 1
        self._heading.content = panels.heading(playhead, position, notice)
        if playhead is not None and position is not None:
            self._play.label = "Pause" if playhead.playing else "Play"
            self._loop.value = playhead.loops
            self._slider.max = max((playhead.count or playhead.seen) - 1, position, 1)
            # A seek that is under way leaves the handle where the user put it.
            if playhead.playing or playhead.has_arrived(position):
                self._slider.value = position
