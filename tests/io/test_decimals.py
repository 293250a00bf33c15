import io

import numpy as np
import pytest

import streamgeo as sg
from streamgeo.io.formats.rows import write_rows
from tests.io.helpers import assert_same, numbered


def spelled(*columns, **options):
    write_rows(file := io.BytesIO(), columns, **options)
    return file.getvalue().decode().splitlines()


def floats(dtype):
    """Any bits at all, everyday values, and those beside powers of two and ten."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    bits = np.frombuffer(random.bytes(160_000), dtype)
    tens = (10.0 ** np.arange(-limits.maxexp // 4, limits.maxexp // 4)).astype(dtype)
    edges = np.concatenate([tens, np.ldexp(dtype(1), np.arange(limits.minexp - 20, limits.maxexp))])
    usual = [*random.normal(0, 50, 5000), *random.normal(5e5, 99, 5000).round(3), 0, -0.0]
    parts = [edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), [limits.max], usual]
    return np.concatenate([bits[np.isfinite(bits)], *parts], dtype=dtype)


@pytest.mark.parametrize(("dtype", "spec"), [(np.float32, "%.9g"), (np.float64, "%r")])
def test_every_float_is_written_so_that_python_reads_it_back(dtype, spec):
    values = floats(dtype)
    words = spelled(values)
    assert np.array(list(map(float, words)), dtype).tobytes() == values.tobytes()
    # Where two spellings are about as near, the last digit may differ.
    assert np.mean(np.array(words) == [spec % value for value in values.tolist()]) > 0.98


def test_whole_numbers_and_what_is_not_finite():
    columns = [
        np.array([-(2**63), 2**63 - 1, 0]),
        np.array([2**64 - 1, 10**19, 9], np.uint64),
        np.array([True, False, True]),
        np.array([-np.nan, np.inf, -np.inf], np.float32),
        np.array([0.5, 3, -0.0], np.float16),
    ]
    assert spelled(*columns, delimiter=",", prefix="v ") == [
        "v -9223372036854775808,18446744073709551615,1,nan,0.5",
        "v 9223372036854775807,10000000000000000000,0,inf,3.0",
        "v 0,9,1,-inf,-0.0",
    ]


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
def test_a_large_text_file_reads_exactly_and_keeps_its_checks(tmp_path, suffix):
    frame, path = numbered(1, 25_000), tmp_path / f"a.{suffix}"
    sg.write(path, frame, encoding="ascii")
    back = sg.read(path)
    assert_same([back.points, back.attrs], [frame.points, frame.attrs])
    path.write_text(path.read_text().rstrip() + ".5\n")
    with pytest.raises(sg.FormatError):
        sg.read(path)
