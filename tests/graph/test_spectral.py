import numpy as np
import pytest
import reactivex
import torch
from scipy.sparse import csgraph

import streamgeo as sg
from streamgeo import graph, ops
from streamgeo.graph.laplacians import KINDS
from streamgeo.kernels import edges
from tests.clouds import AWKWARD, awkward, noisy, sheet, sphere

RESPONSES = {
    "low": graph.low_pass(0.3),
    "band": graph.band_pass(0.2, 0.8),
    "high": graph.high_pass(0.5),
    "heat": graph.heat(3),
    "tikhonov": graph.tikhonov(10),
}
SIGNAL = np.random.default_rng(0).normal(size=(400, 4))


@pytest.fixture
def frame(device):
    return graph.learn_metric(sg.Frame(noisy(sphere(400), 0.02)).to(device))


def adjacency(frame):
    weights = frame.graph.to_scipy().astype(float)
    return (weights + weights.T) / 2


def dense_laplacian(frame, kind):
    weights = adjacency(frame).toarray()
    matrix = csgraph.laplacian(weights, normed=kind == "normalized")
    return matrix / weights.sum(axis=1)[:, None] if kind == "random_walk" else matrix


def close(ours, expected, atol=1e-5):
    np.testing.assert_allclose(ours.cpu(), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("kind", KINDS)
def test_laplacians_are_scipys(frame, kind):
    laplacian, expected = graph.Laplacian(frame, kind), dense_laplacian(frame, kind)
    np.testing.assert_allclose(laplacian.to_scipy().toarray(), expected, atol=1e-5)
    close(laplacian @ SIGNAL, expected @ SIGNAL)
    close(laplacian @ SIGNAL[:, 0], expected @ SIGNAL[:, 0])
    assert laplacian.bound / 2 < np.linalg.eigvals(expected).real.max() <= laplacian.bound


@pytest.mark.parametrize("name", AWKWARD)
def test_both_forms_of_each_primitive_agree(device, name):
    frame = sg.Frame(awkward(name))
    frame, seeded = graph.learn_metric(frame.to(device)), torch.Generator().manual_seed(0)
    near, root = frame.graph, torch.randn(8, 8, generator=seeded).to(device)
    values = torch.randn(len(frame), 5, generator=seeded).to(device)
    given = frame.points, frame.attrs["normals"], values[:, :2], near.indices, near.distances[:, -1]
    if name not in ("lattice", "line", "duplicates"):  # There, normals at right angles may tie.
        forms = edges.edge_costs, edges.edge_costs.__wrapped__
        torch.testing.assert_close(*(f(*given, root @ root.T) for f in forms), rtol=1e-3, atol=1e-3)
    matrix = edges.undirected.__wrapped__(near.indices, near.weights)
    plain = edges.difference_sums.__wrapped__(values, *matrix)
    torch.testing.assert_close(graph.Laplacian(frame) @ values, plain, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_transform_diagonalises_the_laplacian_and_inverts(frame, kind):
    basis = graph.fourier_basis(frame, kind=kind)
    coefficients = basis.transform(SIGNAL)
    close(basis.inverse(coefficients), SIGNAL, 1e-9)
    product = basis.inverse(basis.frequencies[:, None] * coefficients)
    close(product, dense_laplacian(frame, kind) @ SIGNAL)


@pytest.mark.parametrize("parts", [1, 5, 30])
def test_the_lowest_band_is_that_of_the_whole_even_in_pieces(device, parts):
    points = np.concatenate([sphere(900 // parts) + 100 * part for part in range(parts)])
    frame = sg.Frame(points).to(device)
    band, whole = graph.fourier_basis(frame, 12), graph.fourier_basis(frame)
    close(band.frequencies, whole.frequencies[:12].cpu(), 1e-8)
    close(graph.Laplacian(frame) @ band.vectors, (band.vectors * band.frequencies).cpu())
    close(band.vectors.T @ band.vectors, np.eye(12))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", RESPONSES)
def test_filters_scale_each_frequency_by_its_gain(frame, kind, name):
    basis, response = graph.fourier_basis(frame, kind=kind), RESPONSES[name]
    exact = basis.inverse(response(basis.frequencies)[:, None] * basis.transform(SIGNAL))
    ours = graph.filter_signal(graph.Laplacian(frame, kind), SIGNAL.astype("f4"), response)
    close(ours, exact.cpu(), 1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS[:2])
def test_against_pygsp(sdk, frame, kind):
    pygsp = sdk("pygsp")
    theirs, ours = pygsp.graphs.Graph(adjacency(frame), lap_type=kind), graph.Laplacian(frame, kind)
    theirs.compute_fourier_basis()
    basis = graph.fourier_basis(frame, kind=kind)
    close(basis.frequencies, theirs.e)
    close(basis.transform(SIGNAL)[:16].abs(), np.abs(theirs.gft(SIGNAL))[:16], 1e-3)
    expected = pygsp.filters.Heat(theirs, 10).filter(SIGNAL)
    close(graph.filter_signal(ours, SIGNAL, graph.heat(10 / theirs.lmax)), expected, 1e-3)
    hats = pygsp.filters.MexicanHat(theirs, Nf=4)
    bank = graph.filter_signal(ours, SIGNAL[:, 0], lambda f: hats.evaluate(f.numpy()).T, order=300)
    close(bank, hats.filter(SIGNAL[:, 0], method="exact"), 1e-3)


def test_wavelet_bands_sum_to_the_signal(frame):
    bands = graph.graph_filter(frame, graph.wavelets(5), into="bands").attrs["bands"]
    assert bands.shape == (400, 3, 5)
    close(bands.sum(dim=2), frame.points.cpu(), 1e-4)
    close(bands[..., 0], graph.graph_filter(frame, graph.low_pass(1 / 8)).points.cpu(), 1e-3)


def test_a_step_response_does_not_ring(frame):
    basis = graph.fourier_basis(frame, kind="random_walk")
    laplacian = graph.Laplacian(frame, "random_walk")
    gains = basis.transform(graph.filter_signal(laplacian, basis.vectors, lambda f: f < 0.5)).diag()
    clear = (basis.frequencies - 0.5).abs() > 0.06
    close(gains[clear], (basis.frequencies < 0.5)[clear].float().cpu(), 0.01)
    assert -1e-3 < gains.min() < gains.max() < 1.001


def test_the_operator_smooths_points_alike_at_any_place_and_in_any_unit(device):
    points, smoothing = noisy(sphere(2000), 0.01), ops.graph_filter(graph.low_pass(0.2))
    frames = [sg.Frame(points).to(device), sg.Frame(points * 1000 + 4e9).to(device)]
    here, there = sg.iterate(reactivex.from_iterable(frames).pipe(smoothing))
    assert (here.points.norm(dim=1) - 1).square().mean().sqrt() < 0.004
    close((there.points - 4e9) / 1000, here.points.cpu())


def test_colours_stay_bytes_and_do_not_wrap(frame):
    colors = (frame.points > 0).to(torch.uint8) * 255
    frame = frame.with_attrs(colors=colors)
    result = graph.graph_filter(frame, graph.low_pass(0.3), attr="colors")
    exact = graph.graph_filter(frame, graph.low_pass(0.3), attr="colors", into="x").attrs["x"]
    assert result.attrs["colors"].dtype == torch.uint8
    assert exact.max() > 256
    close(result.attrs["colors"], exact.clamp(0, 255).cpu(), 0.5)
    assert result.points is frame.points


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
@pytest.mark.parametrize("name", [*AWKWARD, 0, 1, 2, 5])
def test_awkward_clouds(device, name, kind):
    points = awkward(name, 300) if isinstance(name, str) else awkward("blob")[:name]
    frame = graph.learn_metric(sg.Frame(points).to(device))
    assert graph.graph_filter(frame, graph.heat(1), kind=kind).points.isfinite().all()
    close(graph.graph_filter(frame, lambda f: 1, kind=kind).points, points, 1e-9)
    assert graph.fourier_basis(frame, 8, kind=kind).vectors.isfinite().all()
    assert graph.smooth(frame, frame.points).isfinite().all()


def test_smoothing_solves_its_system_and_fills_gaps(frame):
    signal = np.where(np.arange(400)[:, None] % 3 == 0, SIGNAL, np.nan)
    system = np.diag(np.isfinite(signal[:, 0])) + 2 * dense_laplacian(frame, "combinatorial")
    expected = np.linalg.solve(system, np.nan_to_num(signal))
    close(graph.smooth(frame, signal, strength=2), expected, 1e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ops.graph_filter("low"), "must be a function"),
        (lambda: ops.graph_filter(lambda f: 1 / f), "finite gain"),
        (lambda: ops.graph_filter(graph.wavelets()), "into="),
        (lambda: ops.graph_filter(graph.heat(1), order=0), "order"),
        (lambda: ops.graph_filter(graph.heat(1), kind="normalized"), "random_walk"),
        (lambda: graph.band_pass(1, 0.5), "swap"),
        (lambda: graph.graph_filter(sg.Frame(sheet(5)), graph.heat(1), attr="x"), "no attribute"),
        (lambda: graph.Laplacian(sg.Frame(sheet(5))) @ np.ones(3), "25 rows"),
        (lambda: graph.fourier_basis(sg.Frame(sheet(130)), 16000), "limit"),
    ],
)
def test_bad_options_are_named(build, message):
    with pytest.raises(sg.InputError, match=message):
        build()


def test_nan_is_not_spread(frame):
    with pytest.raises(sg.InputError, match="NaN"):
        graph.filter_signal(graph.Laplacian(frame), np.full(400, np.nan), graph.heat(1))


def test_a_filter_keeps_the_digits_of_wide_integers():
    small = np.arange(100)
    attrs = {"small": small, "large": small + 10**9, "top": np.full(100, 2**63 - 1)}
    frame = sg.Frame(sheet(10), attrs)
    for name in attrs:
        frame = graph.graph_filter(frame, graph.heat(1), attr=name)
    assert torch.equal(frame.attrs["large"] - 10**9, frame.attrs["small"])
    assert frame.attrs["top"].min() > 2**62
