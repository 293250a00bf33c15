import inspect
import io

import imageio.v3 as iio
import numpy as np
import pytest

import streamgeo as sg
from streamgeo import ops
from streamgeo.ops.factories import WITHOUT_A_STREAM
from tests.viewer.obstacles import tracked


def test_a_frame_is_indexed_like_its_points_and_stays_immutable():
    frame = tracked()
    points = np.asarray(frame)
    for rows in (points[:, 0] > 7, [5, 2], slice(None, None, -7)):
        assert np.array_equal(frame[rows], points[rows])
        assert np.array_equal(frame[rows].attrs["object"], frame.attrs["object"].numpy()[rows])
    assert not points.flags.writeable and np.array(frame).flags.writeable
    assert np.asarray(frame, np.float64).dtype == np.float64
    with pytest.raises(sg.InputError, match=r"frame\.attrs"):
        frame["object"]


def test_a_frame_shows_itself_as_a_picture():
    blank, picture = (iio.imread(io.BytesIO(f._repr_png_())) for f in (sg.Frame([]), tracked()))
    assert blank.std() == 0 and (picture == (0, 114, 178)).all(axis=2).sum() > 500


def test_an_operator_that_is_given_a_frame_names_the_function():
    for mistake in (lambda: ops.denoise(tracked()), lambda: ops.denoise()(tracked())):
        with pytest.raises(sg.InputError, match=r"sg\.denoise\.denoise\b"):
            mistake()
    for name, function in WITHOUT_A_STREAM.items():
        found = sg
        for part in function.split("."):
            found = getattr(found, part)
        assert name in ops.__all__ and callable(found)


def test_signatures_are_short():
    assert str(inspect.signature(sg.geometry.transform)).startswith(
        "(frame: Frame | ArrayLike, matrix: ArrayLike, *, coordinate_frame: str | None = None"
    )
    for package in (sg, sg.geometry, sg.motion, sg.sim, ops):
        for value in filter(inspect.isroutine, (getattr(package, n) for n in package.__all__)):
            assert "_SupportsArray" not in str(inspect.signature(value)), value
