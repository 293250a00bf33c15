import numpy as np
import pytest
import torch
from torch.nn.functional import pixel_unshuffle

from streamgeo.kernels import facets
from streamgeo.kernels.dispatch import torch_form
from streamgeo.kernels.perceptron import perceptron


def image_with_holes():
    rng, (y, x) = np.random.default_rng(0), np.indices((48, 64))
    return (1 + 0.01 * x - 0.004 * y + 0.002 * rng.normal(size=x.shape)) * (
        rng.random(x.shape) > 0.2
    )


def in_blocks(image, device="cpu"):
    return pixel_unshuffle(torch.tensor(image, dtype=torch.float32, device=device)[None], 4)


@pytest.mark.parametrize("form", [torch_form, lambda primitive: primitive])
@pytest.mark.parametrize(("row", "column"), [(5, 7), (0, 0), (11, 15)])
def test_merged_facets_are_the_least_squares_plane_of_their_pixels(device, form, row, column):
    image = image_with_holes()
    merged = form(facets.widen_facets)(form(facets.fit_facets)(in_blocks(image, device)), 1)
    found = facets.Facets(*merged[:, row, column].tolist())
    y, x = np.indices(image.shape) - 4 * np.array([row, column])[:, None, None] - 1.5
    inside = (abs(x) < 6) & (abs(y) < 6) & (image > 0)
    terms = np.c_[np.ones(inside.sum()), x[inside] - found.x, y[inside] - found.y]
    plane, (squares,), *_ = np.linalg.lstsq(terms, image[inside])
    np.testing.assert_allclose([found.value, found.slope_x, found.slope_y], plane, rtol=2e-3)
    assert found.misfit == pytest.approx(squares / inside.sum(), rel=0.02)


def test_both_forms_agree():
    torch.manual_seed(0)
    blocks = in_blocks(image_with_holes())
    fitted, grid = facets.fit_facets(blocks), torch.rand(11, 12, 16)
    for primitive, given in [
        (facets.diffuse_facets, (fitted, 2, grid[:5] * 100, grid[5:7], grid[7:])),
        (facets.blend_facets, (blocks, fitted[3:6], grid[:3])),
        (perceptron, (grid, torch.randn(12, 16), torch.randn(17, 8))),
    ]:
        both = primitive(*given), torch_form(primitive)(*given)
        torch.testing.assert_close(*both, rtol=1e-4, atol=1e-5)


def test_the_gradient_reaches_each_neighbour():
    fitted = facets.fit_facets(in_blocks(image_with_holes()))[:, :3, :4].double().requires_grad_()
    widen = torch_form(facets.widen_facets)
    assert torch.autograd.gradcheck(lambda x: widen(x, 1)[:6], fitted, fast_mode=True)
