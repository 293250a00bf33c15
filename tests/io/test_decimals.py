import numpy as np
import pytest

import streamgeo as sg
from streamgeo.io.formats import decimals
from tests.io.helpers import assert_same, numbered


def fill(text, rows, width):
    table = np.empty((rows, width))
    return table if decimals.fill(np.frombuffer(text.encode(), np.uint8), table) else None


@pytest.mark.parametrize("spec", ["%.9g", "%.3f", "%.6e", "%d"])
def test_values_are_those_of_python(spec):
    random = np.random.default_rng(0)
    words = [spec % v for v in random.normal(size=3000) * 10.0 ** random.integers(-9, 9, 3000)]
    assert fill(" ".join(words) + " \r\n", 1, 3000)[0].tolist() == list(map(float, words))


@pytest.mark.parametrize(
    "text", ["1", "1 2 3", "1 nan", "1-2", "1 .", "1 2.3.4", "1 2e-", "1 2e-100", "1 " + "9" * 17]
)
def test_anything_else_is_declined(text):
    assert fill(text + "\n", 1, 2) is None


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
def test_a_large_text_file_reads_exactly_and_keeps_its_checks(tmp_path, suffix):
    frame, path = numbered(1, 25_000), tmp_path / f"a.{suffix}"
    sg.write(path, frame, encoding="ascii")
    back = sg.read(path)
    assert_same([back.points, back.attrs], [frame.points, frame.attrs])
    path.write_text(path.read_text().rstrip() + ".5\n")
    with pytest.raises(sg.FormatError):
        sg.read(path)
