"""The spectral attack beside the same optimiser on coordinates, on 100 ModelNet40 test clouds.

python -m benchmarks.classification.attack MODEL [--targeted]
"""

import argparse

import numpy as np

from benchmarks.classification.data import modelnet40
from benchmarks.harness import print_table
from streamgeo import models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="as benchmarks.classification.modelnet saves it")
    parser.add_argument("--targeted", action="store_true")
    options = parser.parse_args()
    model, (frames, labels) = models.load(options.model), modelnet40("test")
    rows = np.random.default_rng(0).permutation(len(frames))[:140]
    # The report tests only those that it finds rightly labelled.
    survey = models.Attack(steps=1)
    right = models.robustness_report(
        model, [frames[row] for row in rows], labels[rows], attack=survey, defences={}
    )
    rows = rows[list(right.rows[:100])]
    reports = {}
    for domain in ("spectral", "coordinates"):
        reports[domain] = models.robustness_report(
            model,
            [frames[row] for row in rows],
            labels[rows],
            targeted=options.targeted,
            attack=models.Attack(domain=domain),
        )
        print(f"\n{domain}\n{reports[domain]}", flush=True)
    both = reports["spectral"].succeeded & reports["coordinates"].succeeded
    table = [
        (domain, 100 * report.success, "99", 100 * float(report.distortions[both].mean()))
        for domain, report in reports.items()
    ]
    columns = [
        "domain",
        "% success",
        "target",
        "RMS distance moved where both succeed, % of radius",
    ]
    print_table("The attack (target: spectral moves less)", columns, table)
    less = (reports["spectral"].distortions < reports["coordinates"].distortions)[both]
    print(f"Spectral moves less on {int(less.sum())} of {len(less)} clouds.")


if __name__ == "__main__":
    main()
