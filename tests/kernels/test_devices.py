import copy

import torch

from streamgeo.kernels.devices import Replicas


def test_a_module_is_copied_once_to_each_other_device_and_copies_are_not_passed_on():
    module, other = torch.nn.Linear(2, 2), torch.device("meta")
    replicas = Replicas(module)
    assert replicas.on(torch.device("cpu")) is module
    assert replicas.on(other) is replicas.on(other) and replicas.on(other).weight.is_meta
    assert module.weight.is_cpu and not copy.deepcopy(replicas)._copies
