"""Clouds a second of the default classifier, features included, beside PointNet and DGCNN.

python -m benchmarks.classification.speed
"""

import torch

from benchmarks.classification import peers
from benchmarks.classification.data import modelnet40
from benchmarks.harness import median_ms, print_table
from streamgeo import models


def best_rate(job, items, sizes):
    """At whichever batch size suits `job` best."""
    return max(1e3 * n / median_ms(lambda n=n: job(items[:n]), repeats=5) for n in sizes)


def main():
    frames, labels = modelnet40("train")
    # The weights do not affect the time.
    model = models.train_classifier(frames[::50], labels[::50], steps=1, device="cpu")
    frames = frames[::300]
    clouds = torch.stack([frame.points for frame in frames])
    ours = best_rate(model.label, frames, (8, 32))
    rows = [
        ("compact", ours, "", ""),
        ("compact, one at a time", best_rate(model.label, frames, [1]), "", ""),
    ]
    with torch.inference_mode():
        for peer, sizes, target in [(peers.PointNet, (1, 4, 16), 2), (peers.DGCNN, (1, 4), 10)]:
            rate = best_rate(peer().eval(), clouds, sizes)
            rows.append((peer.__name__, rate, ours / rate, target))
    title = f"Clouds of 1,024 points, {torch.get_num_threads()} threads"
    print_table(title, ["network", "clouds a second", "compact's lead", "target"], rows)


if __name__ == "__main__":
    main()
