import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo.denoise.spatial.attributes import denoise_attributes
from tests.clouds import AWKWARD, awkward, noisy, sheet

POINTS = sheet(80)
X, Y, _ = POINTS.T
PATTERNS = {
    "checks": (X // 0.2 + Y // 0.2) % 2,
    "ramp": X + Y / 2,
    "ripples": np.sin(150 * X) * np.sin(150 * Y),
}


def denoised(values, device, points=POINTS):
    frame = sg.Frame(points, {"measure": values}).to(device)
    return denoise_attributes(frame, ["measure"]).attrs["measure"].cpu().numpy()


def error(values, truth):
    return np.sqrt(np.nanmean((values - truth) ** 2))


@pytest.mark.parametrize("level", [0.05, 0.15])
@pytest.mark.parametrize(("name", "share"), [("checks", 0.35), ("ramp", 0.35), ("ripples", 1.03)])
def test_noise_of_any_level_goes_and_detail_stays(device, name, share, level):
    assert error(denoised(noisy(PATTERNS[name], level), device), PATTERNS[name]) < share * level


@pytest.mark.parametrize("name", PATTERNS)
def test_a_clean_attribute_stays(device, name):
    assert error(denoised(PATTERNS[name], device), PATTERNS[name]) < 1e-3


def test_colours_stay_bytes_and_keep_their_edges(device):
    truth = np.where(X[:, None] < 0.4, (200, 40, 40, 255), (40, 40, 200, 255))
    given = (truth + noisy(truth * 0, 10) * (1, 1, 1, 0)).round().astype(np.uint8)
    result, border = denoised(given, device), np.abs(X - 0.4) < 0.015
    assert result.dtype == np.uint8
    assert (result[:, 3] == 255).all()
    assert error(result[border], truth[border]) < 0.5 * error(given, truth)


def test_units_do_not_matter(device):
    given = noisy(PATTERNS["checks"], 0.1)
    elsewhere = denoised(given * 1e4 + 1e9, device, POINTS * 1000 + 4e6)
    np.testing.assert_allclose((elsewhere - 1e9) / 1e4, denoised(given, device), atol=1e-3)


def test_missing_values_stay_missing_and_do_not_spread(device):
    given = noisy(PATTERNS["checks"], 0.1)
    given[::7] = np.nan
    result = denoised(given, device)
    assert (np.isnan(result) == np.isnan(given)).all()
    assert error(result, PATTERNS["checks"]) < 0.04


@pytest.mark.parametrize("name", [*AWKWARD, 0, 1, 5])
def test_awkward_clouds(device, name):
    points = awkward(name) if isinstance(name, str) else torch.zeros(name, 3)
    given = noisy(np.zeros(len(points)), 1)
    assert np.linalg.norm(denoised(given, device, points)) <= np.linalg.norm(given)


def test_a_missing_attribute_is_named():
    with pytest.raises(sg.InputError, match=r"no attribute 'colors'.*intensity"):
        denoise_attributes(sg.Frame(POINTS, {"intensity": X}), ["colors"])
