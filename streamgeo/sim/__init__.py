"""Generated shapes, objects and scenes, and simulated sensors that scan them. All are seeded."""

from streamgeo.sim.drives import drive
from streamgeo.sim.figures import FIGURE_PARTS, figure
from streamgeo.sim.mazes import Maze
from streamgeo.sim.objects import OBJECTS, object_mesh
from streamgeo.sim.sampling import sample_surface
from streamgeo.sim.scenes import SCENES, scene
from streamgeo.sim.sensors import DepthCamera, Lidar
from streamgeo.sim.shapes import SHAPES, shape
from streamgeo.sim.skittles import skittle
from streamgeo.sim.world import LABELS, Scene, look_at

__all__ = [
    "FIGURE_PARTS",
    "LABELS",
    "OBJECTS",
    "SCENES",
    "SHAPES",
    "DepthCamera",
    "Lidar",
    "Maze",
    "Scene",
    "drive",
    "figure",
    "look_at",
    "object_mesh",
    "sample_surface",
    "scene",
    "shape",
    "skittle",
]
