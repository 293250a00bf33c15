"""Generated places. In each, the ground is about z = 0 and the sensor is above the origin."""

from streamgeo.core import options
from streamgeo.core.seeds import numpy_generator
from streamgeo.sim import indoors, outdoors
from streamgeo.sim.world import Scene, assemble

_LAYOUTS = {
    "room": indoors.room,
    "tabletop": indoors.tabletop,
    "corridor": indoors.corridor,
    "street": outdoors.street,
    "open ground": outdoors.open_ground,
}
SCENES = tuple(_LAYOUTS)


def scene(kind: str = "room", *, seed: int = 0) -> Scene:
    """Generate a place of one of `SCENES`, with a pose from which a sensor sees it as such."""
    parts, pose = _LAYOUTS[options.choice("kind", kind, SCENES)](numpy_generator(seed))
    return assemble(parts, kind, pose)
