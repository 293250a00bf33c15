"""Depth cameras: denoising against a fused reference, and objects on a table."""

import imageio.v3 as iio
import numpy as np
from scipy import ndimage

from benchmarks.scoring import images, peers, sets
from streamgeo import ops


def errors(depth, raw, reference, camera):
    """Mean error in depth, on the 15 % of pixels that bend most, and of normals in degrees.

    Depth errors are divided by depth squared, into "mm at 1 m", or the far wall would decide alone.
    """
    scored = (raw > 0) & (reference > 0) & (abs(raw - reference) < 0.004 + 0.015 * reference**2)
    scored = ndimage.binary_erosion(scored, iterations=2)
    coarse = images.normals(reference, camera, 4)
    bend = np.linalg.norm(coarse - ndimage.uniform_filter(coarse, (15, 15, 1)), axis=-1)
    cosines = (images.normals(depth, camera, 2) * images.normals(reference, camera, 2)).sum(-1)
    gaps = 1000 * abs(images.inverse(depth) - images.inverse(reference))
    detail = scored & (bend > np.quantile(bend[scored], 0.85))
    return np.array(
        [
            gaps[scored].mean(),
            gaps[detail].mean(),
            np.degrees(np.arccos(cosines.clip(-1, 1)))[scored].mean(),
        ]
    )


def image(frame, raw):
    """The frame's depth image. A pixel that it dropped keeps its raw value."""
    depth = raw.copy()
    depth.flat[np.asarray(frame.index)] = np.asarray(frame.points[:, 2])
    return depth


def denoising(root):
    """Each error as a share of the raw frame's, so lower is better."""
    for folder in sorted((root / "handheld").iterdir()):
        raws, camera = sets.depths(folder / "depth"), sets.camera_of(folder)
        references = {
            int(path.stem): iio.imread(path) / 1e4
            for path in sorted((folder / "reference").iterdir())
        }
        frames = sets.depth_frames(raws, camera)

        def score(result):
            return np.mean(
                [errors(result(at), raws[at], truth, camera) for at, truth in references.items()], 0
            )

        def row(scores):
            return dict(zip(("error", "detail", "normals"), scores / raw, strict=True))

        raw = score(lambda at: raws[at])
        settings = [(pixels, tolerance) for pixels in (2, 4) for tolerance in (0.006, 0.02)]
        blurs = [score(lambda at: images.bilateral(raws[at], *setting)) for setting in settings]
        yield (
            folder.name,
            "raw, absolute",
            dict(zip(("error", "detail", "normals"), raw, strict=True)),
        )
        yield folder.name, "bilateral, best of 4", row(min(blurs, key=lambda scores: scores[0]))
        yield folder.name, "multi-scale draft", row(score(lambda at: images.flatten(raws[at])))
        for name, chain in (
            ("denoise", [ops.denoise]),
            ("temporal, denoise", [ops.denoise_temporal, ops.denoise]),
        ):
            results, ms = sets.timed(
                lambda some: sets.through(some, *(make() for make in chain)), frames
            )
            yield (
                folder.name,
                name,
                row(score(lambda at: image(results[at], raws[at]))) | {"ms": ms},
            )


def table_score(numbers, labels):
    """Objects of 500 pixels or more found with an IoU of 0.75, all of them, and all found."""
    truths = [
        labels == label for label in np.unique(labels[labels > 1]) if (labels == label).sum() >= 500
    ]
    found = [numbers == number for number in np.unique(numbers[numbers >= 0])]
    right = sum(
        any((truth & thing).sum() >= 0.75 * (truth | thing).sum() for thing in found)
        for truth in truths
    )
    return right, len(truths), len(found)


def tables(root):
    raws = sets.depths(root / "tables")
    frames = sets.depth_frames(raws, sets.camera_of(root / "tables"))
    labels = [
        iio.imread(path).ravel()[np.asarray(f.index)]
        for path, f in zip(sorted((root / "tables").glob("*_labels.png")), frames, strict=True)
    ]

    def ours(some):
        numbers = []
        for frame, result in zip(
            some,
            sets.through(some, ops.remove_plane(), ops.split_objects(touching=True)),
            strict=True,
        ):
            pixels = np.full(480 * 640, -1)
            pixels[np.asarray(result.index)] = np.asarray(result.attrs["object"])
            numbers.append(pixels[np.asarray(frame.index)])
        return numbers

    def open3d(some):
        return [peers.open3d_table_objects(np.asarray(frame.points)) for frame in some]

    for name, job in ("Open3D", open3d), ("streamgeo", ours):
        numbers, ms = sets.timed(job, frames)
        right, truths, found = np.sum(
            [table_score(*pair) for pair in zip(numbers, labels, strict=True)], 0
        )
        yield (
            "tables",
            name,
            {
                "recall": right / truths,
                "precision": right / found,
                "F1": 2 * right / (truths + found),
                "ms": ms,
            },
        )
