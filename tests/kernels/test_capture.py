import copy
from concurrent.futures import ThreadPoolExecutor

import torch

from streamgeo.kernels.capture import Captured


def test_replays_give_fresh_results_for_any_shape_and_thread(device):
    def function(a, b):
        return a.cumsum(dim=0) if b is None else a @ a.T + b.sum()

    captured = copy.deepcopy(Captured(function))

    def job(seed):
        a = torch.full((2 + seed % 3, 4), float(seed), device=device)
        b = None if seed % 2 else a + 1
        return captured(a, b), function(a, b)

    with ThreadPoolExecutor(3) as pool:
        for ours, expected in list(pool.map(job, range(90))):
            torch.testing.assert_close(ours, expected)
