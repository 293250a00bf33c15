"""Results that methods derive from a frame, each with its type and what it depends on."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, is_dataclass, replace
from enum import Flag, auto
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, get_origin

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.graph import Graph
from streamgeo.core.motion import OdometryStatus, Sweep
from streamgeo.core.obstacles import Box, Members, Track, Tracks
from streamgeo.core.prediction import Prediction

Value = TypeVar("Value")


class Depends(Flag):
    """What a result can depend on. Join several with `|`."""

    NOTHING = 0
    # Which points there are, and their distances from one another. A rigid motion keeps both.
    POINTS = auto()
    # The axes, origin and unit, which `transform` changes.
    COORDINATES = auto()
    # That the frame is whole: the result says nothing about one of its `objects`.
    WHOLE_FRAME = auto()


@dataclass(frozen=True)
class Result(Generic[Value]):
    """Declares a kind of result: `frame.with_result` sets it, and `frame.result` reads it.

    A frame drops a result when something that it depends on changes. Recordings and results
    files save it under its name.

    Attributes:
        type: Of its values: numbers, text, tensors, arrays, or lists, tuples and dataclasses of
            those.
        attrs: Attributes that it depends on too.
        transform: Gives the value in new coordinates, from the old one and the (4, 4) matrix, or
            None to drop it. Without this, a result that depends on COORDINATES is dropped.
        in_info: Show the value as `frame.info[name]` too. JSON must be able to hold it.
        saved: False for what is cheaper to compute again than to store.
        on_device: Whether `frame.to` moves its tensors.
    """

    name: str
    type: type[Value]
    depends_on: Depends
    _: KW_ONLY
    attrs: tuple[str, ...] = ()
    transform: Callable[[Value, NDArray[Any]], Value | None] | None = None
    in_info: bool = False
    saved: bool = True
    on_device: bool = True

    def __post_init__(self) -> None:
        if not options.text("name", self.name).isidentifier():
            raise InputError(f"A result's name must be an identifier, not {self.name!r}.")
        if self.name in _BUILT_IN:
            raise InputError(f"streamgeo has a result named {self.name!r}. Choose another name.")
        if not isinstance(self.depends_on, Depends):
            raise InputError(f"depends_on must be an sg.Depends, not {self.depends_on!r}.")
        if self.transform is not None and Depends.COORDINATES not in self.depends_on:
            raise InputError("A result with a transform must depend on sg.Depends.COORDINATES.")
        object.__setattr__(self, "attrs", options.names(self.attrs))
        if self.in_info and self._outer_type not in (bool, int, float, str, list, dict, object):
            raise InputError(f"info holds numbers, text, lists and dictionaries, not {self.type}.")
        if self.type is not object:
            DECLARED[self.name] = self

    def __get__(self, frame: Any, owner: Any = None) -> Value | None:
        # So that a class attribute of Frame, such as `graph`, reads the result.
        return self if frame is None else frame.result(self)  # type: ignore[return-value]

    def accepts(self, value: object) -> bool:
        """Tell whether `value` has this result's type. Only the outermost type is checked."""
        return isinstance(value, int | float if self.type is float else self._outer_type)

    @cached_property
    def _outer_type(self) -> Any:
        return get_origin(self.type) or self.type


# Every result by name, from which a recording's values get their types back.
DECLARED: dict[str, Result[Any]] = {}
_BUILT_IN: set[str] = set()

Held = Mapping[str, tuple[Result[Any], Any]]


def still_valid(
    held: Held, change: Depends, attrs: Collection[str] = (), matrix: NDArray[Any] | None = None
) -> dict[str, tuple[Result[Any], Any]]:
    """Keep the results that outlast `change` and new `attrs`, moved by any (4, 4) `matrix`."""
    kept = {}
    for name, (result, value) in held.items():
        affected = result.depends_on & change
        if result.transform and matrix is not None:
            if (moved := result.transform(value, matrix)) is not None:
                if not result.accepts(moved):
                    raise InputError(
                        f"The transform of the result {name} must return a "
                        f"{result.type.__name__} or None, not {type(moved).__name__}."
                    )
                kept[name] = result, moved
        elif not affected and not any(attr in attrs for attr in result.attrs):
            kept[name] = result, value
    return kept


def to_device(value: Any, device: torch.device) -> Any:
    """Move the tensors in `value`, however it nests them, to `device`."""
    if isinstance(value, Tensor):
        return value.to(device)
    if is_dataclass(value) and not isinstance(value, type):
        names = value.__dataclass_fields__
        return replace(value, **{name: to_device(getattr(value, name), device) for name in names})
    if isinstance(value, tuple | list):
        parts = [to_device(part, device) for part in value]
        return getattr(value, "_make", type(value))(parts)
    return value


def uniform_scale(matrix: NDArray[Any]) -> float | None:
    """Find the factor by which a (4, 4) `matrix` scales all lengths; None if there is no one."""
    # In plain Python, which for one small matrix is several times as fast as NumPy.
    (a, b, c), (d, e, f), (g, h, i) = matrix[:3, :3].tolist()
    squares = a * a + d * d + g * g, b * b + e * e + h * h, c * c + f * f + i * i
    products = a * b + d * e + g * h, a * c + d * f + g * i, b * c + e * f + h * i
    mean = sum(squares) / 3
    faults = *(square - mean for square in squares), *products
    return math.sqrt(mean) if max(map(abs, faults)) <= 1e-6 * mean else None


def is_rigid(matrix: NDArray[Any]) -> bool:
    """Tell whether a (4, 4) `matrix` keeps all lengths."""
    return abs((uniform_scale(matrix) or 0) - 1) <= 1e-6


def _scale_length(length: float, matrix: NDArray[Any]) -> float | None:
    scale = uniform_scale(matrix)
    return None if scale is None else length * scale


def _transform_plane(equation: list[float], matrix: NDArray[Any]) -> list[float]:
    moved = np.linalg.solve(matrix.T, equation)
    return (moved / np.linalg.norm(moved[:3])).tolist()


def _rotate_metric(metric: Tensor, matrix: NDArray[Any]) -> Tensor:
    left, _, right = np.linalg.svd(matrix[:3, :3])
    rotation = metric.new_tensor(left @ right)
    turn = torch.block_diag(rotation, rotation, torch.eye(len(metric) - 6).to(metric))
    return turn @ metric @ turn.T


def _transform_registration(facts: dict[str, Any], matrix: NDArray[Any]) -> dict[str, Any]:
    return facts | {"transform": (facts["transform"] @ np.linalg.inv(matrix)).tolist()}


def _transform_registrations(table: tuple[Any, ...], matrix: NDArray[Any]) -> tuple[Any, ...]:
    return tuple(facts and _transform_registration(facts, matrix) for facts in table)


def _transform_pose(pose: Tensor, matrix: NDArray[Any]) -> Tensor:
    return torch.from_numpy(pose.numpy() @ np.linalg.inv(matrix))


def _compose(earlier: Tensor, matrix: NDArray[Any]) -> Tensor:
    return torch.from_numpy(matrix @ earlier.numpy())


def _transform_box(box: Box, matrix: NDArray[Any]) -> Box | None:
    return box.transformed(matrix) if is_rigid(matrix) else None


def _rotate_track(track: Track, matrix: NDArray[Any]) -> Track:
    return replace(track, velocity=track.velocity @ torch.tensor(matrix[:3, :3].T))


def _rotate_tracks(tracks: Tracks, matrix: NDArray[Any]) -> Tracks:
    return replace(tracks, velocities=tracks.velocities @ torch.tensor(matrix[:3, :3].T))


def _if_rigid(value: Value, matrix: NDArray[Any]) -> Value | None:
    return value if is_rigid(matrix) else None


class PerObject(NamedTuple):
    """What is known of a table that has a row for each number in `attrs["object"]`.

    Attributes:
        row: The result that each of `frame.objects` gets its row as, if any.
        of_things: It describes the things rather than their points, and so outlasts a `select`.
    """

    row: Result[Any] | None
    of_things: bool


PER_OBJECT: dict[str, PerObject] = {}


def table_of(row: Result[Any]) -> Result[Any]:
    """Find the table that holds the result `row` of each object."""
    return next(DECLARED[name] for name, one in PER_OBJECT.items() if one.row is row)


def _of_objects(
    name: str,
    kind: type[Value],
    row: Result[Any] | None,
    transform: Any = None,
    *,
    of_things: bool = True,
    **flags: bool,
) -> Result[Value]:
    """Declare a `PerObject` table: a tuple, a tensor, or a value with a method `rows`."""
    depends_on = Depends.WHOLE_FRAME | (_VIEW if transform else Depends.POINTS)
    flags = {"on_device": False, **flags}
    PER_OBJECT[name] = PerObject(row, of_things)
    return Result(name, kind, depends_on, attrs=("object",), transform=transform, **flags)


# streamgeo's own results are declared here, so that they are known whichever methods are loaded.
_VIEW = Depends.POINTS | Depends.COORDINATES
_FRAME_LENGTH = Depends.WHOLE_FRAME | Depends.COORDINATES

DEPTH = Result("depth", Tensor, _VIEW, on_device=False)
POSE = Result("pose", Tensor, Depends.COORDINATES, transform=_transform_pose, on_device=False)
ODOMETRY = Result(
    "odometry",
    OdometryStatus,
    Depends.COORDINATES,
    transform=OdometryStatus.transformed,
    on_device=False,
)
SWEEP = Result(
    "sweep", Sweep, Depends.COORDINATES, transform=Sweep.transformed, saved=False, on_device=False
)
# (4, 4) from the coordinate frame that the sensor names to the points, if `transform` took them
# out of it without naming another.
UNNAMED_TRANSFORM = Result(
    "unnamed_transform", Tensor, Depends.COORDINATES, transform=_compose, on_device=False
)
DESKEWED = Result("deskewed", bool, Depends.NOTHING, in_info=True)
GRAPH = Result("graph", Graph, Depends.POINTS, saved=False)
METRIC = Result("metric", Tensor, Depends.COORDINATES, transform=_rotate_metric)
METRIC_ATTRS = Result("metric_attrs", tuple[str, ...], Depends.NOTHING)
NOISE_SPECTRUM = Result("noise_spectrum", list[float], Depends.WHOLE_FRAME, in_info=True)
DIAGRAMS = Result("diagrams", tuple[Tensor, ...], _VIEW)
SIGNATURE = Result("signature", Tensor, _VIEW)
# The options of `with_persistence` that made the signature.
SIGNATURE_OPTIONS = Result("signature_options", dict[str, Any], _VIEW)
PREDICTION = Result("prediction", Prediction, _VIEW, transform=_if_rigid, on_device=False)
BOX = Result("box", Box, _VIEW, transform=_transform_box, on_device=False)
TRACK = Result("track", Track, Depends.COORDINATES, transform=_rotate_track, on_device=False)
SURROUNDINGS = Result("surroundings", Tensor, Depends.POINTS)

PLANE = Result("plane", list[float], Depends.COORDINATES, transform=_transform_plane, in_info=True)
PLANE_DISTANCE = Result(
    "plane_distance", float, Depends.COORDINATES, transform=_scale_length, in_info=True
)
NOISE = Result("noise", float, _FRAME_LENGTH, transform=_scale_length, in_info=True)
MOVED = Result("moved", float, _FRAME_LENGTH, transform=_scale_length, in_info=True)
AVERAGED = Result("averaged", float, Depends.WHOLE_FRAME, in_info=True)
REGISTRATION = Result(
    "registration",
    dict[str, Any],
    Depends.WHOLE_FRAME | Depends.COORDINATES,
    transform=_transform_registration,
    in_info=True,
)
SPECTRUM = Result("spectrum", list[float], Depends.POINTS, in_info=True)
ISOSPECTRAL = Result("isospectral", dict[str, Any], Depends.POINTS, in_info=True)
DISTORTION = Result("distortion", float, Depends.POINTS, in_info=True)
EMBEDDING = Result("embedding", list[float], _VIEW, in_info=True)

OBJECT_PREDICTIONS = _of_objects(
    "object_predictions", tuple[Prediction, ...], PREDICTION, _if_rigid
)
OBJECT_BOXES = _of_objects("object_boxes", Box, BOX, _transform_box)
# The boxes around the points alone, before those of vehicles are completed.
SEEN_BOXES = _of_objects("seen_boxes", Box, None, _transform_box)
OBJECT_TRACKS = _of_objects("object_tracks", Tracks, TRACK, _rotate_tracks)
OBJECT_SURROUNDINGS = _of_objects("object_surroundings", Tensor, SURROUNDINGS, on_device=True)
OBJECT_REGISTRATIONS = _of_objects(
    "object_registrations", tuple, REGISTRATION, _transform_registrations
)
OBJECT_SPECTRA = _of_objects("object_spectra", tuple, SPECTRUM, of_things=False)
OBJECT_DISTORTIONS = _of_objects("object_distortions", tuple, DISTORTION, of_things=False)
OBJECT_MEMBERS = _of_objects(
    "object_members", Members, None, of_things=False, saved=False, on_device=True
)

_BUILT_IN.update(DECLARED)
