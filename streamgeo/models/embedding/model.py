"""A trained embedding, applied to states and frames."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.learning.layers import perceptron
from streamgeo.learning.preparation import Prepared
from streamgeo.learning.storage import Description, Saved, Weights, assembled
from streamgeo.models.embedding.places import BY_ROWS, SIGNATURES
from streamgeo.models.embedding.transitions import as_states
from streamgeo.topology.pooling import SIGNATURE_VERSION

OBJECTIVES = ("allo", "drawing")
_WIDTH = 128
# Trajectories that never meet give an eigenvalue of 0, and would be infinitely far apart.
_MIN_EIGENVALUE = 1e-5


class Embedding(nn.Module, Saved, Prepared):
    """Maps states to coordinates in which distance follows the routes. See `train_embedding`.

    A call takes (..., F) states or a frame, and gives (..., d) float32. After "allo" those are
    the `functions`, each over the root of its eigenvalue, so that squared distance approaches
    commute time. After "drawing" they are the functions as they are.

    Attributes:
        eigenvalues: (d,) half the mean squared change of each function in a step; for frames,
            over the sampled lags.
        converged: Whether training left the functions near orthonormal, as they have to be.
    """

    kind = "embedding"

    centre: Tensor
    scale: Tensor
    mixing: Tensor
    eigenvalues: Tensor

    def __init__(
        self,
        inputs: int,
        dimensions: int,
        outputs: int,
        objective: str,
        signature: str | None,
        converged: bool = False,
    ) -> None:
        super().__init__()
        self.objective = options.choice("objective", objective, OBJECTIVES)
        self.signature = options.choice("signature", signature, (*SIGNATURES, None))
        self.converged = converged
        self.network = perceptron(inputs, _WIDTH, _WIDTH, _WIDTH, outputs)
        self.register_buffer("centre", torch.zeros(inputs, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(inputs, dtype=torch.float64))
        self.register_buffer("mixing", torch.eye(outputs + 1)[:, 1 : dimensions + 1].clone())
        self.register_buffer("eigenvalues", torch.ones(dimensions))

    def forward(self, states: Any) -> Tensor:
        scales = self.eigenvalues.clamp(min=_MIN_EIGENVALUE).rsqrt()
        values = self.functions(states)
        return values * scales.to(values) if self.objective == "allo" else values

    @torch.no_grad()
    def functions(self, states: Any) -> Tensor:
        """Evaluate the (..., d) non-constant eigenfunctions, of mean square 1 over the visits."""
        if isinstance(states, Frame):
            return self.functions(self._signature_of(states)).to(states.device)
        states = as_states("states", states)
        if states.shape[-1] != len(self.centre):
            raise InputError(
                f"The embedding was trained on states of length {len(self.centre)}, and these have "
                f"shape {tuple(states.shape)}. Make them as in training."
            )
        return (self.outputs(self.standardized(states)) @ self.mixing).to(states.device)

    def embedding_of(self, frame: Frame) -> Tensor:
        """Embed a frame as (d,), for `ops.embed`."""
        self.check_preparation(frame)
        return self(frame)

    def contents(self) -> tuple[Description, Weights]:
        sizes = [len(self.centre), len(self.eigenvalues), len(self.mixing) - 1]
        settings = [*sizes, self.objective, self.signature, self.converged]
        return {"settings": settings, "signature_version": SIGNATURE_VERSION}, self.state_dict()

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        model = assembled(lambda: cls(*description["settings"]), weights).requires_grad_(False)
        if model.signature == "persistence" and "signature_version" not in description:
            model.signature = BY_ROWS
        return model

    def _signature_of(self, frame: Frame) -> Tensor:
        if self.signature is None:
            raise InputError(
                "The embedding was trained on arrays. Train it on frames to embed one."
            )
        return SIGNATURES[self.signature](frame)

    def standardized(self, states: Tensor) -> Tensor:
        """Compute the network's float32 inputs for (..., F) `states`."""
        return ((states.to(self.centre) - self.centre) / self.scale).float()

    def outputs(self, inputs: Tensor) -> Tensor:
        """Run the network, and prepend a 1: the first eigenfunction is constant."""
        return nn.functional.pad(self.network(inputs), (1, 0), value=1.0)
