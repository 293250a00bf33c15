"""Geodesic persistence: diagrams and signatures of points, and of whole frames."""

from streamgeo.topology.geodesic import diagram, signatures
from streamgeo.topology.pooling import SIGNATURE_LENGTH, with_persistence

__all__ = ["SIGNATURE_LENGTH", "diagram", "signatures", "with_persistence"]
