from .colors import colorize as colorize
from .obstacles import ObstacleTable as ObstacleTable
from .obstacles import obstacles_of as obstacles_of
from .plots import plot_diagram as plot_diagram
from .plots import plot_frame as plot_frame
from .plots import plot_spectrum as plot_spectrum
from .server import Viewer as Viewer
from .window import show_open3d as show_open3d
