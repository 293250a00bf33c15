"""The operator that places frames in a learned embedding."""

from os import PathLike

from streamgeo.core.frame import Frame
from streamgeo.models import Embedding
from streamgeo.models.files import model_with
from streamgeo.ops.lifting import Operator, lift


def embed(model: Embedding | str | PathLike[str]) -> Operator:
    """Set `info["embedding"]`, a list of coordinates in which near means near along the route.

    It is None for an empty frame, which shows no place.

    Args:
        model: What `models.train_embedding` made of frames, or its path.
    """
    embedding_of = model_with("embedding_of", model).embedding_of
    embedding_of(Frame([]))  # to refuse now a model that was not trained on frames

    def place(frame: Frame) -> Frame:
        return frame.with_info(embedding=embedding_of(frame).tolist() if len(frame) else None)

    return lift("embed", place)
