import pytest
import torch

from streamgeo.kernels import dispatch


@pytest.fixture(params=["fast", "torch"])
def forms(request, device, monkeypatch):
    """A device, with its own kernels or with the plain torch forms of the primitives."""
    if request.param == "torch":
        monkeypatch.setattr(dispatch, "form_for", lambda _, torch_form: torch_form)
    return torch.device(device)
