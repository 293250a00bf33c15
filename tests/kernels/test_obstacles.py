"""The passes over the points behind the ground, boxes and signatures, against NumPy."""

import numpy as np
import pytest
import torch
from scipy.stats import binned_statistic_2d
from torch import nn

from streamgeo.kernels import ground, mixing, outlines, panorama, shells
from streamgeo.kernels.dispatch import torch_form
from streamgeo.learning.layers import dense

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
    members = outlines.group_members(groups, 4)
    indices, sizes = outlines.group_samples(*members, 16), members[1].diff()
    minima = outlines.group_minima(points[:, 2], *members).cpu()
    headings = np.float32([0, 0.5, 1, 2])
    extents = outlines.group_extents(points, *members, torch.tensor(headings, device=forms)).cpu()
    assert sizes.tolist() == np.bincount(GROUPS + 1)[1:].tolist() and not extents[2].any()
    for group in (0, 1, 3):
        assert (groups[indices[group]] == group).all() and len(indices[group].unique()) == 16
        x, y, z = POINTS[group == GROUPS].T
        turned = (x + 1j * y) * np.exp(-1j * headings[group])
        local = np.c_[turned.real, turned.imag, z]
        np.testing.assert_allclose(extents[group], [local.min(0), local.max(0)], atol=1e-5)
        assert minima[group] == z.min()


def test_the_heading_is_that_of_two_faces_and_not_of_their_diagonal(forms):
    corner, angles = np.r_[np.linspace(0, 4, 40), 1j * np.linspace(0, 1.8, 24)], [-0.6, 0.05, 0.7]
    turned = np.outer(np.exp(1j * np.array(angles)), corner).ravel() + 20
    points = torch.tensor(np.c_[turned.real, turned.imag, RNG.random(192)], device=forms).float()
    headings = outlines.hugging_headings(points, torch.arange(192, device=forms).view(3, 64))
    np.testing.assert_allclose(headings.cpu(), angles, atol=0.005)


def test_a_panorama_holds_the_nearest_range_by_angle(forms):
    places, image = (x.cpu().numpy() for x in panorama.panorama(torch.tensor(POINTS, device=forms)))
    places = places.T
    x, y, z = POINTS.T
    angles = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    np.testing.assert_allclose(
        places, np.c_[2 * angles[0] + 360, angles[1] + 90, np.hypot(x, y)], atol=0.011
    )
    nearest = binned_statistic_2d(*places.T[[1, 0, 2]], "min", [range(181), range(721)]).statistic
    np.testing.assert_allclose(image, np.nan_to_num(nearest.ravel(), nan=np.inf))


def test_the_sides_of_a_group_are_hidden_continued_or_open(forms):
    def patch(distance, first, last):
        bearings, rises = np.radians(np.mgrid[first:last:0.25, -4:4:0.5].reshape(2, -1) + 0.1)
        return distance * np.c_[np.cos(bearings), np.sin(bearings), np.tan(rises)]

    # The first lies across the seam, with a nearer patch to its left and its like to its right.
    patches = patch(10, 175, 185), patch(5, 185, 190), patch(10.2, 170, 175)
    groups = torch.tensor(np.repeat([0, 2, -1], list(map(len, patches))), device=forms).int()
    places, image = panorama.panorama(torch.tensor(np.vstack(patches), device=forms).float())
    sides = panorama.group_sides(places, image, *outlines.group_members(groups, 3)).cpu()
    np.testing.assert_allclose(sides[:, :2], [[10, 93.6], [0, 0], [5, 93.6]], atol=0.01)
    assert sides[0, 2:6].tolist() == [0, 1, 0, 0] and sides[0, 6:8].tolist() == [1, 0]
    assert not sides[1].any() and not sides[2, 2:6].any()


@pytest.mark.parametrize("width", [16, 12])
def test_mixing_agrees_with_the_layers_one_by_one(forms, width):
    torch.manual_seed(0)
    first = nn.Sequential(nn.BatchNorm1d(7), dense(7, width))
    layers = nn.ModuleList([first, dense(2 * width, 24), dense(48, 8)]).to(forms).eval()
    for norm in (part for part in layers.modules() if isinstance(part, nn.BatchNorm1d)):
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            values.data.uniform_(0.2, 1)
    nodes, places = torch.randn(3, 32, 7, device=forms), torch.rand(3, 32, 3, device=forms)
    with torch.no_grad():
        found = mixing.mixed_nodes(nodes, places, list(layers), (0.4, 0.9))
    wanted = layers[0](nodes[1])
    for layer, radius in zip(layers[1:], (0.4, 0.9), strict=True):
        weights = (radius**2 - torch.cdist(places[1], places[1]) ** 2).relu()
        wanted = layer(torch.cat([wanted, weights @ wanted / weights.sum(1, keepdim=True)], dim=1))
    assert wanted.any()
    torch.testing.assert_close(found[1], wanted, atol=1e-4, rtol=1e-4)


def test_shells_are_distances_from_the_mean(forms):
    distances = np.linalg.norm(POINTS - POINTS.mean(axis=0), axis=1)
    places = shells.shell_places(torch.tensor(POINTS, device=forms).double() + 5e6).cpu()
    np.testing.assert_allclose(
        places, shells.SHELLS * distances / np.sqrt(np.mean(distances**2)), atol=1e-3
    )
