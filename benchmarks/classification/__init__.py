"""The classifiers. `python -m benchmarks.classification` runs the quick part, `shipped`."""
