"""The operator that moves a template by a stream of handle positions."""

from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import points_of
from streamgeo.ops.lifting import Method, Operator, lift_stateful
from streamgeo.shapes.editing import Editor


def animate(editor: Editor) -> Operator:
    """Turn each frame of handle positions into a frame of the editor's shape, dragged to them.

    A point's `index` says which handle it is, and by default that is its row. A handle that is
    missing, as a marker given as NaN is, stays where it was last seen.
    """
    if not isinstance(editor, Editor):
        raise InputError(f"editor must be a shapes.Editor(template, handles), not {editor!r:.80}.")

    def start() -> Method:
        targets = points_of(editor.shape)[editor.handles].cpu().double()

        def drag(frame: Frame) -> Frame:
            index = frame.index.cpu()
            if len(frame) and not 0 <= index.min() <= index.max() < len(targets):
                raise InputError(
                    f"The frame's index runs from {index.min()} to {index.max()}, but there are "
                    f"{len(targets)} handles. Give one point for each, in their order."
                )
            targets[index] = frame.points.cpu().double()
            dragged = editor.drag(targets)
            cloud = dragged if isinstance(dragged, Frame) else Frame(dragged.vertices)
            kept = ("sequence", "timestamp_ns", "clock", "sensor", "label", "info")
            return cloud.to(frame.device).replace(**{name: getattr(frame, name) for name in kept})

        return drag

    return lift_stateful("animate", start, warm=False)
