"""Surface normals. The metric needs them too, so they are computed in `graph`."""

from streamgeo.graph.normals import with_normals

__all__ = ["with_normals"]
