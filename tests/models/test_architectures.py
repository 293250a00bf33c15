import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo import graph, models
from streamgeo.kernels.moments import local_moments
from streamgeo.learning.muon import Muon
from streamgeo.models.classifier.aligned import along_axes
from streamgeo.models.classifier.examples import Examples
from streamgeo.models.classifier.network import Network
from streamgeo.models.classifier.published import _EdgeConv
from tests.models.helpers import TINY, shapes

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("architecture", ["aligned", "pointnet", "pointnet++", "dgcnn"])
def test_each_architecture_learns_and_comes_back_from_its_file(architecture, tmp_path, device):
    frames, labels = shapes(range(20), ["torus", "sheet"])
    options = TINY | {"architecture": architecture, "settings": {"width": 8}, "device": device}
    model = models.train_classifier(frames[:30], labels[:30], steps=50, **options)
    model.save(tmp_path / "model")
    loaded = models.load(tmp_path / "model")
    mine, theirs = (
        torch.stack([one.predict(frame).probabilities for frame in frames[30:]])
        for one in (model, loaded)
    )
    assert torch.equal(mine, theirs)
    assert (mine.argmax(dim=1) == torch.arange(10) % 2).sum() >= 8


@pytest.mark.parametrize(
    ("architecture", "millions"), [("pointnet", 3.5), ("pointnet++", 1.5), ("dgcnn", 1.8)]
)
def test_the_published_networks_have_the_published_sizes(architecture, millions):
    network = Network(40, models.Preprocessing(signature=False), architecture, {}, False)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 1) == millions


def test_moments_along_the_axes_are_the_weighted_mean_and_covariance():
    cloud = torch.tensor(RNG.normal(size=(1, 40, 3))).float()
    found = along_axes(local_moments(cloud, 16, torch.tensor([2.0])), cloud[:, :16])[0, 0, :, 5]
    offsets = (cloud[0] - cloud[0, 5]).numpy() / 2
    weights = (1 - (offsets**2).sum(axis=1)).clip(min=0) ** 2
    covariance = np.cov(offsets.T, aweights=weights, ddof=0)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    wanted = np.r_[weights.mean(), np.average(offsets, 0, weights), covariance]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_the_aligned_network_tells_headings_apart_and_not_mirror_images():
    clouds = [RNG.gamma(3, size=(200, 3)) * (0.6, 0.15, 0.1) for _ in range(8)]
    frames = [sg.Frame(cloud[:, axes]) for cloud in clouds for axes in ([0, 1, 2], [1, 0, 2])]
    options = TINY | {"architecture": "aligned", "settings": {"width": 8, "mirror": True}}
    options |= {"steps": 60, "validation": 0, "strict": False}
    model = models.train_classifier(frames, ["along", "across"] * 8, **options)
    frames = *frames[:2], sg.Frame(clouds[0] * (-1, 1, 1))
    along, across, mirrored = (model.predict(frame).probabilities[0] for frame in frames)
    assert along - across > 0.5 and abs(along - mirrored) < 1e-3


def test_an_edge_convolution_is_the_max_of_a_layer_on_each_edge():
    layer, nodes = _EdgeConv(4, 6).eval(), torch.tensor(RNG.normal(size=(1, 9, 4))).float()
    rows = torch.tensor(RNG.integers(9, size=(1, 9, 3)))
    own = nodes[0, :, None].expand(9, 3, 4)
    edges = torch.cat([own, nodes[0, rows[0]] - own], dim=2).flatten(0, 1)
    mapped = layer.finish(edges @ torch.cat([layer.own.weight, layer.offset.weight], dim=1).T)
    torch.testing.assert_close(layer(nodes, rows)[0], mapped.view(9, 3, 6).amax(dim=1))


def test_a_chebyshev_layer_and_its_gradient_match_the_eigenvectors(device):
    near = graph.knn_graph(torch.tensor(RNG.normal(size=(40, 3)), device=device), 6)
    layer = models.ChebyshevConv(2, 3, order=4).to(device)
    features = torch.tensor(RNG.normal(size=(40, 2)), device=device).float().requires_grad_()
    values, vectors = np.linalg.eigh(graph.Laplacian(near, "normalized").to_scipy().toarray())
    angles = np.arccos(np.clip(values - 1, -1, 1))
    filters = [
        torch.tensor(vectors * np.cos(n * angles) @ vectors.T).to(features) for n in range(5)
    ]
    results = layer(features, near), layer.linear(torch.cat([f @ features for f in filters], dim=1))
    gradients = [torch.autograd.grad(result.square().sum(), features)[0] for result in results]
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)
    with pytest.raises(sg.InputError, match="40 points"):
        layer(features[:5], near)


def test_clouds_in_a_batch_graph_do_not_mix():
    clouds, layer = torch.tensor(RNG.normal(size=(2, 30, 3))).float(), models.ChebyshevConv(3, 2)
    alone = layer(clouds[1], graph.knn_graph(clouds[1], 9))
    torch.testing.assert_close(layer(clouds, models.batch_graph(clouds))[1], alone)


@pytest.mark.parametrize("ignored", ["size", "up"])
def test_size_or_up_tells_classes_apart_unless_it_is_ignored(ignored):
    turn = Rotation.from_rotvec((1.4, 0.6, 0.2)).as_matrix()
    change = 3 * np.eye(3) if ignored == "size" else turn
    clouds = [RNG.gamma(3, size=(200, 3)) * (0.1, 0.15, 0.6) for _ in range(8)]
    frames = [sg.Frame(cloud @ matrix) for cloud in clouds for matrix in (np.eye(3), change)]
    for used in (True, False):
        settings = models.Preprocessing(points=64, candidates=256, **{ignored: used})
        options = TINY | {"preprocessing": settings, "steps": 80, "validation": 0}
        model = models.train_classifier(frames, ["plain", "changed"] * 8, **options)
        plain, changed = (model.predict(frame).probabilities[0] for frame in frames[:2])
        assert plain - changed > 0.5 if used else abs(plain - changed) < 1e-3


def test_spectral_augmentation_changes_detail_and_keeps_the_outline():
    cloud = shapes([0], ["torus"])[0][0].points
    examples = Examples(cloud.expand(4, -1, -1), torch.zeros(4, 0), torch.zeros(4))
    plain, changed = (
        models.Augmentation(stretch=0, tilt=0, mirror=False, spectral=amount)
        .varied(examples, torch.Generator().manual_seed(0), turn=0)
        .clouds
        for amount in (0, 0.3)
    )
    basis = graph.fourier_basis(graph.knn_graph(plain[0], 9), kind="random_walk")
    before, change = (basis.transform(x).norm(dim=1) for x in (plain[0], changed[0] - plain[0]))
    assert change[:3].norm() < 0.02 * before[:3].norm()
    assert change[30:].norm() > 0.08 * before[30:].norm()


def test_a_mixed_cloud_has_the_stated_share_of_the_other():
    clouds = torch.tensor(RNG.random((6, 100, 3)) + 10 * np.arange(6)[:, None, None]).float()
    mixed, shares = models.Augmentation(mix=1).mixed(clouds, torch.Generator().manual_seed(0))
    foreign = (mixed[..., 0] // 10 != torch.arange(6)[:, None]).float().mean(dim=1)
    torch.testing.assert_close(foreign, shares[:, 0], atol=0.011, rtol=0)
    assert shares.max() > 0.1


def test_muon_takes_torchs_step():
    gradient = torch.tensor(RNG.normal(size=(24, 8))).float()
    mine, theirs = torch.ones(24, 8), torch.ones(24, 8)
    mine.grad, theirs.grad = gradient, gradient.clone()
    Muon([mine], lr=0.1, weight_decay=0.2).step()
    torch.optim.Muon([theirs], 0.1, 0.2, adjust_lr_fn="match_rms_adamw").step()
    torch.testing.assert_close(mine, theirs, atol=0.004, rtol=0)
