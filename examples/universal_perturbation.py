"""One change of spectrum, fitted so that the shipped model mislabels three people.

python examples/universal_perturbation.py [PNG]
"""

import sys

import matplotlib.pyplot as plt

from streamgeo import models, sim

model = models.load("objects")
people = [sim.sample_surface(sim.object_mesh("person", seed=n), 2000) for n in range(5)]
report = models.robustness_report(
    model, people, ["person"] * 5, universal=models.Universal(fitted=3)
)
print(report)
change, fitted, unseen, _ = report.universal

figure, (bars, *axes) = plt.subplots(
    1, 6, figsize=(14, 4), width_ratios=[2] + [1] * 5, layout="constrained"
)
bars.bar(range(1, len(change) + 1), 100 * change)
bars.set(title="The common change", xlabel="eigenvalue", ylabel="%")
for place, (row, frame) in enumerate(zip(report.rows, fitted.frames + unseen.frames, strict=True)):
    before = people[row].points - people[row].points.mean(dim=0)
    axes[place].scatter(*before[:, 1:].T, s=2, color="0.8")
    axes[place].scatter(*frame.points[:, 1:].T, s=4)
    kind = "Fitted" if place < len(fitted.frames) else "Unseen"
    axes[place].set(title=f"{kind}: {model.predict(frame).label}", aspect="equal", ylim=(-1.5, 1.5))
    axes[place].set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "universal_perturbation.png")
