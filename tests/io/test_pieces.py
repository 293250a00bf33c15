"""A file that is read or written in pieces is the same as one that is done whole."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import streamgeo as sg
from streamgeo.cli import info
from streamgeo.cli.entry import execute
from streamgeo.io import files
from streamgeo.io.formats import pieces, text
from tests.io.helpers import assert_same
from tests.io.test_las import DEGREES, EXTRA, survey, wkt

FORMS = [(name, {}) for name in ("a.ply", "a.pcd", "a.las", "a.laz", "a.xyz", "a.csv")]
FORMS += [("a.ply", {"encoding": "ascii"}), ("a.pcd", {"encoding": "binary"})]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_pieces(monkeypatch):
    def start(rows=64):
        monkeypatch.setattr(pieces, "ROWS", rows)
        monkeypatch.setattr(text, "_BLOCK", 8 * rows)
        monkeypatch.setattr(text, "_LARGE_FILE", 0)

    return start


def cloud(count):
    """Only the last rows show what type some attributes need."""
    rng, is_late = np.random.default_rng(0), np.arange(count) >= count - 3
    attrs = {"colors": rng.integers(0, 256, (count, 3), "u1"), "big": is_late * 2**40}
    attrs |= {"user_data": is_late * 300, "normals": rng.random((count, 3), "f4")}
    return sg.Frame(rng.random((count, 3)) + np.array([5e5, 4e6, 0]), attrs)


@pytest.mark.parametrize(("name", "options"), FORMS)
@pytest.mark.parametrize("count", [256, 300])
def test_pieces_give_the_same_bytes_and_the_same_frame(in_pieces, name, options, count):
    sg.write(name, frame := cloud(count), **options)
    data, whole = Path(name).read_bytes(), sg.read(name)
    in_pieces()
    sg.write(name, frame, **options)
    assert Path(name).read_bytes() == data
    assert_same(sg.read(name), whole)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("kind", [{"form": 3, "extra": EXTRA}, {"records": [wkt(4326)], **DEGREES}])
def test_a_survey_keeps_its_fields_and_its_crs_in_pieces(in_pieces, name, kind):
    sg.write(f"whole_{name}", whole := sg.read(survey(name, **kind)))
    in_pieces()
    assert_same(sg.read(name), whole)
    assert execute(["convert", name, f"b_{name}"]) == 0
    assert Path(f"b_{name}").read_bytes() == Path(f"whole_{name}").read_bytes()


def test_what_only_a_late_row_shows_holds_for_all_rows(in_pieces):
    rows = ["0.1 2 3"] * 200
    header = "ply\nformat ascii 1.0\nelement vertex 201\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    Path("a.ply").write_text(header + "\n".join([*rows, "", "500000.123 2 3"]))
    Path("a.pts").write_text("\n".join(["200", *rows, "# next scan", "1", "4 5 6"]))
    Path("more.ply").write_text(header + "\n".join(rows * 2))
    Path("fewer.ply").write_text(header + "\n".join(rows))
    in_pieces()
    assert sg.read("a.ply").points[[0, -1], 0].tolist() == [0.1, 500000.123]
    assert sg.read("a.pts").points[-2:, 0].tolist() == [0.1, 4]
    for name in ("more.ply", "fewer.ply"):
        with pytest.raises(sg.FormatError, match="claims 201 rows"):
            sg.read(name)


@pytest.mark.parametrize("name", ["a.ply", "a.las"])
def test_a_cloud_is_never_held_twice(in_pieces, name):
    sg.write(name, frame := cloud(100_000))
    size = sum(part.nbytes for part in (frame.points, frame.index, *frame.attrs.values()))
    in_pieces(2000)
    tracemalloc.start()
    try:
        sg.write(name, sg.read(name))
        assert tracemalloc.get_traced_memory()[1] < 1.6 * size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.laz", "feet.las"])
def test_info_on_a_large_file_needs_only_its_header(monkeypatch, capsys, name):
    def facts():
        assert execute(["info", name, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    survey(name, records=[wkt(2227)]) if "feet" in name else sg.write(name, cloud(3000))
    read = facts()
    monkeypatch.setattr(info, "_LARGE_FILE", 0)
    monkeypatch.setattr(files, "_read", None)
    outlined = facts()
    bounds = read.pop("bounds"), outlined.pop("bounds")
    assert outlined == read
    assert np.allclose(*bounds, rtol=0, atol=1e-5) if ".la" in name else bounds[1] is None


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(form for form in FORMS if not form[0].endswith(("xyz", "csv"))),
        ("a.pcd", {"encoding": "binary_compressed"}),
    ],
)
def test_info_refuses_a_large_file_that_was_cut_short(monkeypatch, capsys, name, options):
    sg.write(name, cloud(3000), **options)
    Path(name).write_bytes(Path(name).read_bytes()[:-5000].rstrip())
    monkeypatch.setattr(info, "_LARGE_FILE", 0)
    assert execute(["info", name]) != 0
    assert "claims" in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "1.5 2 3 10 20 30\n\n# note\n4 5 6 40 50 60\n",
        "Site 4\nid;X (mm);Y (mm);Z (mm);kind;\n1;1,5;2;3;oak;\n;;;;;\n2;4;5;6;ash;\n",
        "1\n1 2 3 0.5\n1\n4 5 6 0.25",
    ],
)
def test_the_outline_of_text_has_the_count_and_attributes_that_reading_gives(content):
    (path := Path("a.txt")).write_text(content)
    found, frame = text.outline(path), sg.read(path)
    assert (found.total, list(found.frame.attrs)) == (2, list(frame.attrs))


@pytest.mark.parametrize("name", ["b.ply", "b.laz", "b.xyz"])
def test_an_interrupted_command_leaves_no_half_file(monkeypatch, in_pieces, name):
    def interrupted(cuts, task):
        yield from cuts[:3] if task == "Writing" else cuts
        if task == "Writing":
            raise KeyboardInterrupt

    sg.write("a.ply", cloud(1000))
    in_pieces()
    monkeypatch.setattr(pieces, "shown", interrupted)
    assert execute(["convert", "a.ply", name]) == 130
    assert [path.name for path in Path().iterdir()] == ["a.ply"]
