"""Geodesic persistence: diagrams and signatures of points, and of whole frames."""

from streamgeo.topology.comparing import bottleneck, mds, transfer_labels
from streamgeo.topology.geodesic import diagram, signatures
from streamgeo.topology.pooling import SIGNATURE_LENGTH, with_persistence

__all__ = [
    "SIGNATURE_LENGTH",
    "bottleneck",
    "diagram",
    "mds",
    "signatures",
    "transfer_labels",
    "with_persistence",
]
