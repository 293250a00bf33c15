from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from benchmarks.depth import cube_shifts
from streamgeo import geometry, graph, ops, sim
from streamgeo.denoise import denoise, fill_holes
from streamgeo.graph.depth_grid import depth_grid, measure_spectrum
from streamgeo.sim.noise import blobs
from tests.denoise.streams import error_ratio, errors, handheld

CAMERA = sg.Intrinsics(width=320, height=240, fx=465, fy=465, cx=159.5, cy=119.5)


@cache
def scan(scene="tabletop", **options):
    camera = sim.DepthCamera(**{"width": 320, "height": 240, **options})
    return camera.scan(sim.scene(scene, seed=2), truth=True)


def measured(depth, blob, deviation, seed=0):
    """A frame of the (H, W) depths, with blobs of this size and deviation in inverse depth."""
    rng = np.random.default_rng(seed)
    noise = deviation * blobs(rng, depth.shape, blob) + 4e-4 * rng.normal(size=depth.shape)
    return sg.from_depth(np.where(depth > 0, 1 / (1 / (depth + 1e-9) + noise), 0).round(3), CAMERA)


def through(frames, *chain):
    return list(sg.iterate(reactivex.from_iterable(frames).pipe(*chain)))


@pytest.mark.parametrize(("model", "most"), [("d435", 0.55), ("kinect", 0.4)])
def test_error_falls_and_is_estimated(device, model, most):
    raw = scan(model=model).to(device)
    clean = denoise(raw)
    assert error_ratio([clean], [raw]) < most
    assert clean.info["noise"] == pytest.approx(float(errors([raw]).median()) * 1.3, rel=0.35)
    assert clean.index is raw.index
    assert torch.cosine_similarity(clean.points, raw.points).min() > 1 - 1e-6


def test_cropping_outlier_removal_and_a_map_change_little():
    raw = scan()
    part = geometry.remove_outliers(geometry.crop(raw, low=(-0.1, -9, 0)))
    assert error_ratio([denoise(part)], [part]) < 0.55
    matrix = np.array([[0, 1e3, 0, 5e5], [0, 0, 1e3, 4e6], [1e3, 0, 0, 0], [0, 0, 0, 1]])
    far = denoise(geometry.transform(raw.with_points(raw.points.double()), matrix))
    back = geometry.transform(far, np.linalg.inv(matrix))
    assert (back.points - denoise(raw).points).norm(dim=1).quantile(0.999) < 2e-5
    assert far.info["noise"] == pytest.approx(1000 * denoise(raw).info["noise"], rel=0.01)


def test_only_points_on_their_pixels_make_a_grid():
    raw = scan()
    twice = raw.select(torch.arange(len(raw)).repeat(2))
    others = (
        geometry.voxel_downsample(raw, 0.004),
        geometry.sample(raw, 9000, method="random"),
        twice,
    )
    assert all(depth_grid(frame) is None for frame in others)
    lens = replace(CAMERA, distortion="brown_conrady", coefficients=(0.2, -0.1, 0, 0, 0))
    assert depth_grid(sg.from_depth(raw.depth, lens).select(torch.arange(30_000))) is not None


@pytest.mark.parametrize(("blob", "deviation", "kept"), [(6.0, 2.2e-3, 0.7), (1.5, 1.3e-3, 0.85)])
def test_a_step_of_5_mm_and_a_rod_of_1_cm_survive_at_1_m(blob, deviation, kept):
    depth, across = np.ones((240, 320)), (np.arange(320) - 230) / CAMERA.fx
    depth[:, 101:] -= 0.005
    depth -= np.where(abs(across) < 0.005, 0.005 + np.sqrt(abs(0.005**2 - across**2)), 0)
    # Each noise field comes with its negative, so that what is left is the denoiser's bias.
    frames = [
        measured(depth, blob, sign * deviation, seed) for seed in range(2) for sign in (1, -1)
    ]
    profile = torch.stack([sg.to_depth(denoise(frame)) for frame in frames]).mean(dim=(0, 1))
    assert profile[92:95].mean() - profile[107:110].mean() > 0.005 * kept
    assert profile[[224, 236]].mean() - profile[230] > 0.008


@pytest.mark.parametrize("scene", ["room", "street"])
@pytest.mark.parametrize("width", [64, 160, 320])
def test_clean_depth_comes_out_no_worse(scene, width):
    raw = scan(scene, width=width, height=width * 3 // 4, noise=0)
    assert errors([denoise(raw)]).mean() <= errors([raw]).mean()


@pytest.mark.parametrize(("size", "kept"), [(0.0, 0.1), (0.0, 0.45), (2.0, 0.15), (8.0, 0.1)])
def test_a_frame_that_is_mostly_holes_comes_out_no_worse(size, kept):
    field = blobs(np.random.default_rng(0), (240, 320), size)
    raw = scan().select(field < np.quantile(field, kept))
    assert error_ratio([denoise(raw)], [raw]) <= 1


@pytest.mark.parametrize("width", [64, 80, 112])
def test_a_small_crowded_image_gets_better(width):
    camera = sim.DepthCamera(width=width, height=width * 3 // 4)
    raw = camera.scan(sim.scene("room", seed=1), truth=True)
    assert error_ratio([denoise(raw)], [raw]) < 0.9


def test_a_camera_may_change_its_size():
    frames = [scan(), scan(), scan(width=161, height=119), scan(model="kinect")]
    results = through(frames, ops.denoise_temporal(), ops.learn_metric(), ops.denoise())
    assert max(error_ratio([a], [b]) for a, b in zip(results, frames, strict=True)) < 0.9


def test_normals_are_those_of_the_restored_surface():
    rays = np.dstack([CAMERA.rays(), np.ones((240, 320))])
    normal = np.array([0.36, -0.48, -0.8])
    raw = geometry.with_normals(measured(-1 / (rays @ normal), 1.5, 1.3e-3))
    before, after = (
        np.degrees(np.arccos((f.attrs["normals"].numpy() @ normal).clip(-1, 1))).mean()
        for f in (raw, denoise(raw))
    )
    assert after < 3 < 10 < before


def test_strength_and_even_spacing_apply():
    moves = [denoise(scan(), strength=strength).info["moved"] for strength in (0.25, 1, 4)]
    assert moves == sorted(set(moves))
    assert denoise(scan(), even=True).info["moved"] > moves[1]


def test_an_attribute_in_the_metric_keeps_a_step_that_noise_hides():
    depth = np.ones((240, 320))
    depth[:, 160:] -= 0.002
    raw = measured(depth, 1.5, 2e-3)
    raw = raw.with_attrs(side=raw.index % 320 >= 160)
    plain, guided = (sg.to_depth(denoise(graph.learn_metric(raw, attrs=a))) for a in ((), ["side"]))
    steps = [float((image[:, 156] - image[:, 163]).mean()) for image in (plain, guided)]
    assert steps[0] < 0.0012 < 0.0015 < steps[1]


def test_the_stream_learns_its_cameras_noise_and_the_denoiser_uses_it():
    quiet, loud = scan(model="kinect"), scan(model="kinect", noise=3)
    spectra = [f.info["noise_spectrum"] for f in through([quiet, quiet, loud], ops.learn_metric())]
    assert spectra == [measure_spectrum(depth_grid(quiet).windows)] * 3
    own, other = (
        through([loud], ops.learn_metric(noise_spectrum=given), ops.denoise())[0]
        for given in (None, spectra[0])
    )
    assert error_ratio([own], [loud]) < 0.95 * error_ratio([other], [loud])
    assert "noise_spectrum" not in own.info
    with pytest.raises(sg.InputError, match="noise_spectrum"):
        ops.learn_metric(noise_spectrum=[1, 2, 0, 3])


@pytest.mark.parametrize(
    ("name", "number", "most"),
    [("kinect_office", 33, (0.76, 0.88, 0.43)), ("realsense", 32, (0.76, 0.83, 0.68))],
)
def test_real_frames_get_better(data, name, number, most):
    (frame,), error_of = handheld(data, name, number)
    assert (error_of(denoise(frame)) < most).all()


def test_the_real_cube_keeps_its_size(data):
    (frame,), _ = handheld(data, "realsense", 32)
    assert np.abs(cube_shifts(frame, denoise(frame))).max() < 0.5


@pytest.mark.parametrize(
    ("model", "path"),
    [("d435", "sensors/depth/d435_room_fixed"), ("kinect", "real/handheld/kinect_office")],
)
def test_simulated_noise_has_the_spectrum_of_the_real(data, model, path):
    real = next(iter(sg.replay(data / path / "depth", device="cpu")))
    frames = real, scan("room", width=640, height=480, model=model)
    np.testing.assert_allclose(
        *(measure_spectrum(depth_grid(f).windows) for f in frames), rtol=0.25
    )


def test_small_holes_are_filled_on_their_surface_and_marked(device):
    rays = np.dstack([CAMERA.rays(), np.ones((240, 320))])
    truth = 1 / (rays @ (0.3, 0.5, 1))
    truth[:, 200:] -= 0.04
    small, others = np.zeros((2, 240, 320), bool)
    small[50:60, 50:70] = small[100, 100] = small[150:170, 230:233] = True
    others[100:110, 195:205] = others[120:160, 20:60] = others[:5, 90:95] = True
    raw = measured(truth * ~(small | others), 1.5, 1e-3).to(device)
    (filled,) = through([raw.with_attrs(pixel=raw.index)], ops.fill_holes())
    new, old = (filled.select(filled.attrs["filled"] == is_new) for is_new in (True, False))
    assert new.index.tolist() == np.flatnonzero(small).tolist()
    assert torch.equal(old.points, raw.points)
    assert abs(sg.to_depth(filled).cpu().numpy() - truth)[small].max() < 0.003
    assert ((new.attrs["pixel"] - new.index).abs() // 320).max() <= 10
    assert torch.equal(fill_holes(filled).attrs["filled"], filled.attrs["filled"])
    assert len(fill_holes(raw, size=40)) == len(filled) + 1600


def test_filling_needs_a_camera_and_passes_what_it_cannot_fill():
    with pytest.raises(sg.InputError, match="from_depth"):
        fill_holes(sg.Frame(np.eye(3)))
    with pytest.raises(sg.InputError, match="size"):
        ops.fill_holes(0)
    whole = measured(np.ones((240, 320)), 1.5, 1e-3)
    for frame in (whole, whole.select([]), geometry.voxel_downsample(scan(), 0.02)):
        assert not fill_holes(frame).attrs["filled"].any()


def test_false_matches_far_away_neither_move_far_nor_decide_the_noise():
    depth = np.full((240, 320), 0.6)
    usual = denoise(measured(depth, 6.0, 3e-3)).info["noise"]
    depth[:40, :40] = 50
    raw = measured(depth, 6.0, 3e-3)
    clean = denoise(raw)
    assert clean.info["noise"] == pytest.approx(usual, rel=0.15)
    assert (clean.points[:, 2] / raw.points[:, 2] - 1).abs().max() < 0.12
