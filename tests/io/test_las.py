import errno
import io
import json
import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import torch
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

import streamgeo as sg
from streamgeo import ops
from streamgeo.io.formats import las, vlrs
from tests.io.helpers import save

US_FOOT = 1200 / 3937


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wkt(code, version="WKT1_GDAL"):
    return WktCoordinateSystemVlr(pyproj.CRS(code).to_wkt(version))


def geo_keys(keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes())


def survey(name="a.las", version="1.4", form=6, records=(), extended=(), extra=(), **grid):
    """Flat ground of 10,000 steps a side, written by laspy, with random bits in every field."""
    header = laspy.LasHeader(version=version, point_format=form)
    header.scales = np.array(grid.get("scales", [0.01] * 3))
    header.offsets = np.array(grid.get("offsets", [5e5, 41e5, 100]))
    header.global_encoding.value, header.file_source_id = 1, 77
    header.add_extra_dims(list(extra))
    header.vlrs.extend([*records, laspy.VLR("vendor", 9, "Flight", b"\0\xff" * 9)])
    random = np.random.default_rng(0)
    array = random.integers(0, 64, 400 * header.point_format.size, np.uint8)
    points = laspy.PackedPointRecord(array.view(header.point_format.dtype()), header.point_format)
    data = laspy.LasData(header, points)
    data.X, data.Y, data.Z = random.integers(0, [10_000, 10_000, 9], (400, 3)).T
    if form > 8:
        data.scanner_channel[:] = 1
    data.evlrs = VLRList(extended) if extended else None
    data.write(name)
    return Path(name)


def facts(path):
    header = laspy.read(path).header
    records = [(r.user_id, r.record_id) for r in [*header.vlrs, *(header.evlrs or [])]]
    records = [record for record in records if record[0] not in ("copc", "laszip encoded")]
    grid = header.scales.tolist(), header.offsets.tolist(), header.global_encoding.value
    return str(header.version), header.point_format.dtype(), grid, records


EXTRA = [
    laspy.ExtraBytesParams("Echo width", "i2", "ns", scales=[0.1], offsets=[3.0]),
    laspy.ExtraBytesParams("Time", "u8"),
    laspy.ExtraBytesParams("three", "3u2"),
    *(laspy.ExtraBytesParams(f"Normal{axis}", "f4") for axis in "XYZ"),
]
DEGREES = {"scales": [1e-7, 1e-7, 1e-3], "offsets": [-100.4, 40, 50]}
KINDS = {
    **{f"format {n}": {"form": n} for n in range(11)},
    "1.1": {"version": "1.1", "form": 1},
    "1.3": {"version": "1.3", "form": 4},
    "geotiff": {"version": "1.2", "form": 3, "records": [geo_keys({1024: 1, 3072: 32612})]},
    "feet": {"records": [wkt("EPSG:2903")]},
    "degrees": {"records": [wkt("EPSG:4326")], **DEGREES},
    "to 360": {"records": [wkt("EPSG:4326")], **DEGREES, "offsets": [200, -89, 0]},
    "extended": {"extended": [wkt("EPSG:2992"), laspy.VLR("big", 1, "", bytes(range(256)) * 999)]},
    "extra bytes": {"extra": EXTRA},
}


@pytest.mark.parametrize("kind", KINDS)
def test_las_to_las_changes_no_byte_even_through_a_recording_and_laz(kind):
    path = survey(**KINDS[kind])
    json.dumps(dict(sg.read(path).info))
    sg.write("b.laz", sg.Recording(save("a.zarr", [sg.read(path)]))[0])
    assert facts("b.laz") == facts(path)
    sg.write("b.las", sg.read("b.laz"))
    assert Path("b.las").read_bytes() == path.read_bytes()


@pytest.mark.filterwarnings("ignore:.*COPC")
def test_real_files_keep_their_points_and_records(data):
    for path in (data / "sensors/formats/las").iterdir():
        sg.write(f"b{path.suffix}", sg.read(path))
        assert facts(f"b{path.suffix}") == facts(path), path
        assert (
            laspy.read(f"b{path.suffix}").points.array.tobytes()
            == laspy.read(path).points.array.tobytes()
        )


@pytest.mark.parametrize("most", [255, 65535])
@pytest.mark.parametrize("step", [1, 257])
def test_colours_keep_their_depth(most, step):
    data = laspy.read(survey(form=7))
    data.red = data.green = data.blue = np.linspace(0, most, 400).astype(int) // step * step
    data.write("a.las")
    sg.write("b.las", sg.read("a.las"))
    assert Path("b.las").read_bytes() == Path("a.las").read_bytes()


@pytest.mark.parametrize("kind", ["geotiff", "feet", "degrees", "extended"])
def test_a_chain_keeps_all_that_it_does_not_change(kind):
    path = survey(**KINDS[kind])
    low = sg.read(path).points.median(dim=0).values.numpy() - [0, 1e3, 1e3]
    stages = ops.crop(low=low), ops.remove_outliers(), ops.denoise()
    (frame,) = sg.iterate(sg.replay(path).pipe(*stages))
    sg.write("b.las", frame)
    assert facts("b.las") == facts(path)
    before, after = laspy.read(path).points.array[frame.index], laspy.read("b.las").points.array
    others = list(before.dtype.names[3:])
    assert 100 < len(after) < 250 and np.array_equal(before[others], after[others])
    assert (sg.read("b.las").points - sg.read(path).points[frame.index]).abs().max() < 0.2


def test_attributes_can_be_added_and_left_out():
    frame = sg.read(survey(version="1.2", form=1, extra=EXTRA))
    colors = np.full((400, 3), 9, np.uint8)
    frame = frame.with_attrs(colors=colors, heat=np.arange(400.0), intensity=np.arange(400) / 7)
    sg.write("b.las", frame, attrs=[name for name in frame.attrs if name != "three"])
    back = sg.read("b.las")
    assert back.attrs.keys() == frame.attrs.keys() - {"three"}
    assert all(torch.equal(values, frame.attrs[name]) for name, values in back.attrs.items())
    assert laspy.read("b.las").header.point_format.id == 3
    sg.write("c.las", back)
    assert Path("c.las").read_bytes() == Path("b.las").read_bytes()


def test_our_own_file_passes_through_unchanged():
    attrs = {"heat": np.arange(3), "normals": np.eye(3), "intensity": np.float32([1, 2, 3])}
    sg.write("a.las", sg.Frame(np.eye(3), attrs))
    sg.write("b.las", sg.read("a.las"))
    assert Path("b.las").read_bytes() == Path("a.las").read_bytes()


@pytest.mark.parametrize(
    ("record", "units"),
    [
        (wkt("EPSG:2903"), [US_FOOT] * 3),
        (wkt("EPSG:2992+5703", "WKT2_2019"), [0.3048, 0.3048, 1]),
        (wkt("EPSG:32612+6360"), [1, 1, US_FOOT]),
        (geo_keys({1024: 1, 3072: 2903}), [US_FOOT] * 3),
        (geo_keys({1024: 1, 3072: 32612, 3076: 9002, 4099: 9001}), [0.3048, 0.3048, 1]),
        (geo_keys({1024: 1, 2048: 4326, 3072: 32767, 3076: 9003}), [US_FOOT] * 3),
        (geo_keys({3072: 32612, 4096: 6360}), [1, 1, US_FOOT]),
        (WktCoordinateSystemVlr('LOCAL_CS["Site",UNIT["foot",0.3048]]'), [0.3048] * 3),
    ],
)
def test_units_become_metres(record, units):
    frame = sg.read(survey(records=[record]))
    assert np.allclose(frame.points, laspy.read("a.las").xyz * units, rtol=0, atol=1e-6)
    if "crs_wkt" in frame.info:
        assert {
            axis.unit_conversion_factor for axis in pyproj.CRS(frame.info["crs_wkt"]).axis_info
        } == {1}


def test_an_unknown_unit_is_named():
    with pytest.raises(sg.InputError, match="unit 1234"):
        sg.read(survey(records=[geo_keys({1024: 1, 3076: 1234})]))


@pytest.mark.filterwarnings("ignore:.*no CRS")
@pytest.mark.parametrize("records", [[wkt("EPSG:4326")], [geo_keys({1024: 2, 2048: 4269})], []])
def test_degrees_become_true_lengths(records):
    points = sg.read(survey(records=records, **DEGREES)).points
    given = laspy.read("a.las").xyz
    lengths = pyproj.Geod(ellps="WGS84").line_lengths(given[:, 0], given[:, 1])
    assert np.allclose(points[:, :2].diff(dim=0).norm(dim=1), lengths, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*records of the LAS")
@pytest.mark.parametrize("suffix", ["ply", "pcd", "xyz"])
@pytest.mark.parametrize("kind", ["geotiff", "feet", "degrees"])
def test_other_formats_keep_a_crs_that_agrees_with_their_points(kind, suffix):
    source = laspy.read(survey(**KINDS[kind]))
    sg.write(f"b.{suffix}", sg.read("a.las"))
    sg.write("c.las", sg.read(f"b.{suffix}"))
    back = laspy.read("c.las")
    systems = back.header.parse_crs(), source.header.parse_crs()
    places = pyproj.Transformer.from_crs(*systems, always_xy=True).transform(*back.xyz.T[:2])
    assert np.allclose(places, source.xyz.T[:2], rtol=0, atol=source.header.scales[0] / 10)


def test_open3d_reads_past_a_long_crs(sdk):
    frame = sg.Frame(np.eye(3), info={"crs_wkt": pyproj.CRS("EPSG:32612+5703").to_wkt()})
    for name in ("a.ply", "a.pcd", "a.xyz"):
        sg.write(name, frame)
        assert len(sdk("open3d").io.read_point_cloud(name).points) == 3
        assert sg.read(name).info == frame.info


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_a_crs_that_has_no_place_is_said(suffix):
    with pytest.warns(UserWarning, match="no place for the CRS.*records of the LAS"):
        sg.write(f"b.{suffix}", sg.read(survey(**KINDS["feet"])))


@pytest.mark.parametrize("kind", ["feet", "degrees"])
def test_without_its_crs_a_frame_is_written_in_metres(kind):
    frame = sg.read(survey(**KINDS[kind]))
    info = {name: value for name, value in frame.info.items() if not name.startswith("crs_")}
    frame = frame.moved(frame.points - frame.points[0]).replace(info=info)
    sg.write("b.las", frame)
    assert np.allclose(laspy.read("b.las").xyz, frame.points, rtol=0, atol=1e-6)
    assert laspy.read("b.las").header.parse_crs() is None and ("vendor", 9) in facts("b.las")[3]
    sg.write("b.las", frame.with_info(crs_wkt=wkt("EPSG:32612").string))
    assert laspy.read("b.las").header.parse_crs().to_epsg() == 32612


def test_a_crs_of_the_users_that_is_not_in_metres_is_said():
    with pytest.warns(UserWarning, match="US survey foot"):
        sg.write("a.las", sg.Frame(np.eye(3), info={"crs_wkt": wkt("EPSG:2903").string}))


def test_about_the_earths_centre_up_is_away_from_it():
    frame = sg.read(survey(records=[wkt("EPSG:4978")], offsets=[0, 0, -6_356_752]))
    assert (sg.geometry.with_normals(frame).attrs["normals"][:, 2] < -0.9).all()


def test_points_that_leave_the_grid_get_another():
    frame = sg.read(survey())
    with pytest.warns(UserWarning, match="offsets"):
        sg.write("b.las", frame.with_points(frame.points + 1e8))
    assert np.allclose(laspy.read("b.las").xyz, frame.points + 1e8, rtol=0, atol=1e-6)


def test_a_record_too_large_to_carry_is_said(monkeypatch):
    monkeypatch.setattr(vlrs, "MAX_KEPT", 9999)
    with pytest.warns(UserWarning, match="lacks the records big 1"):
        sg.write("b.las", sg.read(survey(**KINDS["extended"])))


@pytest.mark.parametrize("kind", ["u1", "u8"])
def test_bytes_that_no_record_describes_are_kept(kind):
    data = bytearray(survey(extra=[laspy.ExtraBytesParams("a", kind)]).read_bytes())
    struct.pack_into("<H", data, data.index(b"LASF_Spec") + 16, 999)
    Path("a.las").write_bytes(data)
    sg.write("b.las", sg.read("a.las"))
    assert Path("b.las").read_bytes() == data
    sg.write("b.las", sg.read("a.las").with_attrs(heat=np.arange(400)))
    assert torch.equal(*(sg.read(name).attrs["ExtraBytes"] for name in ("a.las", "b.las")))


@pytest.mark.filterwarnings("ignore:.*no place")
@pytest.mark.parametrize("offsets", [[5e5, 41e5, 100], [0, 0, 0], [1000, 1000, -20]])
def test_the_normals_of_a_survey_face_up(offsets):
    frame = sg.read(survey(offsets=offsets))
    sg.write("b.ply", frame)
    frames = [frame, sg.Recording(save("a.zarr", [frame]))[0], sg.read("b.ply")]
    for each in [*frames, sg.Frame(frame.points + 1e5)]:
        assert (sg.geometry.with_normals(each).attrs["normals"][:, 2] > 0.9).all()


def test_the_normals_of_a_scan_still_face_its_sensor():
    data = laspy.create(point_format=0)
    data.xyz = sg.sim.Lidar(beams=16).scan(sg.sim.scene("room")).points.numpy()[::7]
    data.write("a.las")
    frame = sg.geometry.with_normals(sg.read("a.las"))
    assert ((frame.attrs["normals"] * frame.points).sum(dim=1) <= 1e-4).all()


def test_what_laz_would_spoil_is_refused():
    frame = sg.read(survey(form=9)).with_attrs(scanner_channel=np.arange(400) % 2)
    with pytest.raises(sg.InputError, match="several channels"):
        sg.write("b.laz", frame)


def test_a_full_disk_is_our_error():
    class Full(io.RawIOBase):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(sg.FileError, match="disk is full"), sg.core.disk.writing(Path("a.laz")):
        las.write(Full(), Path("a.laz"), sg.Frame(np.eye(3)))


@pytest.mark.parametrize(("time", "standard"), [(3.1e8, 1), (-2e7, 1), (4e5, 0)])
def test_a_new_file_has_deep_colours_and_the_kind_of_time_where_others_look(
    tmp_path, time, standard
):
    random = np.random.default_rng(0)
    colors = random.integers(2**16, size=(50, 3), dtype=np.uint16)
    attrs = {"colors": colors, "gps_time": time + np.arange(50.0)}
    sg.write(tmp_path / "a.las", sg.Frame(random.random((50, 3)), attrs))
    theirs = laspy.read(tmp_path / "a.las")
    assert np.array_equal(np.c_[theirs.red, theirs.green, theirs.blue], colors)
    assert not list(theirs.point_format.extra_dimension_names)
    assert theirs.header.global_encoding.gps_time_type == standard
    assert np.array_equal(sg.read(tmp_path / "a.las").attrs["colors"].numpy(), colors)
