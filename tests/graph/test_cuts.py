from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamgeo.graph.cuts import expand_labels


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_no_expansion_improves_the_labelling(seed, count):
    rng = np.random.default_rng(seed)
    tails, heads = np.triu(rng.random((9, 9)) < 0.4, 1).nonzero()
    costs, weights = rng.random((9, count)), rng.random(len(tails)) * 0.4

    def total(labels):
        cut = labels[..., tails] != labels[..., heads]
        return costs[np.arange(9), labels].sum(axis=-1) + cut @ weights

    found, subsets = (
        expand_labels(costs, tails, heads, weights),
        np.array([*product((0, 1), repeat=9)]),
    )
    for label in range(count):
        assert total(found) <= total(np.where(subsets, label, found)).min() + 1e-4
    if count == 2:
        assert total(found) <= total(subsets).min() + 1e-4
