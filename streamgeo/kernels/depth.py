"""From depth pixels to points."""

from torch import Tensor

from streamgeo.kernels.dispatch import primitive


@primitive
def deproject(rays: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """Scale (P, 3) float32 `rays` by (P,) uint16 `steps`, but for 0 and 65535.

    The steps are on the CPU wherever the rays are: they are the least that can cross to a card.

    Returns:
        (N, 3) points, and (N,) the pixels that they came from.
    """
    wide = steps.to(rays.device).int()
    pixels = ((wide > 0) & (wide < 65535)).nonzero()[:, 0]
    return (rays * wide[:, None]).index_select(0, pixels), pixels
