import json

import imageio.v3 as iio
import numpy as np
import pytest
import reactivex
from PIL import Image
from typer.testing import CliRunner

import streamgeo as sg
from streamgeo import models, ops
from streamgeo.cli.app import app

# Each thing's centre, size and yaw. Nobody labels the posts, and the last is behind the camera.
THINGS = {
    "Van": ((12, 3, -0.7), (4.5, 1.8, 1.6), 0.6),
    "Pedestrian": ((9, -3, -0.6), (0.5, 0.5, 1.7), 0),
    "post": ((15, -6, 0), (0.3, 0.3, 3), 0),
    "rear post": ((-9, 2, 0), (0.3, 0.3, 3), 0),
}
COUNT = 200
OWNERS = np.arange(4 * COUNT) // COUNT
HEADER = "scan,track,kind,x,y,z,length,width,height,yaw"
CALIBRATION = """P2: 700 0 600 0 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 -0.1 1 0 0 -0.3
"""
# Which points make an object is given, so that only the labelling is tested.
CUT = ops.lift("cut", lambda frame: frame.with_attrs(object=frame.index // COUNT))


def scan(seed=0):
    rng, parts = np.random.default_rng(seed), []
    for center, size, yaw in THINGS.values():
        turn = np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
        parts.append(rng.uniform(-0.5, 0.5, (COUNT, 3)) * size @ turn + center)
    return np.concatenate(parts).astype("f4")


def write_scans(folder):
    folder.mkdir(parents=True)
    for number in range(2):
        np.c_[scan(number), np.zeros(4 * COUNT, "f4")].tofile(folder / f"{number:06}.bin")


def found(path, *chain, **options):
    frames, labels, groups = sg.read_labelled(path, *chain or [CUT], **options)
    rows = list(zip(frames, labels, groups, strict=True))
    return [(int(f.index[0]) // COUNT, label) for f, label, _ in rows], len({r[2] for r in rows})


@pytest.fixture
def kitti(tmp_path):
    write_scans(tmp_path / "training/velodyne")
    write_scans(tmp_path / "testing/velodyne")
    lines = [
        f"{kind}{' 0' * 7} {h} {w} {length} {-y} {h / 2 - z - 0.1} {x - 0.3} {-yaw - np.pi / 2}\n"
        for kind, ((x, y, z), (length, w, h), yaw) in list(THINGS.items())[:2]
    ]
    for name, text in (("label_2", "".join(lines)), ("calib", CALIBRATION)):
        (tmp_path / "training" / name).mkdir()
        for number in range(2):
            (tmp_path / "training" / name / f"{number:06}.txt").write_text(text)
    return tmp_path / "training"


def test_kitti_boxes_label_what_the_camera_sees(kitti):
    assert found(kitti.parent) == ([(0, "Van"), (1, "Pedestrian"), (2, None)] * 2, 2)
    with (kitti / "label_2/000001.txt").open("a") as file:
        file.write("\nDontCare -1 -1 -10 850 0 950 370 -1 -1 -1 -1000 -1000 -1000 -10\n")
    labels = found(kitti, classes={"van": "car"})[0]
    assert labels == [(0, "car"), (1, None), (2, None), (0, "car"), (1, None)]
    assert found(kitti, classes={"Van": "ignore"}, every=2)[0] == [(1, None), (2, None)]


def test_real_kitti_boxes_label_the_objects_where_the_annotators_put_them(data):
    chain = ops.remove_ground(), ops.split_objects(min_points=10)
    examples = sg.read_labelled(data / "sensors/lidar/kitti_object", *chain)
    frames, labels, _ = zip(*zip(*examples, strict=True), strict=True)
    places = {label: f.points.mean(dim=0) for f, label in zip(frames, labels, strict=True) if label}
    # The label file's camera coordinates, in the scanner's axes. The truck shows only its back.
    wanted = {"Truck": (63.4, -0.5), "Cyclist": (46.1, -4.6), "Car": (57.2, 16.5)}
    assert {"Truck", "Cyclist"} <= places.keys() and len(places) < len(frames) / 10
    for label, place in places.items():
        assert place[:2].tolist() == pytest.approx(wanted[label], abs=0.7)


def test_real_point_labels_give_cars_of_a_cars_size(data, tmp_path):
    folder = data / "sensors/lidar/semantickitti"
    points, labels = (np.load(folder / kind / "000700.npy") for kind in ("points", "labels"))
    points -= np.r_[np.median(points[:, :2], axis=0), 0].astype("f4")
    for name, values in ("velodyne/0.bin", np.c_[points, 0 * labels]), ("labels/0.label", labels):
        (tmp_path / name).parent.mkdir()
        values.astype("<f4" if name.endswith("bin") else "<u4").tofile(tmp_path / name)
    frames, found, _ = sg.read_labelled(tmp_path, classes={1: "car"})
    cars = [frame for frame, label in zip(frames, found, strict=True) if label == "car"]
    assert sum(map(len, cars)) > 0.8 * (labels == 1).sum()
    assert all(car.box.size[0] < 12 and car.box.size[2] < 2.5 for car in cars)


def test_kitti_faults_are_named(kitti):
    with pytest.raises(sg.InputError, match="the labels are Pedestrian, Van"):
        found(kitti, classes={"Lorry": "truck"})
    (kitti / "calib/000001.txt").unlink()
    with pytest.raises(sg.StreamGeoError, match=r"calibration .*000001.txt is missing"):
        found(kitti)
    (kitti / "label_2/000001.txt").unlink()
    with pytest.raises(sg.InputError, match=r"2 scans and 1 label files.*000001.bin has no"):
        found(kitti)


@pytest.mark.parametrize("as_spreadsheet", [False, True])
def test_a_table_of_boxes_is_labels_and_no_frame(tmp_path, as_spreadsheet):
    for number in range(2):
        sg.write(tmp_path / f"{number:03}.ply", sg.Frame(scan(number)))
    rows = [f"{n},7,van,12,3,-0.7,4.5,1.8,1.6,0.6" for n in range(2)]
    text = "\n".join([HEADER, *rows])
    if as_spreadsheet:
        text = "\ufeffMonday\r\n" + text.replace(",", ";").replace(".", ",").replace("yaw", "Yaw\n")
    (tmp_path / "boxes.csv").write_text(text, encoding="utf-8")
    np.savetxt(tmp_path / "estimated_poses.txt", np.eye(4)[:3].reshape(1, 12))
    assert len(list(sg.replay(tmp_path))) == 2
    assert found(tmp_path) == ([(0, "van"), (1, None), (2, None), (3, None)] * 2, 1)
    (tmp_path / "001.ply").unlink()
    with pytest.raises(sg.InputError, match="labels scan 1, which is not among"):
        found(tmp_path)


def test_point_labels_follow_their_points_and_scraps_are_left_out(tmp_path):
    write_scans(tmp_path / "velodyne")
    (tmp_path / "labels").mkdir()
    labels = np.array([10 + (1 << 16), 30 + (2 << 16), 80, 0], "<u4")[OWNERS]
    for number in range(2):
        labels.tofile(tmp_path / f"labels/{number:06}.label")
    classes, wanted = {10: "car", 30: "person"}, [(0, "car"), (1, "person"), (2, None), (3, None)]
    assert found(tmp_path, CUT, ops.sample(300, method="random"), classes=classes)[1] == 1
    assert found(tmp_path, classes=classes)[0] == wanted * 2
    chip = ops.lift("chip", lambda f: f.with_attrs(object=f.attrs["object"] + 9 * (f.index < 30)))
    assert found(tmp_path, CUT, chip, classes=classes)[0] == wanted * 2
    labels[:-1].tofile(tmp_path / "labels/000001.label")
    with pytest.raises(sg.InputError, match=r"799 labels, but 000001.bin has 800 points"):
        found(tmp_path)


@pytest.mark.parametrize(("suffix", "field"), [("las", "classification"), ("pcd", "label")])
def test_a_field_holds_the_classes(tmp_path, suffix, field):
    frame = sg.Frame(scan(), {field: np.array([6, 5, 0, 5], "u1")[OWNERS]})
    sg.write(tmp_path / f"a.{suffix}", frame)
    assert found(tmp_path, field=field)[0] == [(0, "6"), (1, "5"), (2, None), (3, "5")]
    with pytest.raises(sg.InputError, match="no field 'kind'"):
        found(tmp_path / f"a.{suffix}", field="kind")


def test_label_images_may_have_a_palette(tmp_path):
    iio.imwrite(tmp_path / "0.png", np.full((6, 100), 1000, "u2"))
    (tmp_path / "intrinsics.json").write_bytes(
        b'{"width": 100, "height": 6, "intrinsic_matrix": [90, 0, 0, 0, 90, 0, 50, 3, 1]}'
    )
    image = Image.fromarray(np.repeat([2, 0, 3], COUNT).reshape(6, 100).astype("u1"))
    image.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0, 0, 0, 200])
    image.save(tmp_path / "0_labels.png")
    assert found(tmp_path, classes={2: "box", 3: "can"})[0] == [(0, "box"), (1, None), (2, "can")]
    image.resize((50, 3)).save(tmp_path / "0_labels.png")
    with pytest.raises(sg.InputError, match=r"50 x 3 pixels, but 0.png has 100 x 6"):
        found(tmp_path)


def test_the_commands_fine_tune_and_score_on_boxes(kitti, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    chain, output = tmp_path / "chain.toml", tmp_path / "m.safetensors"
    chain.write_text('[[chain]]\noperator = "split_objects"\ngap = 1.5\n')
    given = kitti, "--class", "Van=car", "--class", "Pedestrian=person", "--chain", chain
    run("train", *given, "--start", "objects", "--steps", 30, "-o", output)
    assert run("evaluate", output, *given)["confusion"] == {
        name: {other: 2 * (other == name) for other in ("car", "person", "unknown")}
        for name in ("car", "person", "unknown")
    }
    model, scans = models.load(output), reactivex.of(sg.Frame(scan()))
    sg.run(scans.pipe(sg.Chain(model.chain), ops.classify(model)))
    with pytest.warns(UserWarning, match="split_objects had gap=1.5, and now has 1"):
        sg.run(scans.pipe(ops.split_objects(gap=1), ops.classify(model)))
