"""A frame in Open3D's window."""

import os
import sys

from streamgeo.core.errors import DeviceError
from streamgeo.core.frame import Cloud, Frame, as_frame
from streamgeo.core.mesh import Mesh
from streamgeo.io.open3d import import_open3d, to_open3d
from streamgeo.viewer.colors import colorize
from streamgeo.viewer.layout import View


def show_open3d(shape: Cloud | Mesh, *, color: str | None = None, title: str = "streamgeo") -> None:
    """Show a cloud, coloured as by `colorize`, or a mesh, until the window is closed."""
    o3d = import_open3d()
    frame = as_frame(shape.vertices if isinstance(shape, Mesh) else shape)
    if isinstance(shape, Mesh):
        geometry = to_open3d(shape).compute_vertex_normals()
    else:
        geometry = to_open3d(Frame(frame.points, {"colors": colorize(frame, color)}))
    window = o3d.visualization.Visualizer()
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        if not _has_display() or not window.create_window(title, 1280, 800):
            raise DeviceError(
                "Open3D cannot open a window, which needs a display with OpenGL. Without one, use "
                "streamgeo view or sg.viewer.plot_frame."
            )
        try:
            window.add_geometry(geometry)
            window.get_render_option().point_size = 2
            view, control = View.of(frame), window.get_view_control()
            control.set_front(view.axes[2])
            control.set_up(view.axes[1])
            control.set_lookat(view.centre)
            control.set_zoom(0.45)
            window.run()
        finally:
            window.destroy_window()


def _has_display() -> bool:
    # Without one, Open3D opens a window that nobody can see or close.
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
