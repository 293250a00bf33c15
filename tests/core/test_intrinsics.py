import numpy as np
import pytest

import streamgeo as sg

LENS = {"width": 64, "height": 48, "fx": 42.0, "fy": 43.0, "cx": 31.0, "cy": 25.0}


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("none", [0.0] * 5),
        ("brown_conrady", [0.1, -0.03, 0.004, -0.006, 0.01]),
        ("inverse_brown_conrady", [0.1, -0.03, 0.004, -0.006, 0.01]),
        ("modified_brown_conrady", [0.1, -0.03, 0.004, -0.006, 0.01]),
        ("kannala_brandt4", [-0.005, 0.04, -0.04, 0.007, 0.0]),
        ("ftheta", [0.92, 0.0, 0.0, 0.0, 0.0]),
    ],
)
def test_rays_equal_the_realsense_sdks(sdk, model, coefficients):
    rs = sdk("pyrealsense2")
    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = LENS.values()
    lens.model, lens.coeffs = getattr(rs.distortion, model), coefficients
    rays = sg.Intrinsics(**LENS, distortion=model, coefficients=coefficients).rays()
    for row, column in np.ndindex(48, 64):
        if model == "modified_brown_conrady":  # The SDK can only project through this one.
            pixel = rs.rs2_project_point_to_pixel(lens, [*rays[row, column], 1])
            assert pixel == pytest.approx([column, row], abs=1e-3)
        else:
            point = rs.rs2_deproject_pixel_to_point(lens, [column, row], 1)
            assert point[:2] == pytest.approx(rays[row, column], abs=1e-5)


def test_rays_invert_the_rational_model():
    k1, k2, p1, p2, k3, k4, k5, k6 = k = (0.5, -0.05, 1e-3, -2e-3, -0.003, 0.8, 0.05, -0.02)
    x, y = np.moveaxis(
        sg.Intrinsics(**LENS, distortion="brown_conrady", coefficients=k).rays(), 2, 0
    )
    r2 = x**2 + y**2
    radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    columns = 42 * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)) + 31
    np.testing.assert_allclose(columns, np.tile(np.arange(64), (48, 1)), atol=1e-3)


@pytest.mark.parametrize("bad", [{"distortion": "fisheye"}, {"coefficients": [np.nan]}])
def test_a_bad_lens_is_refused(bad):
    with pytest.raises(sg.InputError, match=next(iter(bad))):
        sg.Intrinsics(**LENS, **bad)
