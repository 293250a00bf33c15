"""What the signature and the denoiser do for accuracy, clean and at 2 % noise.

Four short runs on a third of ModelNet40's clean training clouds. A model that is tested behind the
denoiser is also trained behind it.

python -m benchmarks.classification.ablation
"""

import torch

from benchmarks.classification.data import answers, modelnet40, percent
from benchmarks.harness import print_table
from streamgeo import models
from streamgeo.denoise import denoise


def main():
    frames, labels = (column[::3] for column in modelnet40("train"))
    clean, truths = modelnet40("test")
    # The clouds fill the unit ball.
    noise = 0.02 * torch.randn(len(clean), 1024, 3, generator=torch.Generator().manual_seed(0))
    noisy = [
        frame.with_points(frame.points + shift) for frame, shift in zip(clean, noise, strict=True)
    ]
    sets, rows = (frames, clean, noisy), []
    for denoised in (False, True):
        training, *tests = ([denoise(f) for f in each] for each in sets) if denoised else sets
        for signature in (False, True):
            model = models.train_classifier(
                training,
                labels,
                steps=800,
                preprocessing=models.Preprocessing(signature=signature),
                settings={"levels": 0},
                device="cpu",
            )
            found = [answers(model, test) for test in tests]
            scores = [percent(each[column] == truths) for column in (1, 0) for each in found]
            rows.append((signature, denoised, *scores))
    columns = [
        "signature",
        "denoiser",
        "clean",
        "noisy",
        "clean, unknown as wrong",
        "noisy, the same",
    ]
    print_table("% right on ModelNet40's test set", columns, rows)


if __name__ == "__main__":
    main()
