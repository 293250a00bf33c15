"""The operator that adds points."""

from functools import partial

from streamgeo.denoise import field
from streamgeo.denoise.field.files import FieldLike
from streamgeo.denoise.field.upsampling import check_ratio
from streamgeo.ops.lifting import Operator, lift


def upsample(ratio: float, *, model: FieldLike = None) -> Operator:
    """Give each frame `ratio` times as many points, spread evenly over its surface.

    Its own points come first, denoised, and each new one has the attributes of the nearest of
    them. `model` is a field of your own, or its path.
    """
    ratio, model = check_ratio(ratio), None if model is None else field.load_field(model)
    return lift("upsample", partial(field.upsample, ratio=ratio, model=model))
