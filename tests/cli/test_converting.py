"""What `convert` and `denoise` keep: names, faces, colours, and their own input."""

import os
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import trimesh

import streamgeo as sg
from streamgeo.cli.entry import execute
from streamgeo.denoise import denoise


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(line):
    return execute(line.split())


def coloured_ball():
    ball = trimesh.creation.icosphere(3)
    ball.visual.vertex_colors = np.random.default_rng(0).integers(0, 255, (642, 3), "u1")
    return ball


@pytest.mark.parametrize("command", ["convert", "denoise"])
@pytest.mark.parametrize("paths", ["in/ball.ply out/ball.ply", "in out", "in/ball.ply out"])
def test_a_mesh_keeps_its_name_faces_and_colours(command, paths):
    os.mkdir("in"), (ball := coloured_ball()).export("in/ball.ply")
    assert cli(f"{command} {paths}") == 0
    result = trimesh.load("out/ball.ply", process=False)
    assert (result.faces == ball.faces).all()
    assert (result.visual.vertex_colors == ball.visual.vertex_colors).all()


def test_a_folders_files_keep_their_names_and_kinds():
    meshes, clouds = ["a.stl", "b.v2.OBJ", "c.ply"], ["a.ply", "scan 2.pcd", "z.las"]
    os.mkdir("in")
    for name in meshes:
        trimesh.creation.icosphere(1).export(f"in/{name}")
    for name in clouds:
        sg.write(f"in/{name}", np.random.default_rng(0).random((50, 3)))
    assert cli("convert in out") == cli("convert in plys/{name}.ply") == 0
    assert sorted(os.listdir("out")) == sorted(meshes + clouds)
    assert [len(sg.read_mesh(f"out/{name}").faces) for name in meshes] == [80] * 3
    stems = ["a", "a_2", "b.v2", "c", "scan 2", "z"]
    assert sorted(os.listdir("plys")) == [f"{stem}.ply" for stem in stems]


def test_only_the_faces_of_an_outlier_go():
    ball = coloured_ball()
    ball.vertices[7] *= 5
    ball.export("a.ply")
    assert cli("denoise a.ply b.ply --outliers") == 0
    result = trimesh.load("b.ply", process=False)
    faces = ball.faces[(ball.faces != 7).all(axis=1)]
    assert len(result.vertices) == 641 and len(result.faces) == len(faces)
    assert (result.visual.vertex_colors[result.faces] == ball.visual.vertex_colors[faces]).all()


def test_faces_that_a_format_cannot_hold_are_named():
    coloured_ball().export("a.ply")
    for output in ("a.pcd", "a.zarr"):
        with pytest.warns(UserWarning, match="faces"):
            assert cli(f"convert a.ply {output}") == 0


def test_frames_do_not_overwrite_each_other():
    assert cli("record sim://street a.zarr --frames 2") == 0
    assert cli("record sim://street a.zarr --frames 2 --append") == 0
    assert cli("convert a.zarr out/{sequence:06d}.ply --overwrite") == 0
    assert len(os.listdir("out")) == 4


@pytest.mark.parametrize(
    "line",
    [
        "convert d d",
        "convert d d/{number:06d}.csv",
        "convert d/*.csv link",
        "convert d d/000003.csv --frames 1",
        "denoise d/000001.csv link/000001.csv",
        "denoise d/000001.csv d",
        "run d -o d/000003.csv --frames 1",
        "run d -o link/000003.csv --workers 1",
    ],
)
def test_a_folder_is_safe_from_its_own_output(line, capsys, sdk):
    if "workers" in line:
        sdk("distributed")
    for number in (1, 2, 3):
        sg.write(f"d/{number:06}.csv", np.full((5, 3), number, "f4"))
    os.symlink("d", "link")
    before = {path: path.read_bytes() for path in Path("d").iterdir()}
    assert cli(f"{line} --overwrite") == 1 and "source itself" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("d").iterdir()} == before


def noisy_wall(folder, names):
    """Depth PNGs of a wall at 1 m in steps of 0.2 mm, with a hole, colours and one camera file."""
    os.mkdir(folder)
    Path(folder, "camera.txt").write_text("300 0 40\n0 300 30\n0 0 1")
    for seed, name in enumerate(names):
        steps = np.random.default_rng(seed).normal(5000, 8, (60, 80)).round().astype(np.uint16)
        steps[:5, :5] = 0
        iio.imwrite(f"{folder}/{name}.png", steps)
        iio.imwrite(f"{folder}/{name}_color.png", np.full((60, 80, 3), 9 + seed, np.uint8))


def test_a_folder_of_depth_images_is_denoised_to_the_same_names_and_unit():
    noisy_wall("in", ["1.5", "2.5"])
    assert cli("denoise in out --depth-unit 0.0002") == 0
    for number, frame in enumerate(sg.replay("out", device="cpu")):
        assert frame.info["file"] == f"{number + 1}.5.png" and len(frame) == 60 * 80 - 25
        assert frame.sensor.intrinsics.depth_unit == 0.0002
        assert (frame.attrs["colors"] == 9 + number).all()
        raw = sg.read(f"in/{number + 1}.5.png", depth_unit=0.0002)
        assert (sg.to_depth(frame) - sg.to_depth(denoise(raw))).abs().max() < 0.00011
        assert frame.points[:, 2].std() < 0.7 * raw.points[:, 2].std()
    assert number == 1


def test_one_depth_image_in_a_finer_unit_leaves_its_folder_readable():
    noisy_wall("in", ["a"])
    assert cli("denoise in/a.png in/b.png --depth-unit 0.0002 --output-unit 0.0001") == 0
    assert abs(np.median(iio.imread("in/b.png")) - 10_000) <= 2
    assert sg.read("in/a.png").sensor.intrinsics.depth_unit == 0.001
    assert cli("denoise in/a.png c.png --output-unit 0.00001") != 0
    assert cli("denoise in/a.png c.ply --output-unit 0.001") != 0
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(
    ("output", "is_said"),
    [("a.pcd", True), ("a.pcd --frames 1", False), ("old.v2", False), ("{name}/a.pcd", False)],
)
def test_numbers_in_names_are_mentioned_only_if_they_were_added(output, is_said, capsys):
    os.mkdir("old.v2")
    for name in "ab":
        sg.write(f"in/{name}.ply", np.eye(3))
    assert cli(f"convert in {output}") == 0
    assert ("a number in each name" in capsys.readouterr().out) == is_said
    assert Path("a_000001.pcd").exists() == is_said
