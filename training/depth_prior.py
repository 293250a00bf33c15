"""Train the shipped depth prior on generated images: python -m training.depth_prior"""

import argparse

import numpy as np
import torch
from rich.progress import track
from torch.nn.functional import pixel_unshuffle

from streamgeo.denoise.depth.denoiser import SHIPPED
from streamgeo.denoise.depth.prior import DepthPrior
from streamgeo.graph.depth_grid import fit_windows, measure_spectrum
from streamgeo.kernels.facets import BLOCK
from streamgeo.learning.fitting import fit
from training.depth_images import HEIGHT, WIDTH, example

CROP, BATCH = (160, 192), 3
# Few pixels are on small detail, and a mean error would trade them away.
DETAIL_WEIGHT = 1.0


def in_blocks(image):
    return pixel_unshuffle(image[None], BLOCK)


def prepared(seed):
    """Give an example's (4, H, W) images, its spectrum, its focal length and its mean error."""
    *images, focal = example(seed)
    images = torch.from_numpy(np.stack(images))
    raw, target, *_ = images
    spectrum = torch.tensor(measure_spectrum(fit_windows(in_blocks(raw))))
    return images, spectrum, torch.tensor(float(focal)), (raw - target).abs()[raw > 0].mean()


def cropped(rng, images):
    y, x = rng.integers(HEIGHT - CROP[0]), rng.integers(WIDTH - CROP[1])
    crop = images[:, y : y + CROP[0], x : x + CROP[1]]
    return [in_blocks(image) for image in crop.flip([a for a in (1, 2) if rng.random() < 0.5])]


def normals(image, focal):
    """Estimate (3, ..., H - 1, W - 1) normals from one pixel of each block."""
    here, scale = image[..., :-1, :-1], focal / BLOCK
    x, y = (image[..., :-1, 1:] - here) * scale, (image[..., 1:, :-1] - here) * scale
    return torch.stack([x, y, here]) * (x * x + y * y + here * here + 1e-6).rsqrt()


def loss_of(prior, rng, examples):
    """Add the errors of depth and of normals, each as a fraction of the raw image's."""
    batch = [examples[number] for number in rng.integers(len(examples), size=BATCH)]
    images, spectra, focals, levels = zip(*batch, strict=True)
    crops = [cropped(rng, one) for one in images]
    windows = [torch.stack(w, 1) for w in zip(*(fit_windows(c[0]) for c in crops), strict=True)]
    # Neighbouring blocks give normals over 4 pixels, so one pixel of each is enough.
    pixels = [int(rng.integers(BLOCK**2))]
    raw, target, detail, error = (torch.stack(part, 1)[pixels] for part in zip(*crops, strict=True))
    jitter = (0.12 * torch.randn(BATCH) + 0.06 * torch.randn(4, BATCH)).exp()
    spectrum = (torch.stack(spectra, 1) * jitter)[..., None, None]
    focal, level = (torch.stack(values)[:, None, None] for values in (focals, levels))
    restored, _, noise = prior(raw, windows, spectrum, focal, pixels=pixels)

    seen, level = raw > 0, level + 3e-5
    gaps = ((restored - target).abs() / level)[seen]
    weights = 1 + DETAIL_WEIGHT * detail[seen]
    depth_loss = (weights * (gaps + 0.1 * gaps.clamp(max=8).square())).sum() / (weights.sum() + 1)
    whole = seen[..., :-1, :-1] & seen[..., 1:, :-1] & seen[..., :-1, 1:]
    after, before = (
        (((normals(image, focal) - normals(target, focal)).square().sum(0) + 1e-7).sqrt() * whole)
        for image in (restored, raw)
    )
    normal_loss = after.sum((0, 2, 3)) / ((before + 0.01 * whole).sum((0, 2, 3)) + 1e-3)
    noise_loss = (((error + 1e-6) / noise + (noise / level).log()) * seen).clamp(max=20)
    return depth_loss + normal_loss.mean() + 0.1 * noise_loss.mean()


def train(examples, steps, seed=0):
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    prior, rng = DepthPrior(), np.random.default_rng(seed)
    optimizer = torch.optim.Adam(prior.parameters(), 1e-2, betas=(0.9, 0.98), fused=True)
    fit([optimizer], lambda _: loss_of(prior, rng, examples), steps, clip=1.0)
    return prior


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=700)
    # More steps sharpen edges in simulation, and gain nothing on real cameras.
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--output", default=SHIPPED)
    given = parser.parse_args()
    examples = [prepared(seed) for seed in track(range(given.images), "Generating")]
    train(examples, given.steps).save(given.output, overwrite=True)


if __name__ == "__main__":
    main()
