"""Operators on the flow of frames, which leave their points alone."""

from streamgeo.ops.flow.fusion import synchronize
from streamgeo.ops.flow.measuring import measure
from streamgeo.ops.flow.queues import fan_out, queue

__all__ = ["fan_out", "measure", "queue", "synchronize"]
