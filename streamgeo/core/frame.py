"""One point cloud, with what is known about it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from streamgeo.core import objects, obstacles, options, results
from streamgeo.core.errors import DeviceError, InputError
from streamgeo.core.results import Depends, Held, Result, Value, is_rigid, still_valid
from streamgeo.core.sensor import Sensor
from streamgeo.core.tensors import (
    as_attr,
    as_attrs,
    as_coordinates,
    as_points,
    as_tensor,
    finite_indices,
    take_indices,
    true_indices,
)
from streamgeo.core.threads import serial_torch

_DEFAULT_SENSOR = Sensor()
_ABSENT = object()
_NO_RESULTS: Held = MappingProxyType({})


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Frame:
    """An immutable point cloud that owns its memory.

    The constructor copies NumPy arrays or tensors, and drops points that are not finite together
    with their attributes. Frames made from one another share the tensors that did not change,
    so never write into one.

    Attributes:
        points: (N, 3) in metres. float32 stays float32, and float64 stays float64.
        attrs: (N, ...) tensors by name: colors, normals, intensity, ring, time, labels, or any.
        index: (N,) int64 origin of each point: row * width + column in an image or scan,
            otherwise the row of the file or array.
        sequence: The sensor's frame count, so that drops show as gaps.
        timestamp_ns: When the frame was taken, if known.
        clock: Whose time that is: "unix", or the name of a sensor's own clock.
        sensor: Calibration, viewpoint, coordinate frame and up axis.
        label: The user's own label for the whole frame.
        info: Small facts that JSON can hold, such as a scan's completeness.
        results: By name, each derived result's declaration and value; see `result`.
        route: While the frame is in a stream, the stages that it has passed.

    These results read as attributes, and are None until they are computed:
        depth: (H, W) uint16 image that the points came from, until they move or go.
        pose: (4, 4) float64 on the CPU, from the points' coordinates to a fixed world.
        odometry: Whether odometry is lost or at rest, and the directions that it cannot see.
        graph: The k-nearest-neighbour graph.
        metric: (F, F) learned metric over position, normal and the attributes `metric_attrs`.
        diagrams: One (M, 2) persistence diagram a landmark, in metres.
        signature: (S,) vector that pools the diagrams.
        prediction: The classifier's answer for the whole frame.
        object_predictions: Its answer for each number in `attrs["object"]`; see `objects`.
        object_boxes, object_tracks: Likewise, as tables with a row for each number.
        box, track: Those of one of `objects`.
    """

    depth = results.DEPTH
    pose = results.POSE
    odometry = results.ODOMETRY
    graph = results.GRAPH
    metric = results.METRIC
    diagrams = results.DIAGRAMS
    signature = results.SIGNATURE
    prediction = results.PREDICTION
    object_predictions = results.OBJECT_PREDICTIONS
    object_boxes = results.OBJECT_BOXES
    object_tracks = results.OBJECT_TRACKS
    box = results.BOX
    track = results.TRACK

    points: Tensor
    attrs: Mapping[str, Tensor]
    index: Tensor
    sequence: int
    timestamp_ns: int | None
    clock: str | None
    sensor: Sensor
    label: str | None
    info: Mapping[str, Any]
    results: Held
    route: Any

    def __init__(
        self,
        points: Any,
        attrs: Mapping[str, Any] | None = None,
        *,
        index: Any = None,
        sequence: int = 0,
        timestamp_ns: int | None = None,
        clock: str | None = None,
        sensor: Sensor | None = None,
        label: str | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        points = as_coordinates("points", points, copy=True)
        if index is None:
            index = torch.arange(len(points), device=points.device)
        else:
            index = as_attr("index", index, points)
            if index.ndim != 1 or (index.is_floating_point() and len(index)):
                raise InputError("index must be one whole number a point.")
        if timestamp_ns is not None:
            timestamp_ns = options.integer("timestamp_ns", timestamp_ns, least=-(2**63))
        if not isinstance(sensor, Sensor | None):
            raise InputError(f"sensor must be an sg.Sensor, not {sensor!r}.")
        if not isinstance(info, Mapping | None):
            raise InputError(f'info must map names to values, as in {{"site": 4}}, not {info!r}.')
        vars(self).update(
            points=points,
            attrs=MappingProxyType(_checked_attrs(attrs or {}, points)),
            index=index.long(),
            sequence=options.integer("sequence", sequence, least=0),
            timestamp_ns=timestamp_ns,
            clock=None if clock is None else options.text("clock", clock),
            sensor=sensor or _DEFAULT_SENSOR,
            label=label,
            info=MappingProxyType(dict(info or {})),
            results=_NO_RESULTS,
            route=None,
        )
        finite = finite_indices("points", points)
        if finite is not None:
            vars(self).update(vars(self._take(finite)))

    def __len__(self) -> int:
        return self.points.shape[0]

    def __getitem__(self, rows: Any) -> "Frame":
        """Keep the points that a mask, indices or a slice pick, as `select` does."""
        if isinstance(rows, str | int | tuple):
            raise InputError(
                f"A frame takes a mask, indices or a slice, not {rows!r:.40}. For values, index "
                "frame.points or frame.attrs."
            )
        return self.select(np.arange(len(self))[rows] if isinstance(rows, slice) else rows)

    # Python would otherwise iterate by `__getitem__`.
    __iter__ = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Give the (N, 3) points, read-only unless they are copied."""
        points = self.points.detach().cpu().numpy()
        points.flags.writeable = False
        return np.array(points, dtype, copy=copy)

    def _repr_png_(self) -> bytes:
        """Draw the frame, for a notebook."""
        return resolve_name("streamgeo.viewer.snapshot:png")(self)

    def __bool__(self) -> bool:
        # An empty frame is still a frame: `if frame:` must not mistake it for None.
        return True

    @property
    def device(self) -> torch.device:
        return self.points.device

    @property
    def position(self) -> tuple[int, int] | None:
        """Its index in the folder or recording that it was replayed from, and their length.

        That says how it came, not what it is, so it is no field and is never saved.
        """
        return vars(self).get("_position")

    @property
    def history(self) -> tuple[Mapping[str, Any], ...] | None:
        """The operators that it has passed, as steps of a chain; None if it was in no stream."""
        earlier = vars(self).get("_history")
        if self.route is None:
            return earlier
        operators = (stage.operator for stage in self.route.stages)
        return (*(earlier or ()), *(one.description for one in operators if one))

    @property
    def metric_attrs(self) -> tuple[str, ...]:
        return self.result(results.METRIC_ATTRS) or ()

    @property
    def grid(self) -> tuple[int, int] | None:
        """The height and width of the image or scan that `index` counts in, if there is one."""
        camera = self.sensor.intrinsics
        size = self.info.get("height"), self.info.get("width")
        height, width = size if camera is None else (camera.height, camera.width)
        if not (isinstance(height, int) and isinstance(width, int)):
            return None
        first, last = torch.aminmax(self.index) if len(self) else (0, 0)
        return (height, width) if first >= 0 and last < height * width else None

    @property
    def bounds(self) -> Tensor:
        """(2, 3) lowest and highest corner of the box around the points; zeros if empty."""
        if len(self) == 0:
            return self.points.new_zeros(2, 3)
        return torch.stack(torch.aminmax(self.points, dim=0))

    @property
    @serial_torch
    def objects(self) -> tuple["Frame", ...]:
        """A frame for each object of `split_objects`, with its `prediction`, `box` and `track`."""
        if "object" not in self.attrs:
            return ()
        shared = self._with_results(objects.shared_results(self.results, self.attrs))
        parts = objects.object_fields(self.points, self.index, self.attrs, self.results)
        return tuple(
            shared._with_fields(
                **own_fields,
                results={**shared.results, **own},
                info=MappingProxyType(
                    {**shared.info, **{n: value for n, (r, value) in own.items() if r.in_info}}
                ),
            )
            for own_fields, own in parts
        )

    @property
    def footprint(self) -> Tensor | None:
        """(K, 4, 3) corners of rectangles that cover one of `objects` from above; else None.

        For a vehicle or a small thing that is its box's base. A long one's follow its bends.
        """
        label = self.prediction.label if self.prediction else None
        return None if self.box is None else obstacles.footprint(self.points, self.box, label)

    def result(self, result: Result[Value] | str) -> Value | None:
        """Get a result by its declaration or name; None if it is not set, or no longer holds."""
        held = self.results.get(result if isinstance(result, str) else result.name)
        return None if held is None else held[1]

    def with_result(self, result: Result[Value], value: Value | None) -> "Frame":
        """Set `result` to `value`, which is not copied. None removes it."""
        held = dict(self.results)
        if value is None:
            held.pop(result.name, None)
        elif result.accepts(value):
            held[result.name] = result, value
        else:
            raise InputError(f"{result.name} must be a {result.type.__name__}, not {value!r:.80}.")
        return self._with_results(held)

    def replace(self, **changes: Any) -> "Frame":
        """Change fields, or results by name, and drop the results that this outdates.

        Nothing is copied or checked: `select`, `with_points` and `with_attrs` do both.
        """
        named = {name: changes.pop(name) for name in list(changes) if name not in _FIELDS}
        for name in changes.keys() & {"attrs", "info"}:
            changes[name] = MappingProxyType(dict(changes[name]))
        frame = self._with_fields(**changes)
        if self.results and (frame.points is not self.points or frame.attrs is not self.attrs):
            change = Depends.NOTHING if frame.points is self.points else Depends.POINTS
            attrs = [name for name in self.attrs if frame.attrs.get(name) is not self.attrs[name]]
            frame = frame._outdated(change, attrs)
        for name, value in named.items():
            if name not in results.DECLARED:
                options.choice("A frame's field", name, [*_FIELDS, *results.DECLARED])
            frame = frame.with_result(results.DECLARED[name], value)
        return frame

    def with_attrs(self, **attrs: Any) -> "Frame":
        """Add or replace (N, ...) attributes, which are copied."""
        return self.replace(attrs={**self.attrs, **_checked_attrs(attrs, self.points)})

    def with_info(self, **info: Any) -> "Frame":
        """Add or replace entries of `info`."""
        return self.replace(info={**self.info, **info})

    def with_position(self, index: int, count: int) -> "Frame":
        """Set `position`."""
        return self._with_fields(_position=(index, count))

    def with_history(self, steps: Sequence[Mapping[str, Any]] | None) -> "Frame":
        """Set `history`, and take the frame off its route."""
        return self._with_fields(_history=None if steps is None else tuple(steps), route=None)

    def with_points(self, points: Any) -> "Frame":
        """Move the points to a copy of (N, 3) `points`, and drop what that outdates."""
        return self.moved(as_attr("points", as_points("points", points), self.points))

    def moved(self, points: Tensor, *, normals: Tensor | None = None) -> "Frame":
        """Do `with_points` without the copy and the checks, and set any new (N, 3) normals."""
        return self._with_coordinates(points, normals)._outdated(Depends.POINTS, ["normals"])

    def transformed(self, matrix: NDArray[Any], points: Tensor, normals: Tensor | None) -> "Frame":
        """Take (N, 3) `points` and `normals` that went through a (4, 4) `matrix`; results follow.

        `geometry.transform` is the whole job, the sensor included.
        """
        # A file's coordinate reference system describes the old coordinates.
        info = {name: value for name, value in self.info.items() if not name.startswith("crs_")}
        frame = self._with_coordinates(points, normals, info=MappingProxyType(info))
        if not self.results:
            return frame
        change = Depends.COORDINATES | (Depends.NOTHING if is_rigid(matrix) else Depends.POINTS)
        return frame._outdated(change, matrix=matrix)

    def select(self, rows: Any) -> "Frame":
        """Keep the points that an (N,) mask or (M,) indices pick, with their attributes.

        An (H, W) mask picks by pixel, in a frame that has a camera or a scan's grid. Objects that
        keep any points keep their boxes, labels and tracks.
        """
        rows = as_tensor("rows", rows).to(self.device)
        # OpenCV's masks are uint8, which could not index so many points.
        if rows.dtype == torch.uint8 and (rows.ndim == 2 or rows.numel() == len(self) > 256):
            rows = rows > 0
        if rows.dtype == torch.bool and rows.ndim == 2 and self.grid is not None:
            if rows.shape != self.grid:
                raise InputError(
                    f"The mask has shape {tuple(rows.shape)}, but the frame's image has "
                    f"{self.grid[0]} rows of {self.grid[1]}. Resize the mask to that."
                )
            rows = rows.flatten()[self.index]
        if rows.dtype == torch.bool and rows.shape == (len(self),):
            rows = true_indices(rows)
            return self if len(rows) == len(self) else self._take(rows)
        if rows.ndim != 1 or rows.dtype == torch.bool or (rows.is_floating_point() and len(rows)):
            raise InputError(
                f"rows must be a mask of {len(self)} values or a list of indices, "
                f"not {rows.dtype} of shape {tuple(rows.shape)}."
            )
        rows = rows.long()
        low, high = map(int, rows.aminmax()) if len(rows) else (0, -1)
        if low < 0 or high >= len(self):
            raise InputError(f"rows must be from 0 to {len(self) - 1}, the frame's last point.")
        return self._take(rows)

    def to(self, device: torch.device | str) -> "Frame":
        """Move the frame's tensors to `device`. `depth` and predictions stay on the CPU."""
        try:
            points = self.points.to(torch.device(device))
        except torch.OutOfMemoryError:
            raise
        except (AssertionError, RuntimeError, TypeError) as error:
            raise DeviceError(
                f'Cannot move a frame to {device!r} ({error}). Pass "cpu", or a GPU that exists.'
            ) from error
        if points is self.points:
            return self
        device = points.device
        return self._with_fields(
            points=points,
            attrs=MappingProxyType({name: value.to(device) for name, value in self.attrs.items()}),
            index=self.index.to(device),
            results={
                name: (result, results.to_device(value, device) if result.on_device else value)
                for name, (result, value) in self.results.items()
            },
        )

    def _take(self, kept: Tensor) -> "Frame":
        attrs = {name: take_indices(values, kept) for name, values in self.attrs.items()}
        points, index = take_indices(self.points, kept), take_indices(self.index, kept)
        frame = self._with_fields(points=points, attrs=MappingProxyType(attrs), index=index)
        if not self.results:
            return frame
        valid = still_valid(self.results, Depends.POINTS, attrs)
        return frame._with_results({**valid, **objects.outlasting_selection(self.results)})

    def _with_coordinates(self, points: Tensor, normals: Tensor | None, **others: Any) -> "Frame":
        attrs = {name: values for name, values in self.attrs.items() if name != "normals"}
        if normals is not None:
            attrs["normals"] = normals
        return self._with_fields(points=points, attrs=MappingProxyType(attrs), **others)

    def _outdated(
        self, change: Depends, attrs: Collection[str] = (), matrix: NDArray[Any] | None = None
    ) -> "Frame":
        """Move or drop the results that depend on `change` or on `attrs`."""
        if not self.results:
            return self
        return self._with_results(still_valid(self.results, change, attrs, matrix))

    def _with_results(self, held: Held) -> "Frame":
        """Hold these results and no others, and have `info` show the same."""
        info = dict(self.info)
        for name, (result, value) in self.results.items():
            # A user's own entry of that name is not the result, and stays.
            if result.in_info and name not in held and info.get(name, _ABSENT) in [value]:
                del info[name]
        for name, (result, value) in held.items():
            if result.in_info and self.result(result) is not value:
                info[name] = value
        return self._with_fields(results=held, info=MappingProxyType(info))

    def _with_fields(self, **changes: Any) -> "Frame":
        frame = object.__new__(Frame)
        vars(frame).update(vars(self), **changes)
        return frame

    def __getstate__(self) -> dict[str, Any]:
        # For copy.deepcopy and the workers of a DataLoader: mapping proxies cannot be sent.
        plain = {name: dict(getattr(self, name)) for name in ("attrs", "info", "results")}
        return {**vars(self), **plain, "route": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        proxies = {name: MappingProxyType(state[name]) for name in ("attrs", "info")}
        vars(self).update(state, **proxies)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} points", f"sequence={self.sequence}", f"device={self.device}"]
        if self.attrs:
            parts.append(f"attrs={list(self.attrs)}")
        if self.label is not None:
            parts.append(f"label={self.label!r}")
        if self.info:
            parts.append(f"info={list(self.info)}")
        parts += [n for n in ("graph", "metric", "signature") if n in self.results]
        if self.object_predictions is not None:
            parts.append(f"objects={len(self.object_predictions)}")
        if self.prediction is not None:
            parts.append(f"prediction={self.prediction}")
        return f"Frame({', '.join(parts)})"


_FIELDS = tuple(field.name for field in fields(Frame))

Cloud = Frame | ArrayLike


def as_frame(cloud: Cloud) -> Frame:
    """Wrap (N, 3) points in a frame; a frame is returned as it is."""
    return cloud if isinstance(cloud, Frame) else Frame(cloud)


def _checked_attrs(attrs: Mapping[str, Any], points: Tensor) -> dict[str, Tensor]:
    checked = as_attrs(attrs, points)
    if "normals" in checked and checked["normals"].shape != points.shape:
        raise InputError(
            f"attrs['normals'] must have shape (N, 3), not {tuple(checked['normals'].shape)}."
        )
    return checked
