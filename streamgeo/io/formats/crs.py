"""Between a file's coordinate reference system and the metres that a frame is in."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgeo.core.errors import InputError

# GeoTIFF's keys, and its value for what is not in the EPSG's register.
_MODEL, _GEODETIC, _PROJECTED, _VERTICAL = 1024, 2048, 3072, 4096
_UNIT, _UNIT_SIZE, _VERTICAL_UNIT = 3076, 3077, 4099
_USER_DEFINED = 32767
_GEOGRAPHIC_MODEL = 2
GEOGRAPHIC_KEYS = {_MODEL: _GEOGRAPHIC_MODEL}
_METRES_A_DEGREE = 111_320.0
# This many degrees from its meridian, the projection stretches lengths by up to 15 %.
_MAX_LONGITUDE_OFFSET = 30.0
# To place a projection by.
_ENOUGH_POINTS = 2**20


@dataclass(frozen=True)
class Units:
    """How a file's coordinates become metres. JSON can hold its fields.

    Attributes:
        sizes: Metres in a unit of x, y and z; for angles, roughly.
        wkt: The CRS of the points once they are metres, if it is known.
        geographic: If x and y are angles, their CRS. They are projected into `wkt`.
        is_eastward: Whether those longitudes run to 360 degrees.
    """

    sizes: tuple[float, float, float] = (1.0, 1.0, 1.0)
    wkt: str | None = None
    geographic: str | None = None
    is_eastward: bool = False

    def to_metres(self, points: NDArray[Any]) -> NDArray[Any]:
        """Convert (N, 3) coordinates of the file."""
        if self.geographic:
            return np.c_[*self._project(points, "FORWARD"), points[:, 2] * self.sizes[2]]
        return points if set(self.sizes) == {1} else points * self.sizes

    def from_metres(self, points: NDArray[Any]) -> NDArray[Any]:
        """Convert (N, 3) metres back."""
        if not self.geographic:
            return points / self.sizes
        x, y = self._project(points, "INVERSE")
        return np.c_[x % 360 if self.is_eastward else x, y, points[:, 2] / self.sizes[2]]

    def _project(self, points: NDArray[Any], direction: str) -> tuple[Any, Any]:
        import pyproj

        flat = _horizontal(pyproj.CRS(self.wkt))
        transformer = pyproj.Transformer.from_crs(self.geographic, flat, always_xy=True)
        x, y = transformer.transform(points[:, 0], points[:, 1], direction=direction)
        if not np.isfinite([x, y]).all():
            raise InputError("its points lie too far apart to convert between degrees and metres.")
        return np.atleast_1d(x), np.atleast_1d(y)


def units_of(name: object, wkt: str, keys: Mapping[int, float], points: NDArray[Any]) -> Units:
    """Find the units of (N, 3) `points` from a WKT, which may be empty, and GeoTIFF's `keys`."""
    import pyproj  # It takes a tenth of a second, which files with no CRS are spared.

    crs = None
    with suppress(pyproj.exceptions.CRSError):
        crs = pyproj.CRS.from_wkt(wkt) if wkt else None
    if wkt and crs is None and not keys:
        warnings.warn(
            f"{name}: its CRS is not valid WKT, so its units are taken for metres.", stacklevel=6
        )
    is_from_keys = crs is None
    crs = crs or _from_keys(keys)
    axes = crs.axis_info if crs else []
    is_angular = bool(crs and crs.is_geographic)
    across = axes[0].unit_conversion_factor if axes else 1.0
    if is_from_keys and not is_angular:
        across = keys.get(_UNIT_SIZE) or _unit_size(keys.get(_UNIT)) or across
    up = _unit_size(keys.get(_VERTICAL_UNIT))
    if len(axes) > 2 and (up is None or not is_from_keys):
        up = axes[2].unit_conversion_factor
    # Where no unit of height is given, surveys use that of x and y.
    up = up or (1.0 if is_angular else across)
    if not (0 < across < math.inf and 0 < up < math.inf):
        raise ValueError(f"its CRS has units of {across} and {up} m")
    if is_angular:
        return _projection(name, crs, math.degrees(across), up, points)
    if crs is None or (not is_from_keys and {axis.unit_conversion_factor for axis in axes} == {1}):
        return Units((across, across, up), wkt or None)
    return Units((across, across, up), _to_wkt(_in_metres(crs.to_json_dict())))


def warn_if_not_metres(wkt: str) -> None:
    """Warn of a user's CRS that is not in the metres that a frame's points should be."""
    import pyproj

    with suppress(pyproj.exceptions.CRSError):
        names = {a.unit_name for a in pyproj.CRS(wkt).axis_info if a.unit_conversion_factor != 1}
        if names:
            warnings.warn(
                f'info["crs_wkt"] is in {" and ".join(sorted(names))}, so the points are written '
                "as if they were. If they are metres, give a CRS in metres.",
                stacklevel=5,
            )


def _from_keys(keys: Mapping[int, float]) -> Any:
    import pyproj

    def registered(key: int) -> Any:
        with suppress(pyproj.exceptions.CRSError):
            return (
                pyproj.CRS.from_epsg(int(keys[key]))
                if 0 < keys.get(key, 0) < _USER_DEFINED
                else None
            )

    model = keys.get(_MODEL)
    if model == _GEOGRAPHIC_MODEL:
        # A datum of the user's own differs too little from WGS 84 to change a length.
        crs = registered(_GEODETIC) or pyproj.CRS.from_epsg(4326)
    else:
        # A projection names the geodetic CRS that it is based on, too.
        crs = registered(_PROJECTED if model == 1 or keys.get(_PROJECTED) else _GEODETIC)
    vertical = registered(_VERTICAL)
    if crs and vertical and vertical.is_vertical and len(crs.axis_info) == 2:
        return pyproj.crs.CompoundCRS(f"{crs.name} + {vertical.name}", [crs, vertical])
    return crs


def _unit_size(code: float | None) -> float | None:
    """Give the metres in the unit of an EPSG code; None if it names none."""
    import pyproj

    if code in (None, 0, _USER_DEFINED):
        return None
    for unit in pyproj.get_units_map("EPSG", "linear", allow_deprecated=True).values():
        if unit.code == str(code):
            return unit.conv_factor
    raise InputError(f"its CRS has the unit {code}, which is no known length. Correct its CRS.")


def _projection(name: object, crs: Any, degrees: float, up: float, points: NDArray[Any]) -> Units:
    """Choose a transverse Mercator about the nearest whole degree, which keeps lengths true."""
    import pyproj
    from pyproj.crs.coordinate_operation import TransverseMercatorConversion

    if len(points) > _ENOUGH_POINTS:
        ends = [pick(values) for values in points.T[:2] for pick in (np.argmin, np.argmax)]
        points = np.concatenate([points[:: len(points) // _ENOUGH_POINTS + 1], points[ends]])
    longitudes, latitudes = (points[:, :2] if len(points) else np.zeros((1, 2))).T * degrees
    if abs(longitudes).max() > 360 or abs(latitudes).max() > 90:
        message = (
            f"{name}: its CRS says degrees, but no place has these. They are taken for metres."
        )
        warnings.warn(message, stacklevel=7)
        return Units()
    meridian = (round(np.sort(longitudes)[len(longitudes) // 2]) + 180) % 360 - 180
    offsets = np.radians(longitudes - meridian)
    if (abs(np.sin(offsets)) * np.cos(np.radians(latitudes))).max() > math.sin(
        math.radians(_MAX_LONGITUDE_OFFSET)
    ):
        raise InputError(
            f"it is in degrees, and reaches over {_MAX_LONGITUDE_OFFSET:.0f} degrees from its "
            "middle, so no flat map keeps its lengths. Split it into tiles."
        )
    geographic = _horizontal(crs)
    conversion = TransverseMercatorConversion(longitude_natural_origin=meridian)
    title = f"{geographic.name} / transverse Mercator at {meridian}"
    flat: Any = pyproj.crs.ProjectedCRS(conversion, title, geodetic_crs=geographic)
    if crs.is_compound:
        flat = pyproj.crs.CompoundCRS(title, [flat, crs.sub_crs_list[1]])
    across, wkt = _METRES_A_DEGREE * degrees, _to_wkt(_in_metres(flat.to_json_dict()))
    is_eastward = bool(degrees < 1.01 and longitudes.max() > 180)
    return Units((across, across, up), wkt, geographic.to_wkt(), is_eastward)


def _horizontal(crs: Any) -> Any:
    import pyproj

    crs = crs.sub_crs_list[0] if crs.is_compound else crs
    return pyproj.CRS(crs.source_crs if crs.is_bound else crs).to_2d()


def _in_metres(crs: dict[str, Any]) -> dict[str, Any]:
    """Give a PROJJSON CRS metres on each axis. Its parameters have their own units, and so hold."""
    changed = dict(crs)
    if "components" in crs:
        changed["components"] = list(map(_in_metres, crs["components"]))
    elif "source_crs" in crs:
        return changed | {"source_crs": _in_metres(crs["source_crs"])}
    else:
        system = crs["coordinate_system"]
        axes = [axis | {"unit": "metre"} for axis in system["axis"]]
        changed["coordinate_system"] = system | {"axis": axes}
    if changed != crs:  # Its codes would name the old units.
        changed["name"] += ", in metres"
        for part in (changed, changed.get("coordinate_system", {})):
            part.pop("id", None)
            part.pop("ids", None)
    return changed


def _to_wkt(description: dict[str, Any]) -> str:
    """Write a PROJJSON CRS as the WKT that LAS asks for, or else as the newer kind."""
    import pyproj

    crs = pyproj.CRS.from_json_dict(description)
    with suppress(pyproj.exceptions.CRSError):
        return crs.to_wkt("WKT1_GDAL") or crs.to_wkt()
    return crs.to_wkt()
