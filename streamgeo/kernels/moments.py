"""The moments of the surroundings of points, in many small clouds at once."""

import torch
from torch import Tensor

from streamgeo.kernels.batches import squared_distances
from streamgeo.kernels.dispatch import primitive, torch_form


def local_moments(clouds: Tensor, centres: int, radii: Tensor) -> Tensor:
    """Compute weight, mean and covariance around the first `centres` points of each cloud.

    A point at distance d weighs (1 - d^2 / radius^2)^2 within the radius. Offsets are in radii,
    along axes that turn with the cloud: away from the z axis, around it, and up.

    Args:
        clouds: (B, P, 3) float32. Gradients flow to it if it asks for them.
        centres: A multiple of 16, at most P.
        radii: (S,) float32.
    Returns:
        (B, S, 10, centres): mean weight; x, y, z; xx, yy, zz, xy, xz, yz.
    """
    form = torch_form(moments) if clouds.requires_grad else moments
    return form(clouds.contiguous(), centres, radii)


@primitive
def moments(clouds: Tensor, centres: int, radii: Tensor) -> Tensor:
    # Sums are taken in the cloud's own axes and turned afterwards, so only weights exist per pair.
    """Run `local_moments` on contiguous `clouds`."""
    squared = squared_distances(clouds[:, :centres], clouds)
    x, y, z = clouds.unbind(dim=2)
    terms = torch.stack([x**0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z], dim=1)
    sums = torch.stack([terms @ (r * r - squared).relu_().square().mT for r in radii.split(1)], 1)
    radii, total = radii[:, None], sums[:, :, 0]
    mx, my, mz, xx, yy, zz, xy, xz, yz = (sums[:, :, 1:] / sums[:, :, :1]).unbind(dim=2)
    x, y, z = clouds[:, None, :centres].unbind(dim=3)
    inverse = (x * x + y * y + 1e-12).rsqrt() / radii

    def turned(along_x: Tensor, along_y: Tensor) -> tuple[Tensor, Tensor]:
        return (x * along_x + y * along_y) * inverse, (x * along_y - y * along_x) * inverse

    upper, lower = turned(xx - mx * mx, xy - mx * my), turned(xy - mx * my, yy - my * my)
    (xx, xy), (_, yy) = turned(upper[0], lower[0]), turned(upper[1], lower[1])
    xz, yz = turned((xz - mx * mz) / radii, (yz - my * mz) / radii)
    weight, zz = total / (clouds.shape[1] * radii**4), (zz - mz * mz) / radii**2
    mean = *turned(mx - x, my - y), (mz - z) / radii
    return torch.stack([weight, *mean, xx, yy, zz, xy, xz, yz], dim=2)
