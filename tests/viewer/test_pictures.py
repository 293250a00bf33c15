import io

import numpy as np
import pytest
import torch

import streamgeo as sg
from streamgeo import viewer
from streamgeo.viewer import colors, layout, snapshot

POINTS = np.random.default_rng(0).random((200, 3))


@pytest.fixture
def ax(sdk):
    return sdk("matplotlib.figure").Figure().subplots()


def test_colours_follow_the_kind_of_attribute():
    measure = np.r_[np.nan, np.arange(199.0)]
    attrs = {"m": measure, "object": np.arange(200) % 3 - 1, "colors": POINTS}
    frame = sg.Frame(POINTS, attrs)
    brightness = viewer.colorize(frame, "m")[1:] @ (0.3, 0.6, 0.1)
    assert np.corrcoef(brightness, measure[1:])[0, 1] > 0.98
    assert np.ptp(viewer.colorize(frame, "m")[0]) == np.ptp(viewer.colorize(frame)[0]) == 0
    assert len(np.unique(viewer.colorize(frame, "object"), axis=0)) == 3
    assert (viewer.colorize(frame, "colors") == (255 * POINTS).round()).all()
    with pytest.raises(sg.InputError, match="mean 'height'"):
        viewer.colorize(frame, "hieght")


def test_keys_tell_values_apart():
    black, angle = np.zeros((200, 3), np.uint8), np.arange(200) - 100
    labels = np.resize([-2, -1, 0, 9, 18], 200)
    survey = sg.Frame(
        np.add(POINTS, (0, 0, 2980)), {"colors": black, "angle": angle, "tag": labels}
    )
    key = colors.colors_and_key(survey, None)[1]
    assert key.title == "height (m)" and len(set(key.ticks)) == 3
    assert float(key.ticks[0].replace(",", "")) == pytest.approx(2980.02, abs=0.03)
    assert colors.colors_and_key(survey, "angle")[1].span == pytest.approx((-96, 95), abs=0.1)
    assert len({rgb for _, rgb in colors.colors_and_key(survey, "tag")[1].swatches}) == 5


@pytest.mark.parametrize("aspect", [0.4, 1, 2.5])
def test_a_camera_fills_any_window_with_the_points(aspect):
    for sensor in (sg.Sensor(), sg.Sensor(kind="depth")):
        frame = sg.Frame(np.add(POINTS, (0, 0, 2)), sensor=sensor)
        pixels = (
            layout.View.of(frame).camera(aspect).project(np.add(POINTS, (0, 0, 2)), aspect, 1)[0]
        )
        assert 0.8 < 2 * np.abs(pixels / (aspect, 1) - 0.5).max() < 1.03


def test_a_mesh_is_plotted_with_its_faces(ax):
    mesh = sg.sim.object_mesh("chair")
    assert len(viewer.plot_frame(mesh, ax=ax).collections[0].get_paths()) == len(mesh.faces)


@pytest.mark.parametrize("count", [0, 1, 2, 30])
@pytest.mark.filterwarnings("error")
def test_degenerate_frames_and_odd_attributes_can_be_drawn(count, ax):
    kinds = (np.bool_, np.uint64, np.int8, np.float16)
    attrs = {str(kind): np.ones(count, kind) for kind in kinds}
    attrs |= {"inf": np.full(count, np.inf), "wide": np.ones((count, 2, 2))}
    frame = sg.Frame(np.ones((count, 3)), attrs)
    for color in (*attrs, "height", "range", "shading"):
        assert viewer.colorize(frame, color).shape == (count, 3)
    assert len(layout.edges(frame)) == count * min(4, max(count - 1, 0))
    viewer.plot_frame(frame, ax=ax).figure.savefig(io.BytesIO())


def test_a_camera_frame_is_upright_and_its_label_stays_text(ax):
    frame = sg.Frame([[0, 0, 2], [1, -1, 2]], sensor=sg.Sensor(kind="depth"), label="$a^^$")
    viewer.plot_frame(frame, elevation=0, ax=ax).figure.savefig(io.BytesIO())
    assert np.allclose(np.sort(ax.collections[0].get_offsets(), axis=None), [-0.5, -0.5, 0.5, 0.5])
    assert np.allclose(*np.transpose(ax.collections[0].get_offsets()))
    assert ax.get_title() == "$a^^$"


def test_diagrams_and_spectra_are_drawn_where_they_are(ax):
    pairs = torch.tensor([[0, 2.0], [0.5, 1]])
    viewer.plot_diagram(sg.Frame(POINTS).replace(diagrams=(pairs,)), ax=ax)
    assert ax.collections[0].get_offsets().tolist() == pairs.tolist()
    basis = sg.graph.fourier_basis(sg.Frame(POINTS))
    for spectrum in (basis, sg.Frame(POINTS, info={"spectrum": basis.frequencies.tolist()})):
        assert (viewer.plot_spectrum(spectrum, ax=ax).lines[-1].get_ydata()) == pytest.approx(
            basis.frequencies.numpy()
        )
    for plot in (viewer.plot_diagram, viewer.plot_spectrum):
        with pytest.raises(sg.InputError, match="Put it through"):
            plot(sg.Frame(POINTS))


def test_open3d_without_a_display_is_an_error_and_no_hang(sdk, monkeypatch):
    sdk("open3d")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(sg.DeviceError, match="display"):
        viewer.show_open3d(POINTS)


def test_reprs_are_one_short_line():
    frame = sg.graph.with_graph(sg.Frame(POINTS, label="a"))
    answer = sg.Prediction("b", torch.tensor([0.25, 0.75]), ("a", "b"))
    assert repr(answer) == "Prediction('b', {'b': 0.75, 'a': 0.25})"
    assert repr(frame.graph) == "Graph(200 points, k=16, device=cpu)"
    assert repr(frame) == "Frame(200 points, sequence=0, device=cpu, label='a', graph)"


def test_a_key_with_many_classes_goes_on_in_another_line():
    frame = sg.Frame(np.eye(9, 3), {"labels": np.arange(9) * (10**9 + 9)})
    pixels = np.asarray(snapshot.picture(frame, 320, 240))
    for ink in sg.viewer.colorize(frame):
        assert (pixels == ink).all(axis=2).sum() >= 100
