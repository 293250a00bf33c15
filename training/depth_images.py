"""Generated images of inverse depth, clean and as many kinds of camera would measure them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from streamgeo.sim.noise import blobs
from streamgeo.sim.surfaces import log_uniform

SHAPE = HEIGHT, WIDTH = 288, 384
ROWS, COLUMNS = np.indices(SHAPE, dtype=np.float32)


class Example(NamedTuple):
    """Images in 1 / metres.

    Attributes:
        raw: As measured, with 0 for no return.
        target: What to restore: the scene, and the errors too wide to be told from its shape.
        detail: From 0 on a smooth surface to 1 on steps, ridges and creases that stand out.
        error: The mean absolute error that each pixel's noise has.
    """

    raw: np.ndarray
    target: np.ndarray
    detail: np.ndarray
    error: np.ndarray
    focal: float


class Scene:
    """Walls, and boxes, cylinders and ellipsoids of any size, some with folds or bumps."""

    def __init__(self, rng, focal):
        self.rng, self.focal = rng, focal
        centre = np.array([WIDTH, HEIGHT]) * (0.5 + rng.uniform(-0.3, 0.3, 2) * min(focal / 500, 1))
        x, y = (COLUMNS - centre[0]) / focal, (ROWS - centre[1]) / focal
        self.rays = np.stack([x, y, np.ones_like(x)], axis=-1).astype(np.float32)
        far = log_uniform(rng, 0.6, 5)
        self.image = np.full(SHAPE, 0.4 / far, np.float32)
        # Dark and plain surfaces are noisier.
        self.gains, self.variety = np.ones(SHAPE, np.float32), rng.uniform(0.1, 0.55)
        self.reliefs = [self.relief() for _ in range(3)]
        for _ in range(rng.integers(1, 5)):
            tilt = rng.normal(size=2) * log_uniform(rng, 0.2, 2)
            through = self.rays[rng.integers(HEIGHT), rng.integers(WIDTH), :2]
            wall = (1 + (self.rays[..., :2] - through) @ tilt) / (far * log_uniform(rng, 0.6, 1.3))
            self.paint(np.s_[:, :], wall, 0.06)
        roughness = rng.uniform(0, 0.7)
        for _ in range(int(log_uniform(rng, 5, 50) * max(400 / focal, 1) ** 1.5)):
            self.add_solid(roughness)
        self.image = np.minimum(self.image, 4)

    def relief(self):
        """Draw changes of depth, as fractions of it, whose slopes are about 1."""
        rng, size = self.rng, log_uniform(self.rng, 5, 25)
        shape = {"stretch": log_uniform(rng, 1, 8), "angle": rng.uniform(0, np.pi)}
        heights = blobs(rng, SHAPE, size, tail=rng.uniform(0, 0.08), **shape)
        if rng.random() < 0.35:
            heights = np.sqrt(heights**2 + 0.1) * rng.choice([-1.5, 1.5])
        return (heights - heights.mean()) * size / max(self.focal, 300)

    def paint(self, window, surface, roughness):
        rng = self.rng
        if rng.random() < roughness:
            relief = self.reliefs[rng.integers(3)][window]
            surface = surface * (1 + relief * log_uniform(rng, 0.1, 0.8))
        nearer = surface > self.image[window]
        self.image[window][nearer] = surface[nearer]
        self.gains[window][nearer] = np.exp(self.variety * rng.normal())

    def add_solid(self, roughness):
        rng, y, x = self.rng, self.rng.integers(HEIGHT - 1), self.rng.integers(WIDTH - 1)
        radius = log_uniform(rng, 10, 160) * min(self.focal / 400, 1)
        pixels = np.maximum(radius * np.exp(rng.uniform(-1.4, 0.25, 3)), 1.5)
        if (style := rng.random()) < 0.15:
            pixels[:] = 2 * radius, *[log_uniform(rng, 1.5, 10)] * 2
        elif style < 0.35:
            pixels[2] = log_uniform(rng, 1, 8)
        depth, axes = 1 / self.image[y, x], Rotation.random(random_state=rng).as_matrix()
        if rng.random() < (0.6 if style < 0.35 else 0.3):
            axes = self.flat_on_surface(axes[:, 0], y, x)
        elif rng.random() < 0.5:
            depth *= log_uniform(rng, 0.3, 1)
        reach = int(1.3 * np.linalg.norm(pixels)) + 2
        window = np.s_[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach]
        to_solid = axes / (pixels * depth / self.focal)
        origin, round_axes = -depth * self.rays[y, x] @ to_solid, rng.choice([0, 0, 0, 2, 3, 3])
        depths = first_hits(origin, self.rays[window] @ to_solid, round_axes)
        surface = np.where(depths > 0.28, 1 / depths, 0)
        self.paint(window, surface, roughness * (1.5 if round_axes else 0.4))

    def flat_on_surface(self, hint, y, x):
        here, right, down = (
            self.rays[at] / self.image[at] for at in ((y, x), (y, x + 1), (y + 1, x))
        )
        normal = np.cross(right - here, down - here)
        along = np.cross(normal, hint)
        axes = np.stack([along, np.cross(normal, along), normal], axis=1)
        return axes / np.linalg.norm(axes, axis=0)


def first_hits(origin, rays, round_axes):
    """Find where rays enter the unit cube, cylinder or ball with this many round axes; else NaN."""
    enter, leave = np.full(rays.shape[:2], -np.inf), np.full(rays.shape[:2], np.inf)
    for axis in range(round_axes, 3):
        a, b = ((side - origin[axis]) / rays[..., axis] for side in (-1, 1))
        enter, leave = np.maximum(enter, np.minimum(a, b)), np.minimum(leave, np.maximum(a, b))
    if round_axes:
        rays, origin = rays[..., :round_axes], origin[:round_axes]
        a, b = np.einsum("ijk,ijk->ij", rays, rays), rays @ origin
        root = np.sqrt(b * b - a * (origin @ origin - 1))
        enter, leave = np.maximum(enter, (-b - root) / a), np.minimum(leave, (root - b) / a)
    return np.where(enter < leave, enter, np.nan)


def matched(rng, image, slips, passes):
    """Give the scene as a matching window sees it: ragged edges, and rounded creases."""
    places = np.rint([ROWS + slips[0], COLUMNS + slips[1]])
    slipped = ndimage.map_coordinates(image, places, order=0, mode="nearest")
    image = np.where(abs(slipped - image) > 0.04, slipped, image)
    for _ in range(passes):
        step, jump = rng.choice([1, 2]), log_uniform(rng, 0.015, 0.08)
        for _ in range(2):
            padded = np.pad(image, ((step, step), (0, 0)), "reflect", reflect_type="odd")
            bend = padded[2 * step :] + padded[: -2 * step] - 2 * image
            image = (image + 0.3 * bend / (1 + np.square(np.square(bend / jump)))).T
    return image


def ledges(rng):
    """Draw (H, W) sheets and rods of about unit height, with straight, sharp sides."""
    heights = np.zeros(SHAPE, np.float32)
    for _ in range(rng.integers(1, 8)):
        angle, y, x = (
            rng.uniform(0, np.pi),
            ROWS - rng.integers(HEIGHT),
            COLUMNS - rng.integers(WIDTH),
        )
        cosine, sine = np.float32([np.cos(angle), np.sin(angle)])
        along, across = abs(x * cosine + y * sine), abs(y * cosine - x * sine)
        is_rod = rng.random() < 0.35
        half = log_uniform(rng, 1.5, 6) if is_rod else log_uniform(rng, 15, 200)
        inside = (along < log_uniform(rng, 40, 300)) * (half + 0.5 - across).clip(0, 1)
        heights += inside * log_uniform(rng, 0.5, 2) * (2 if is_rod else rng.choice([-1, 1]))
    return heights


def noise_of(rng, kind, zoom):
    """Draw the (H, W) blobs and fine grain of one kind of camera, and their level in 1 / metres."""
    if kind == "stereo":
        size, stretch = log_uniform(rng, 2.5, 15) * zoom, log_uniform(rng, 0.9, 2.5)
        coarse = blobs(rng, SHAPE, size, stretch=stretch, tail=rng.uniform(0, 0.2))
        if rng.random() < 0.6:
            # Matching settles on one disparity for a patch, which gives a blob steep sides.
            plateaus = np.tanh(coarse * log_uniform(rng, 0.7, 4))
            coarse = 0.7 * plateaus / plateaus.std() + 0.7 * np.roll(coarse, 100, (0, 1))
        coarse += blobs(rng, SHAPE, size * log_uniform(rng, 2, 3.5)) * rng.uniform(0, 0.5)
        level, grain = log_uniform(rng, 0.5e-3, 8e-3), log_uniform(rng, 0.03, 0.3)
    else:
        coarse = blobs(rng, SHAPE, log_uniform(rng, 0.5, 2.8) * zoom, tail=rng.uniform(0, 0.2))
        coarse += blobs(rng, SHAPE, log_uniform(rng, 5, 14)) * rng.uniform(-0.3, 0.9)
        if rng.random() < 0.4:
            stripes = np.repeat(rng.normal(size=WIDTH), rng.integers(8, 80))[:WIDTH]
            coarse += stripes.astype(np.float32) * rng.uniform(0, 0.6)
        least, most = (1e-7, 1e-4) if kind == "clean" else (0.4e-3, 3e-3)
        level, grain = log_uniform(rng, least, most), log_uniform(rng, 0.03, 1.5)
    return coarse, grain * blobs(rng, SHAPE, log_uniform(rng, 0.2, 1.3)), level


def quantised(rng, raw, step):
    """Round to steps of disparity, and resample as aligning with a colour camera does."""
    raw = np.rint(raw / step) * step if rng.random() < 0.75 else raw
    if rng.random() < 0.5:
        scale = rng.uniform(1.05, 2)
        y, x = (np.rint(np.rint(np.arange(n) / scale) * scale).clip(0, n - 1) for n in SHAPE)
        raw = raw[y.astype(int)][:, x.astype(int)]
    return raw


def holes(rng, image):
    shifted = COLUMNS - image * rng.uniform(0, 45)
    shadows = shifted > np.minimum.accumulate(shifted[:, ::-1], axis=1)[:, ::-1] + 1
    edges = ndimage.uniform_filter((np.hypot(*np.gradient(image)) > 0.02).astype(np.float32), 7)
    faint = blobs(rng, SHAPE, log_uniform(rng, 2, 14), tail=0.5) + edges * rng.uniform(0, 8)
    speckle = rng.random(SHAPE) < (rng.uniform(0, 0.6) if rng.random() < 0.06 else 0)
    return shadows | speckle | (faint > (rng.uniform(1.2, 4) if rng.random() < 0.93 else -0.3))


@np.errstate(all="ignore")
def example(seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(["structured light", "stereo", "clean"], p=[0.33, 0.55, 0.12])
    is_coarse = rng.random() < (0.4 if kind == "clean" else 0.12)
    focal = log_uniform(rng, 70, 350) if is_coarse else log_uniform(rng, 350, 950)
    scene = Scene(rng, focal)
    truth, gains = scene.image, ndimage.uniform_filter(scene.gains, 5)
    slips = [blobs(rng, SHAPE, 2.5) * (rng.uniform(0, 1.2) if kind != "clean" else 0)] * 2
    slips[1] = slips[1][::-1, ::-1]
    if kind != "clean" and rng.random() < 0.65:
        truth = matched(rng, truth, slips, rng.integers(6 if kind == "stereo" else 3))

    coarse, grain, level = noise_of(rng, kind, min(focal / 400, 1))
    gains *= np.exp(blobs(rng, SHAPE, log_uniform(rng, 8, 40)) * rng.uniform(0, 0.35))
    gains *= (truth / np.median(truth)) ** rng.uniform(-0.5, 0.1)
    coarse *= level * (gains if kind == "stereo" else gains**0.6)
    # No real surface is flat, and part of a stereo error is the same in every frame.
    truth = truth + blobs(rng, SHAPE, log_uniform(rng, 25, 60)) * level * rng.uniform(0, 0.9)
    if rng.random() < 0.5:
        blur = rng.uniform(-1, 2.5) if kind == "stereo" else 0
        truth += ndimage.gaussian_filter(ledges(rng), max(blur, 0)) * (
            level * (2 if kind == "stereo" else 3.5) + 5e-4
        )
    lasting = ndimage.gaussian_filter(coarse, 2) * rng.uniform(0.05, 0.3) * (kind == "stereo")
    wide = 0.8 * ndimage.uniform_filter(
        ndimage.uniform_filter(coarse, size := rng.integers(36, 62)), size
    )
    raw = truth + coarse + level * grain
    if kind != "clean":
        slopes = [np.where(abs(slope) < 0.012, slope, 0) for slope in np.gradient(truth)]
        raw += (slopes[0] * slips[0] + slopes[1] * slips[1]) * rng.uniform(0, 0.6)
        step = log_uniform(rng, 0.2e-3, 1.5e-3) if kind == "stereo" else level * rng.uniform(1, 3.5)
        raw = quantised(rng, raw, step)
    raw = np.maximum(raw, 0.05)
    if rng.random() < 0.75:
        unit = rng.choice([1e-3, 1e-3, 1e-3, 2e-4])
        raw = 1 / (np.rint(1 / raw / unit) * unit)
    # A pixel that fell on the wrong side of an edge is an outlier, and not for a denoiser to move.
    is_outlier = abs(raw - truth) > 0.02 + 6 * level
    error = ndimage.uniform_filter(abs(raw - truth) * ~is_outlier, 5)
    target = np.where(is_outlier, raw, truth + lasting + wide)
    detail = (abs(truth - ndimage.uniform_filter(truth, 9)) / (level + 2e-4) - 0.3).clip(0, 1)
    if kind != "clean" or rng.random() < 0.3:
        raw = raw * ~holes(rng, truth)
    return Example(*(image.astype(np.float32) for image in (raw, target, detail, error)), focal)
