"""The passes over the points behind the ground, boxes and signatures, against NumPy."""

import numpy as np
import torch
from scipy.stats import binned_statistic_2d

from streamgeo.kernels import ground, outlines, panorama, shells
from streamgeo.kernels.dispatch import torch_form

RNG = np.random.default_rng(0)
POINTS = np.float32(RNG.normal(0, (6, 4, 0.5), (3000, 3)))
GROUPS = np.int32(RNG.choice([-1, 0, 1, 3], 3000))


def test_points_go_onto_a_grid_and_their_heights_come_back(forms):
    grid = ground.Grid(
        np.array([1.0, 0, -1]), np.eye(3), 1.0, 4.0, np.array([-20.0, -15]), (40, 30)
    )
    places = ground.grid_places(torch.tensor(POINTS, device=forms), grid)
    x, _, z = (POINTS - grid.origin).T
    u, v, heights = places.cpu().numpy()
    np.testing.assert_allclose(u, np.sign(x) * 8 * (np.sqrt(1 + abs(x) / 4) - 1) + 20, atol=1e-4)
    assert np.allclose(ground.cells_from_centre(grid.middles(1), 1.0, 4.0), np.arange(30) - 14.5)
    lowest = binned_statistic_2d(u, v, z, "min", [range(41), range(31)]).statistic
    climbs = torch.full(grid.shape, 0.3, device=forms)
    floors = ground.cell_floors(places, climbs)
    np.testing.assert_allclose(floors[..., 0].cpu(), np.nan_to_num(lowest, nan=np.inf), atol=1e-5)
    torch.testing.assert_close(floors, torch_form(ground.cell_floors)(places, climbs))
    surface = (0.02 * (torch.arange(40.0) + 0.5))[:, None].repeat(1, 30).to(forms)
    above, mask = ground.ground_points(places, surface, 0.2)
    np.testing.assert_allclose(above.cpu(), heights - 0.02 * u, atol=1e-5)
    assert torch.equal(mask, torch_form(ground.ground_points)(places, surface, 0.2)[1])
    assert mask[above < -0.2].all() and not mask[above > 0.2].any()


def test_groups_are_sampled_and_measured(forms):
    points, groups = torch.tensor(POINTS, device=forms), torch.tensor(GROUPS, device=forms)
    indices, sizes = outlines.group_samples(groups, 4, 16)
    headings = np.float32([0, 0.5, 1, 2])
    extents = outlines.group_extents(points, groups, torch.tensor(headings, device=forms)).cpu()
    assert sizes.tolist() == np.bincount(GROUPS + 1)[1:].tolist() and not extents[2].any()
    for group in (0, 1, 3):
        assert (groups[indices[group]] == group).all() and len(indices[group].unique()) == 16
        x, y, z = POINTS[group == GROUPS].T
        turned = (x + 1j * y) * np.exp(-1j * headings[group])
        local = np.c_[turned.real, turned.imag, z]
        np.testing.assert_allclose(extents[group], [local.min(0), local.max(0)], atol=1e-5)


def test_closeness_counts_the_points_on_the_edges(forms):
    samples = [[[0, 0, 1], [4, 0, 1], [0, 2, 0.5], [1, 0.5, 1], [9, 9, 0]]]
    given = (torch.tensor(x, device=forms) for x in (samples, [[0, np.pi / 2]], [0.5]))
    scores, areas = outlines.edge_closeness(*given)
    np.testing.assert_allclose(scores.cpu(), [[3, 3]], atol=1e-5)
    np.testing.assert_allclose(areas.cpu(), [[4.5 * 2.5] * 2], atol=1e-5)


def test_a_panorama_holds_the_nearest_range_by_angle(forms):
    places, image = (x.cpu().numpy() for x in panorama.panorama(torch.tensor(POINTS, device=forms)))
    x, y, z = POINTS.T
    angles = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    np.testing.assert_allclose(
        places, np.c_[2 * angles[0] + 360, angles[1] + 90, np.hypot(x, y)], atol=0.011
    )
    nearest = binned_statistic_2d(*places.T[[1, 0, 2]], "min", [range(181), range(721)]).statistic
    np.testing.assert_allclose(image, np.nan_to_num(nearest.ravel(), nan=np.inf))


def test_shells_are_distances_from_the_mean(forms):
    distances = np.linalg.norm(POINTS - POINTS.mean(axis=0), axis=1)
    places = shells.shell_places(torch.tensor(POINTS, device=forms).double() + 5e6).cpu()
    np.testing.assert_allclose(
        places, shells.SHELLS * distances / np.sqrt(np.mean(distances**2)), atol=1e-3
    )
