import copy

import numpy as np
import pytest
import reactivex
import torch

import streamgeo as sg
from streamgeo import geometry, kernels, ops, sim
from streamgeo.denoise.corruption import add_noise, add_outliers
from streamgeo.denoise.field import Field, denoise_field, inference, load_field, upsample
from streamgeo.denoise.field.files import SHIPPED, field_on
from streamgeo.denoise.metrics import chamfer, point_to_mesh
from streamgeo.models.files import SHIPPED as CLASSIFIERS
from tests.clouds import AWKWARD, awkward, noisy, sheet, sphere

both_modes = pytest.mark.parametrize("even", [False, True])


def denoised(points, **options):
    return denoise_field(sg.Frame(points), **options).points.numpy()


def last_move(frame, moves):
    return moves.path[-1]


def off_sphere(points):
    return float(np.sqrt(np.mean((np.linalg.norm(points, axis=1) - 1) ** 2)))


def spacing_spread(points):
    gaps = kernels.nearest_neighbors(torch.as_tensor(points), 1)[1]
    return float(gaps.std() / gaps.mean())


@both_modes
@pytest.mark.parametrize("kind", ["box", "creature"])
@pytest.mark.parametrize("deviation", [0.008, 0.03])
def test_noise_of_any_level_falls_on_sharp_and_smooth_shapes(device, kind, deviation, even):
    mesh = sim.shape(kind, seed=1)
    frame = add_noise(sim.sample_surface(mesh, 5000, even=True), deviation).to(device)
    result = denoise_field(frame, even=even)
    assert point_to_mesh(result, mesh) < 0.35 * point_to_mesh(frame, mesh)
    assert result.info["moved"] == pytest.approx(
        (result.points - frame.points).norm(dim=1).mean().item(), 1e-3
    )


def test_points_slide_only_when_asked_to():
    points = noisy(sim.sample_surface(sim.shape("sphere"), 4000).points.numpy(), 0.015)
    moves, radial = denoised(points) - points, points / np.linalg.norm(points, axis=1)[:, None]
    assert np.linalg.norm(np.cross(moves, radial)) < 0.2 * np.linalg.norm(moves)
    assert spacing_spread(denoised(points, even=True)) < 0.9 * spacing_spread(points)


@both_modes
def test_units_and_origin_do_not_matter(even):
    points, origin = noisy(sphere(1500), 0.02), np.array([5e5, 4e6, 100])
    expected = denoised(points.astype("f4"), even=even)
    np.testing.assert_allclose(denoised(points * 1000, even=even) / 1000, expected, atol=2e-4)
    np.testing.assert_allclose(denoised(points + origin, even=even) - origin, expected, atol=2e-4)


@both_modes
def test_tiles_leave_no_seams(monkeypatch, even):
    points = noisy(sheet(300).reshape(300, 300, 3)[:40].reshape(-1, 3), 0.006).astype("f4")
    whole, sizes, forward = denoised(points, even=even), [], Field.forward
    monkeypatch.setattr(inference, "TILE", 4000)
    monkeypatch.setattr(
        Field, "forward", lambda *given: sizes.append(len(given[1])) or forward(*given)
    )
    assert np.abs(denoised(points, even=even) - whole).max() < 0.001
    assert max(sizes) < 0.6 * len(points)


@both_modes
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_clouds_keep_their_points_finite_and_near(device, name, even):
    frame = sg.Frame(awkward(name, 500), {"row": np.arange(500)}).to(device)
    result, reach = denoise_field(frame, even=even), kernels.nearest_neighbors(frame.points, 16)[1]
    assert ((result.points - frame.points).norm(dim=1) <= 3 * reach[:, -1] + 1e-20).all()
    assert result.points.dtype == frame.points.dtype
    assert result.attrs["row"].equal(frame.attrs["row"])


@pytest.mark.parametrize("count", [0, 1, 399])
def test_too_few_points_stay_where_they_are(count):
    frame = sg.Frame(sphere(count))
    assert denoise_field(frame, even=True).points.equal(frame.points)


@both_modes
@pytest.mark.parametrize("count", [100, 500, 4000])
@pytest.mark.parametrize("kind", ["box", "torus"])
def test_clean_clouds_stay_on_their_surface_however_sparse(kind, count, even):
    mesh = sim.shape(kind, seed=2)
    frame = sim.sample_surface(mesh, count)
    spacing = kernels.nearest_neighbors(frame.points, 3)[1][:, -1].mean()
    assert point_to_mesh(denoise_field(frame, even=even), mesh) ** 0.5 < 0.2 * spacing


@both_modes
def test_a_plane_stays_flat(even):
    assert np.abs(denoised(sheet(40), even=even)[:, 2]).max() < 0.0002


@both_modes
def test_outliers_do_not_spoil_the_surface(even):
    frame = add_outliers(add_noise(sphere(4000), 0.015), 0.1)
    kept, result = ~frame.attrs["outlier"], denoise_field(frame, even=even)
    assert off_sphere(result.points[kept]) < 0.5 * off_sphere(frame.points[kept])
    assert off_sphere(result.points[~kept]) < 1.02 * off_sphere(frame.points[~kept])


@both_modes
@pytest.mark.parametrize("deviation", [0, 0.002])
def test_the_faces_of_a_thin_plate_stay_apart(deviation, even):
    faces = [sheet(40, seed=seed) + np.array([0, 0, z]) for seed, z in enumerate((-0.006, 0.006))]
    heights = np.abs(denoised(noisy(np.vstack(faces), deviation), even=even)[:, 2])
    assert np.abs(heights - 0.006).mean() < 0.0003 + 0.5 * deviation


@pytest.mark.parametrize("seed", [7, 8])
@pytest.mark.parametrize(("kind", "whole"), [("lidar", 0.9), ("unknown", 1.0)])
def test_a_lidar_scan_keeps_its_poles_and_kerbs(kind, whole, seed):
    scene = sim.scene("street", seed=seed)
    scan = (
        sim.Lidar(beams=32, columns=512)
        .scan(scene, truth=True)
        .replace(sensor=sg.Sensor(kind=kind))
    )
    truth, labels = scan.attrs["true_points"], scan.attrs["labels"]
    before, after = ((one.points - truth).norm(dim=1) for one in (scan, denoise_field(scan)))
    ground = labels == sim.LABELS.index("ground")
    steps = truth[kernels.nearest_neighbors(truth, 4)[0], 2] - truth[:, 2:]
    kerbs, poles = ground & (steps.abs().amax(dim=1) > 0.03), labels == sim.LABELS.index("pole")
    assert after.mean() < whole * before.mean()
    for part in (poles, kerbs):
        assert part.sum() > 20
        assert after[part].mean() < 1.01 * before[part].mean()


def test_noise_on_a_third_of_a_cloud_is_removed():
    points = sphere(6000)
    cap = points[:, 2] > 1 / 3
    points[cap] = noisy(points[cap], 0.02)
    assert off_sphere(denoised(points)[cap]) < 0.5 * off_sphere(points[cap])


def test_a_field_is_copied_to_another_device_once():
    field, other = Field(steps=1, width=16), torch.device("meta")
    assert field_on(other, field) is field_on(other, field) is not field
    assert field_on(torch.device("cpu"), field) is field
    clone = copy.deepcopy(field)
    assert clone.replicas.on(torch.device("cpu")) is clone


def test_a_camera_s_points_keep_their_pixels():
    scan = sim.DepthCamera(width=128, height=96).scan(sim.scene("room"), truth=True)
    result = denoise_field(scan)
    torch.testing.assert_close(*(one.points / one.points[:, 2:] for one in (scan, result)))
    before, after = ((one.points - scan.attrs["true_points"]).norm(dim=1) for one in (scan, result))
    assert after.mean() < before.mean()


@both_modes
def test_real_depth_gets_no_worse_and_does_not_shift(data, even):
    frames = list(sg.iterate(sg.replay(data / "sensors/depth/d435_room_fixed", device="cpu")))
    medians = torch.stack([frame.depth.float() for frame in frames]).median(dim=0).values.flatten()
    frame = frames[12].select(
        (frames[12].index >= 300 * 640) & (frames[12].index % 640 // 160 == 1)
    )
    before, after = (
        1000 * one.points[:, 2] - medians[frame.index]
        for one in (frame, denoise_field(frame, even=even))
    )
    assert after.abs().mean() <= before.abs().mean()
    assert (after - before).mean().abs() < 0.5


def test_a_real_scan_moves_by_centimetres_and_its_road_gets_flatter(data):
    scan = sg.read(data / "sensors/lidar/kitti_sequence/000000.bin")
    scan = geometry.crop(scan, (5, -12, -3), (40, 12, 3))
    result = denoise_field(scan)
    assert (result.points - scan.points).norm(dim=1).max() < 0.2
    road = torch.isin(scan.index, geometry.crop(scan, (8, -1, -2.5), (11, 1, -1.2)).index)
    before, after = (torch.linalg.eigvalsh(one.points[road].T.cov())[0] for one in (scan, result))
    assert after < before


@both_modes
def test_real_poles_keep_their_width(data, even):
    scan = sg.read(data / "sensors/lidar/kitti_sequence/000001.bin")
    scan = geometry.crop(scan, (3, -6, -3), (15, 7, 3))
    result = denoise_field(scan, even=even)
    for x, y in ((3.7, -3.4), (3.3, 5.5)):
        pole = geometry.crop(scan, (x - 0.3, y - 0.3, -1.3), (x + 0.3, y + 0.3, 1))
        after = result.points[torch.isin(scan.index, pole.index)]
        ratio = after[:, :2].var(dim=0).sum() / pole.points[:, :2].var(dim=0).sum()
        assert len(pole) > 50 and 0.9 < ratio.sqrt() < 1.1


def test_the_closing_solve_and_the_second_view_each_lower_the_error():
    clean = sim.sample_surface(sim.shape("creature", seed=1), 4000, even=True)
    frame, whole, bare = add_noise(clean, 0.03), load_field(), load_field()
    bare.closing = None
    errors = [
        chamfer(frame.points + inference.run_field(field, frame, last_move, views=views), clean)
        for field, views in ((bare, 1), (bare, 2), (whole, 2))
    ]
    assert errors == sorted(set(errors), reverse=True)


def test_a_file_from_before_the_closing_solve_opens():
    description, weights = Field(steps=1, width=16, closing=False).contents()
    del description["settings"]["closing"]
    assert Field.rebuilt(description, weights).closing is None


def test_upsampling_fills_the_gaps_of_a_random_subset(device):
    mesh = sim.shape("blob", seed=3)
    clean = sim.sample_surface(mesh, 4000, even=True).to(device)
    few = clean.select(np.arange(1000))
    [many] = sg.iterate(reactivex.just(few).pipe(ops.upsample(4)))
    assert len(many) == 4000
    assert chamfer(many, clean) < 0.5 * chamfer(few, clean)
    assert many.index[:1000].equal(few.index)
    parents = torch.cdist(many.points.double(), many.points[:1000].double()).argmin(dim=1)
    assert many.index.equal(few.index[parents])


def test_upsampling_takes_noise_out_as_denoising_does():
    points = noisy(sphere(3000), 0.03)
    assert off_sphere(upsample(points, 2).points.numpy()) < 1.1 * off_sphere(denoised(points))


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("count", [0, 1, 2, 20, 400])
def test_upsampling_gives_the_count_asked_for(name, count):
    result = upsample(sg.Frame(awkward(name)[:count]), 2.5)
    assert len(result) == round(2.5 * count)
    assert result.points.isfinite().all()


@pytest.mark.parametrize("ratio", [0.5, 1000, float("nan"), "4"])
def test_a_bad_ratio_is_refused_when_the_operator_is_built(ratio):
    with pytest.raises(sg.InputError, match="ratio"):
        ops.upsample(ratio)


def test_the_shipped_file_is_small():
    assert SHIPPED.stat().st_size < 3e6


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut", "damaged"),
        ("flipped", "checksum"),
        ("classifier", "kind 'classifier'"),
        ("resized", "cannot build"),
        ("absent", "no model"),
    ],
)
def test_a_bad_weights_file_is_named(tmp_path, fault, message):
    path, whole = tmp_path / "mine.safetensors", SHIPPED.read_bytes()
    if fault == "resized":
        field = Field(steps=1, width=16)
        field.settings["width"] = 32
        field.save(path)
    elif fault != "absent":
        contents = {
            "cut": whole[:-9],
            "flipped": whole[:-1] + bytes([whole[-1] ^ 1]),
            "classifier": CLASSIFIERS["scenes"].read_bytes(),
        }
        path.write_bytes(contents[fault])
    for call in (load_field, lambda path: ops.upsample(2, model=path)):
        with pytest.raises(sg.FileError, match=message) as caught:
            call(path)
        assert str(path) in str(caught.value)
