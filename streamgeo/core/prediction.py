"""A classifier's answer."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Prediction:
    """The class of a frame or an object, with the probability of each class.

    Attributes:
        label: One of `classes`, or None for unknown.
        probabilities: (C,) on the CPU, in the order of `classes`; they sum to 1.
        classes: The names that the model knows.
        novelty: Higher is less like the training set, and 1 is the model's own limit for unknown.
            None from a torch module of your own.
    """

    label: str | None
    probabilities: Tensor
    classes: tuple[str, ...]
    novelty: float | None = None

    @property
    def confidence(self) -> float:
        """The probability of the likeliest class."""
        return float(self.probabilities.max())

    def __repr__(self) -> str:
        pairs = sorted(zip(self.probabilities.tolist(), self.classes, strict=False), reverse=True)
        likeliest = ", ".join(f"{name!r}: {probability:.2f}" for probability, name in pairs[:3])
        return f"Prediction({self.label!r}, {{{likeliest}{', ...' * (len(pairs) > 3)}}})"

    def __str__(self) -> str:
        return "unknown" if self.label is None else f"{self.label} ({self.confidence:.0%})"
