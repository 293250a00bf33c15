"""Clouds a second of our classifiers, features included, beside PointNet and DGCNN.

python -m benchmarks.classification.speed
"""

from functools import partial

import torch

from benchmarks.classification import peers
from benchmarks.classification.data import modelnet40
from benchmarks.classification.modelnet import SETTINGS
from benchmarks.harness import median_ms, print_table
from streamgeo import models


def best_rate(job, items, sizes):
    """At whichever batch size suits `job` best."""
    return max(1e3 * n / median_ms(lambda n=n: job(items[:n]), repeats=5) for n in sizes)


def main():
    frames, labels = modelnet40("train")
    # The weights do not affect the time.
    train = partial(models.train_classifier, frames[::50], labels[::50], steps=1, device="cpu")
    model, aligned = train(), train(architecture="aligned", settings=SETTINGS["aligned"])
    frames = frames[::300]
    clouds = torch.stack([frame.points for frame in frames])
    ours = [best_rate(one.label, frames, (8, 32)) for one in (model, aligned)]
    rows = [
        ("compact", ours[0], "", "", ""),
        ("compact, one at a time", best_rate(model.label, frames, [1]), "", "", ""),
        ("aligned, with the mirror image", ours[1], "", "", ""),
    ]
    with torch.inference_mode():
        for peer, sizes, target in [(peers.PointNet, (1, 4, 16), 2), (peers.DGCNN, (1, 4), 10)]:
            rate = best_rate(peer().eval(), clouds, sizes)
            rows.append((peer.__name__, rate, *(one / rate for one in ours), target))
    title = f"Clouds of 1,024 points, {torch.get_num_threads()} threads"
    print_table(
        title, ["network", "clouds a second", "compact's lead", "aligned's", "target"], rows
    )


if __name__ == "__main__":
    main()
