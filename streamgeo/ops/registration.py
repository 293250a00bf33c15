"""The operator that finds a template's pose in each frame."""

from functools import cache
from os import PathLike

import torch

from streamgeo.core import disk
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Shape
from streamgeo.core.results import REGISTRATION
from streamgeo.io.files import read
from streamgeo.motion.registration import api
from streamgeo.motion.registration.surfaces import MIN_POINTS, Surface
from streamgeo.ops.factories import factory
from streamgeo.ops.lifting import Method, Operator, lift_stateful
from streamgeo.ops.objectwise import is_split, objectwise
from streamgeo.ops.opening import mesh_at


@factory
def register(template: Shape | disk.PathLike, *, tolerance: float | None = None) -> Operator:
    """Find each frame's pose against `template`, a mesh, a cloud or the path of either.

    `info["registration"]` has the `transform` from the frame to the template, its `fitness`, and
    whether it `converged`. `attrs["deviation"]` is each point's signed distance in metres, or NaN
    if it did not converge. The points stay where they are. In a split frame, each of `objects`
    gets its own.

    Args:
        tolerance: Metres within which a point is on the template. By default about 1 % of the size.
    """
    tolerance = api.check_tolerance(tolerance)
    if isinstance(template, str | PathLike):
        template = mesh_at(template) or read(template)
    prepared = api.surface_of(template, "template")
    if prepared.size == 0:
        raise InputError(f"template has too few distinct points. Give at least {MIN_POINTS}.")

    @cache
    def target_on(device: torch.device) -> Surface:
        is_there = prepared.centre.device == device
        return prepared if is_there else api.surface_of(prepared.shape, "template", device)

    def start() -> Method:
        has_fitting_units = False

        def method(frame: Frame) -> Frame:
            nonlocal has_fitting_units
            source, target = Surface(frame), target_on(frame.device)
            # Once the units are known to agree, a frame of a few specks must not end the stream.
            if has_fitting_units and api.size_mismatch(source, target):
                source = Surface(Frame([]))
            found = api.register_to(source, target, None, tolerance)
            has_fitting_units |= source.size > 0
            unknown = torch.full((len(frame),), torch.nan, device=frame.device)
            facts = {
                "transform": found.transform.tolist(),
                "fitness": found.fitness,
                "converged": found.converged,
            }
            frame = frame.with_attrs(deviation=found.deviation if found.converged else unknown)
            return frame.with_result(REGISTRATION, facts)

        each = objectwise(method, REGISTRATION)

        def apply(frame: Frame) -> Frame:
            nonlocal has_fitting_units
            if not has_fitting_units and is_split(frame):
                # One object of about the template's size shows that the units agree.
                sources = (Surface(thing) for thing in frame.objects)
                has_fitting_units = any(
                    one.size > 0 and not api.size_mismatch(one, prepared) for one in sources
                )
            return each(frame)

        return apply

    return lift_stateful("register", start, memory=0)
