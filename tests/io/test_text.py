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
        ("x;y;z;i\n1;2;1 234,5;7\n", "z has '1 234,5'"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 columns"),
        ("id,a,b,c\n1,2,3,4\n", "columns="),
        ("1.000 2.000 3.000\n" * 8 + "1.000 2.000 3.0", "middle of a number"),
    ],
)
def test_what_is_doubtful_is_refused(tmp_path, text, cause):
    with pytest.raises(sg.StreamGeoError, match=rf"a\.txt.*{cause}"):
        read(tmp_path, text)


def test_columns_by_option_and_by_their_values(tmp_path):
    frame = read(tmp_path, "1700000000000000001 1 2 3\n", columns=["stamp", "x", "y", "z"])
    assert frame.attrs["stamp"].tolist() == [1700000000000000001]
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
