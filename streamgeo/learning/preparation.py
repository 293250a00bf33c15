"""The operators that prepared a model's examples, and telling when a frame had others."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from streamgeo.core.frame import Frame

Steps = Sequence[Mapping[str, Any]]
Example = TypeVar("Example")

# The operators that change what a cloud looks like. The others only place or describe it.
_SHAPING = {"accumulate", "crop", "denoise", "denoise_temporal", "fill_holes", "graph_filter"}
_SHAPING |= {"remove_ground", "remove_outliers", "remove_plane", "sample", "split_objects"}
_SHAPING |= {"upsample", "voxel_downsample"}


class Prepared:
    """A model that knows how its examples were prepared.

    Attributes:
        chain: The operators that did, as steps for `sg.Chain`; None if that is not known.
    """

    chain: Steps | None = None
    _differences: frozenset[str] = frozenset()

    def check_preparation(self, shape: Any) -> None:
        """Warn, once for each difference, if `shape` is a frame that other operators prepared."""
        if self.chain is None or (used := preparation_of(shape)) is None:
            return
        if (found := difference(self.chain, used)) and found not in self._differences:
            self._differences |= {found}
            warnings.warn(
                f"The model was trained on frames prepared otherwise: {found}. Its answers may "
                "be wrong. Prepare frames with sg.Chain(model.chain), or train it again.",
                stacklevel=2,
            )


class Witness:
    """Notes how the examples that pass through it were prepared."""

    def __init__(self) -> None:
        self._chains: dict[str, Steps | None] = {}

    def __call__(self, example: Example) -> Example:
        chain = preparation_of(example)
        self._chains[repr(chain)] = chain
        return example

    def each(self, examples: Any) -> Any:
        """Note `examples` as they are read. Anything else is left for its reader to refuse."""
        is_collection = isinstance(examples, Iterable) and not isinstance(examples, str)
        return map(self, examples) if is_collection else examples

    @property
    def chain(self) -> Steps | None:
        """The steps that prepared them, if all had the same."""
        return next(iter(self._chains.values())) if len(self._chains) == 1 else None


def checked_chain(chain: Steps | None) -> Steps | None:
    """Copy the steps, each of which must name its operator."""
    return None if chain is None else [{"operator": step["operator"], **step} for step in chain]


def preparation_of(frame: Any) -> list[dict[str, Any]] | None:
    """List the steps of the frame's `history` that shaped it; None if it was in no stream."""
    history = frame.history if isinstance(frame, Frame) else None
    return None if history is None else shaping_steps(history)


def shaping_steps(history: Steps) -> list[dict[str, Any]]:
    """List, once each, the steps that change what a cloud looks like."""
    steps: list[dict[str, Any]] = []
    for step in history:
        # The streams of several sensors bring the same steps each.
        if step["operator"] in _SHAPING and step not in steps:
            steps.append(dict(step))
    return steps


def difference(trained: Steps, used: Steps) -> str | None:
    """Say how the steps in use differ from those of training; None if they do not."""
    if any(step["operator"] == "split_objects" for step in trained):
        # A crop changes which objects there are, and not what they look like.
        trained, used = ([s for s in steps if s["operator"] != "crop"] for steps in (trained, used))
    else:
        # Examples that were cut out beforehand, or whole scenes, say nothing about the cutting.
        used = [step for step in used if step["operator"] != "split_objects"]
    before, now = (
        ", ".join(s["operator"] for s in steps) or "nothing" for steps in (trained, used)
    )
    if before != now:
        return f"its examples went through {before}, and these frames through {now}"
    for old, new in zip(trained, used, strict=True):
        # An option that only one of them has comes from another version.
        for name in (n for n in old if n != "seed" and old[n] != new.get(n, old[n])):
            return f"{old['operator']} had {name}={old[name]!r}, and now has {new[name]!r}"
    return None
