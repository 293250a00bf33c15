import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamgeo as sg

POINTS = [[1.5, -2.25, 3.0], [4.5, 5.0, 6.125]]


def read(folder, text, **options):
    (folder / "a.txt").write_bytes(text.encode())
    return sg.read(folder / "a.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n4.5  5 6.125",
        "1.5, -2.25, 3,\n4.5, 5, 6.125,\n",
        "1,5 -2,25 3\n4,5 5 6,125\n",
        "\ufeffX;Y;Z\r\n1,5;-2,25;3\r\n;;\r\n\r\n4,5;5;6,125\r\n",
        '"x","y","z"\n"1,5","-2,25","3"\n"4,5","5","6,125"\n',
        "Scan of 2024 01 05\n\n//Z\tX\tY\n3\t1.5\t-2.25\n6.125\t4.5\t5\n",
        "1.5 \N{MINUS SIGN}2.25 3\n4.5 5 6.125\n",
        "2\n1.5 -2.25 3\n4.5 5 6.125\n",
        "1\n1.5 -2.25 3\n1\n4.5 5 6.125\n",
        "name,x (mm),y (mm),z (mm)\nA,1500,-2250,3000\nB,4500,5000,6125\nC,,1,1\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("1 2 3\n4 5\n", "line 2"),
        ("1 x 3\n4 5 6\n", "line 1"),
        ("1 2 3\n4 five 6\n", "line 2"),
        ("3\n1 2 3\n", "says 3 points"),
        ("x;y;z\n1.234,5;2;3\n", "thousands"),
        ("x;y;z\n1 234,5;2;3\n", "not a row"),
        ("x;y;z;i\n1;2;1 234,5;7\n", "line 2 has '1 234,5'"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 columns"),
        ("x\ty\tz\nabout 1\t2\t3\n4\t5\t6\n", "line 2"),
        ("x,y,z\na,b,3\n4,5,6\n", "line 2"),
        ("id,a,b,c\n1,2,3,4\n", "columns="),
    ],
)
def test_what_is_doubtful_is_refused(tmp_path, text, cause):
    with pytest.raises(sg.StreamGeoError, match=rf"a\.txt.*{cause}"):
        read(tmp_path, text)


def test_columns_by_option_and_by_their_values(tmp_path):
    frame = read(tmp_path, "1700000000000000001 1 2 3\n", columns=["stamp", "x", "y", "z"])
    assert frame.attrs["stamp"].tolist() == [1700000000000000001]
    frame = read(tmp_path, "x,y,z,t\n1,2,3,0\n1,2,3,1700000000000000001\n")
    assert frame.attrs["t"].tolist() == [0, 1700000000000000001]
    assert list(read(tmp_path, "1 2 3 0 0.6 0.8 9 8 255\n").attrs) == ["normals", "colors"]


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=8),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
)
def test_any_table_reads_back(tmp_path_factory, rows, marks):
    text = "".join(
        marks[0].join(repr(v).replace(".", marks[1]) for v in row) + "\n" for row in rows
    )
    assert np.array_equal(read(tmp_path_factory.getbasetemp(), text).points, rows)


def test_a_word_among_whole_numbers_is_not_blamed_on_a_decimal_comma(tmp_path):
    with pytest.raises(sg.FormatError, match=r"line 3 has 'oops'.*'\.'"):
        read(tmp_path, "x,y,z\n1,2,3\n4,oops,6\n")


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("x (millimeters),y (millimeters),z (millimeters)", 0.001),
        ("x,y,z\nmm,mm,mm", 0.001),
        ("X,Y,Z\n# [cm],[cm],[cm]", 0.01),
        ("Units: feet\nx,y,z", 0.3048),
        ("Easting (US ft),Northing (US ft),Height (US ft)", 1200 / 3937),
        ("x_mm,y_mm,z_mm", 0.001),
        ("# frame num: 0\n# X1 (m), Y1 (m), Z1 (m)", 1),
        ('"Points:0","Points:1","Points:2"', 1),
        ("Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2", 1),
        ("XYZ[0][km],XYZ[1][km],XYZ[2][km]", 1000),
        ("CARTESIANX,cartesianY,CartesianZ", 1),
        ("Point_X,Point_Y,Point_Z", 1),
        ("%field.x,field.y,field.z", 1),
        ("E,N,H", 1),
    ],
)
def test_names_and_units_of_other_tools(tmp_path, header, unit):
    assert read(tmp_path, f"{header}\n15,25,35\n").points.tolist() == [
        [15 * unit, 25 * unit, 35 * unit]
    ]
    # With a column before them, so that only the names can have shown the coordinates.
    *titles, names = header.replace("# ", "").replace("%", "").split("\n")
    if not titles:
        frame = read(tmp_path, f"id,{names}\n7,15,25,35\n")
        assert frame.points.tolist() == [[15 * unit, 25 * unit, 35 * unit]]


@pytest.mark.parametrize(
    "text",
    [
        ",0,1,2\n0,1.5,-2.25,3\n1,4.5,5,6.125\n",
        "name,x,y,z\nA,1.5,-2.25,3\n# a comment\n#2,4.5,5,6.125\n",
        "name x y z\n#1 1.5 -2.25 3\n#2 4.5 5 6.125 # last\n",
        "x,y,z\n#0,0,0\n1.5,-2.25,3\n#7,8,9\n4.5,5,6.125\n",
        "elevation,X,Y,Z\n9,1.5,-2.25,3\n9,4.5,5,6.125\n",
    ],
)
def test_text_that_invites_a_wrong_guess(tmp_path, text):
    assert read(tmp_path, text).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x (parsec),y (parsec),z (parsec)\n1,2,3\n", "'parsec'"),
        ("x,y,z\nrod,rod,rod\n1,2,3\n", "'rod'"),
        ("x [deg] y [deg] z [m]\n1 2 3\n", "'deg'"),
        ("x,y,z (mm)\n1,2,3\n", "Give each its own"),
        ("lon,lat,alt\n-100.1,40.1,50\n", "degrees"),
        ("x;y;z\n1,234;2,345;3\n", "thousands"),
        ('x,y,z\n"1,234",2,3\n', "thousands"),
        ("0,1,2\n1.5,2.5,3.5\n", "numbers of the columns"),
        ("1 2 3\n" + "1.5 2.5 3.5\n" * 3, "numbers of the columns"),
        ('"","V1","V2","V3"\n"1",5,6,7\n', "columns="),
    ],
)
def test_what_could_be_read_two_ways_is_refused_but_not_called_damaged(tmp_path, text, cause):
    with pytest.raises(sg.StreamGeoError, match=cause) as caught:
        read(tmp_path, text)
    assert "damaged" not in caught.value.args[0].replace(str(tmp_path), "")


def test_a_decimal_comma_can_be_chosen(tmp_path):
    assert read(tmp_path, "1,234;2;3\n", decimal=",").points.tolist() == [[1.234, 2, 3]]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("x,y,z,class\n0,0,0,地面\n1,0,0,车辆\n".encode(encoding))
    with pytest.raises(sg.FormatError, match="not UTF-8"):
        sg.read(tmp_path / "a.csv")


def test_a_short_last_number_is_no_truncation(tmp_path):
    assert read(tmp_path, "1.125 2.125 3.125\n" * 30 + "1.125 2.125 0.5").points[-1, 2] == 0.5


def test_rows_that_lack_a_coordinate_are_counted(tmp_path):
    with pytest.warns(UserWarning, match="dropped 3 of its rows"):
        frame = read(tmp_path, "x,y,z\n1,,3\n1,2,3\n,,\nn/a,N/A,n/a\n#DIV/0!,2,3\n4,5,6\n")
    assert (frame.index.tolist(), frame.info["dropped_rows"]) == ([1, 4], 3)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xyz", "ply", "pcd", "las", "laz", "npy"])
@pytest.mark.parametrize("name", ["Label", "kind of thing"])
def test_words_keep_their_spelling(tmp_path, suffix, name):
    words = [
        "Tree",
        "NA",
        'a "b", c',
        "",
        "#2",
        "007",
        "车辆",
        "end_header",
        *map("w{:040}".format, range(2000)),
    ]
    rows = "".join('1.5,2,3,"{}"\n'.format(word.replace('"', '""')) for word in words)
    sg.write(tmp_path / f"b.{suffix}", read(tmp_path, f"x,y,z,{name}\n{rows}"))
    back = sg.read(tmp_path / f"b.{suffix}")
    [(key, known)] = back.info["categories"].items()
    assert key == {"Label": "labels"}.get(name, name)
    assert [known[code] for code in back.attrs[key]] == words


def test_a_csv_comes_out_as_it_went_in(tmp_path):
    text = "x,y,z,label,count\n1.5,2.0,3.0,tree,4\n2.0,3.0,4.0,car,5\n"
    sg.write(tmp_path / "b.csv", read(tmp_path, text))
    assert (tmp_path / "b.csv").read_text() == text


@pytest.mark.parametrize("between", ["", "# a note, with a comma\n", ";;\n"])
def test_decimal_commas_read_alike_with_and_without_other_lines(tmp_path, between):
    path = tmp_path / "a.csv"
    path.write_text(f"x;y;z\n1,234;-2,500;3\n{between}0,125;5,000;6,750\n")
    assert sg.read(path).points.tolist() == [[1.234, -2.5, 3], [0.125, 5, 6.75]]
