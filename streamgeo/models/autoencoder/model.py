"""The trained autoencoder, and what can be done with it."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from streamgeo.core import options
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.mesh import Mesh, Shape, as_shape
from streamgeo.learning.fitting import fit
from streamgeo.learning.layers import perceptron
from streamgeo.learning.storage import Description, Saved, Weights, assembled
from streamgeo.models.autoencoder.views import even_sample, normalised, pca_aligned, rotated_to
from streamgeo.shapes.inverse.targets import checked_spectrum
from streamgeo.shapes.surfaces.spectra import MAX_EIGENPAIRS

LATENT, _WIDTH = 16, 128


class Autoencoder(nn.Module, Saved):
    """Maps between one family's shapes, their spectra and codes. See `train_autoencoder`.

    A code is (17,): a latent vector, then the logarithm of the size. Shapes come out centred and
    lying as in training: meshes if those had the same faces, and otherwise frames.

    Attributes:
        k: How many eigenvalues a spectrum has, with the 0.
    """

    kind = "autoencoder"

    template: Tensor
    faces: Tensor
    log_mean: Tensor
    spreads: Tensor

    def __init__(self, k: int, vertices: int, faces: int) -> None:
        super().__init__()
        self.k = k
        self.of_points, self.of_pool = (
            perceptron(3, 32, 64),
            perceptron(128, _WIDTH, _WIDTH, LATENT + 1),
        )
        self.of_vertices = perceptron(3 * vertices, _WIDTH, _WIDTH, LATENT) if faces else None
        self.of_values = perceptron(k - 1, _WIDTH, _WIDTH, _WIDTH, LATENT + 1)
        self.to_values = perceptron(LATENT, _WIDTH, _WIDTH, _WIDTH, k - 1)
        self.to_vertices = perceptron(LATENT, _WIDTH, _WIDTH, 3 * vertices)
        self.register_buffer("template", torch.zeros(vertices, 3))
        self.register_buffer("faces", torch.zeros(faces, 3, dtype=torch.int64))
        self.register_buffer("log_mean", torch.zeros(k - 1))
        # Of the training set's coordinates, and of the logarithms of its eigenvalues.
        self.register_buffer("spreads", torch.ones(2))

    def encode(self, shape: Shape) -> Tensor:
        """Encode a whole cloud or a mesh as (17,). A mesh with the family's faces works best."""
        shape = as_shape(shape)
        if isinstance(shape, Mesh) and len(shape.faces) == 0:
            shape = Frame(shape.vertices)
        if isinstance(shape, Frame) and len(shape) == 0:
            raise InputError("The shape has no points, and so no code. Give one that has some.")
        same_size = isinstance(shape, Mesh) and len(shape.vertices) == len(self.template)
        if same_size and isinstance(shape, Mesh) and shape.faces.cpu().equal(self.faces):
            return self.vertex_codes(shape.vertices.cpu().double()[None])[0]
        return self.cloud_codes(even_sample(shape)[None])[0]

    def decode(self, code: Any) -> Any:
        """Decode a (17,) code into a mesh or a frame."""
        code = torch.tensor(options.array("code", code, (LATENT + 1,))).float()
        points = self.unit_shapes(code[None])[0] * code[-1].exp()
        return Mesh(points, self.faces) if len(self.faces) else Frame(points)

    def from_spectrum(self, target: Any) -> Any:
        """Predict the shape with this spectrum: k or more values from 0, or a shape's."""
        return self.decode(self.spectrum_codes(self._logs_of(target)[None])[0])

    def spectrum_of(self, shape: Shape) -> Tensor:
        """Estimate (k,) eigenvalues without a Laplacian; none for an empty frame."""
        if isinstance(shape, Frame) and len(shape) == 0:
            return torch.zeros(0, dtype=torch.float64)
        values = self.log_values(self.encode(shape)[None])[0].double().exp().sort().values
        return nn.functional.pad(values, (1, 0))

    def interpolate(self, first: Shape, second: Shape, share: float = 0.5) -> Any:
        """Return the shape at the fraction `share` of the way from `first` to `second`."""
        return self.decode(
            self.encode(first).lerp(self.encode(second), options.number("share", share))
        )

    def transfer_style(self, pose: Shape, style: Any) -> Any:
        """Change `pose` to have the spectrum `style`: values from 0, or a shape's."""
        start, wanted = self.encode(pose), self._logs_of(style)
        # The search starts by swapping the part of the code that the spectrum explains.
        own, other = self.spectrum_codes(torch.stack([self.log_values(start), wanted]))
        code = (start - own + other).requires_grad_()

        def loss(_: int) -> Tensor:
            error = (self.log_values(code) - wanted).square().mean()
            return error + 1e-4 * (code - start)[:-1].square().mean()

        fit([torch.optim.Adam([code], 0.05)], loss, 150)
        return self.decode(code)

    def contents(self) -> tuple[Description, Weights]:
        return {"sizes": [self.k, len(self.template), len(self.faces)]}, self.state_dict()

    @classmethod
    def rebuilt(cls, description: Description, weights: Weights) -> Self:
        return assembled(lambda: cls(*description["sizes"]), weights).requires_grad_(False)

    def cloud_codes(self, clouds: Tensor) -> Tensor:
        """Encode (B, P, 3) even samples as (B, 17)."""
        clouds, log_sizes = normalised(clouds)
        features = self.of_points(2 * pca_aligned(clouds))
        pool = torch.cat(
            [features.max(dim=1).values, nn.functional.silu(features).mean(dim=1)], dim=1
        )
        return _sized(self.of_pool(pool), log_sizes)

    def vertex_codes(self, vertices: Tensor) -> Tensor:
        """Encode (B, V, 3) vertices of the family's faces as (B, 17)."""
        assert self.of_vertices is not None
        vertices, log_sizes = normalised(vertices)
        offsets = (rotated_to(self.template, vertices) - self.template) / self.spreads[0]
        # Scaled so that a step on the many inputs moves the first layer no more than the others.
        return torch.cat(
            [self.of_vertices(offsets.flatten(1) * 4 / len(self.template) ** 0.5), log_sizes], dim=1
        )

    def spectrum_codes(self, logs: Tensor) -> Tensor:
        """Encode (B, k - 1) log eigenvalues as (B, 17). Scaling by s divides those by s^2."""
        logs = logs - self.log_mean
        level = logs.mean(dim=1, keepdim=True)
        return _sized(self.of_values((logs - level) / self.spreads[1]), -level / 2)

    def log_values(self, codes: Tensor) -> Tensor:
        """Decode (..., 17) `codes` into (..., k - 1) log eigenvalues."""
        return (
            self.log_mean + self.spreads[1] * self.to_values(codes[..., :-1]) - 2 * codes[..., -1:]
        )

    def unit_shapes(self, codes: Tensor) -> Tensor:
        """Decode (B, 17) `codes` into (B, V, 3) points of RMS radius 1."""
        return self.template + self.spreads[0] * self.to_vertices(codes[:, :-1]).unflatten(
            1, (-1, 3)
        )

    def _logs_of(self, target: Any) -> Tensor:
        values = checked_spectrum(target, MAX_EIGENPAIRS, count=self.k)
        if len(values) < self.k:
            raise InputError(
                f"target has {len(values)} values, and this model needs the first {self.k}."
            )
        return torch.from_numpy(values[1 : self.k]).log().float()


def _sized(outputs: Tensor, log_sizes: Tensor) -> Tensor:
    """Codes from a network's outputs, of which the last corrects a guess at the size."""
    return torch.cat([outputs[:, :-1], log_sizes + 0.1 * outputs[:, -1:]], dim=1)
