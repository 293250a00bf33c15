import numpy as np
import pytest
import trimesh

import streamgeo as sg
from streamgeo.io.formats.columns import byte_colors

BALL = trimesh.creation.icosphere(1)
COLORS = np.random.default_rng(0).integers(0, 256, (len(BALL.vertices), 3), np.uint8)


@pytest.mark.parametrize("suffix", ["ply", "obj", "off"])
def test_vertex_attributes_go_both_ways(tmp_path, suffix):
    attrs = {"colors": COLORS, "normals": BALL.vertex_normals}
    sg.write_mesh(tmp_path / f"a.{suffix}", sg.Mesh(BALL.vertices, BALL.faces, attrs))
    back = sg.read_mesh(tmp_path / f"a.{suffix}")
    assert np.array_equal(back.faces, BALL.faces)
    assert np.array_equal(byte_colors(back.attrs["colors"].numpy()), COLORS)
    assert np.array_equal(back.attrs["normals"], BALL.vertex_normals)


def test_attributes_need_a_row_for_each_vertex_or_face():
    with pytest.raises(sg.InputError, match="42 vertices"):
        sg.Mesh(BALL.vertices, BALL.faces, {"colors": COLORS[1:]})
    with pytest.raises(sg.InputError, match="80 faces"):
        sg.Mesh(BALL.vertices, BALL.faces, face_attrs={"colors": COLORS})


@pytest.mark.parametrize(
    ("name", "options"), [("a.ply", {}), ("a.ply", {"encoding": "ascii"}), ("a.off", {})]
)
def test_colours_of_faces_go_both_ways(tmp_path, name, options):
    colors = np.random.default_rng(1).integers(0, 256, (len(BALL.faces), 3), np.uint8)
    mesh = sg.Mesh(BALL.vertices, BALL.faces, face_attrs={"colors": colors})
    sg.write_mesh(tmp_path / name, mesh, **options)
    assert np.array_equal(sg.read_mesh(tmp_path / name).face_attrs["colors"], colors)
    if name == "a.ply":
        theirs = trimesh.load(tmp_path / name, process=False).visual.face_colors
        assert np.array_equal(theirs[:, :3], colors)
    for other in ("a.obj", "a.stl"):
        with pytest.warns(UserWarning, match="colors"):
            sg.write_mesh(tmp_path / other, mesh)


SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 4\nproperty float x\nproperty float y\n"
    "property float z\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 2 3\nf 1 2 3 4\n"),
        ("a.off", f"OFF\n4 2 0\n{SQUARE}2 1 2\n4 0 1 2 3\n"),
        ("a.ply", f"{PLY}{SQUARE}2 1 2\n4 0 1 2 3\n"),
    ],
)
def test_a_face_of_two_corners_spoils_no_other(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.warns(UserWarning, match="polygons.*fewer than three corners"):
        assert sg.read_mesh(tmp_path / name).faces.tolist() == [[0, 1, 2], [0, 2, 3]]


def test_textures_are_said_and_names_may_be_in_any_encoding(tmp_path):
    text = "usemtl grün\nv 0 0 0\nv 1 0 0 1\nv 1 \\\n1 0\nvt 0 0\nf 1/1 2/1 3/1 # side\n"
    (tmp_path / "a.obj").write_bytes(text.encode("latin-1"))
    with pytest.warns(UserWarning, match="textures; materials"):
        assert sg.read_mesh(tmp_path / "a.obj").faces.tolist() == [[0, 1, 2]]


def test_stl_is_not_rounded_beyond_use(tmp_path):
    sg.write_mesh(tmp_path / "a.stl", sg.Mesh(BALL.vertices + 1000, BALL.faces))
    with pytest.raises(sg.InputError, match="float32"):
        sg.write_mesh(
            tmp_path / "a.stl", sg.Mesh(BALL.vertices + np.array([5e5, 54e5, 0]), BALL.faces)
        )


@pytest.mark.parametrize("tensor", [False, True])
def test_open3d_meshes_keep_their_colours(sdk, tensor):
    sdk("open3d")
    mesh = sg.Mesh(BALL.vertices, BALL.faces, {"colors": COLORS})
    back = sg.from_open3d(sg.to_open3d(mesh, tensor=tensor))
    assert np.array_equal(byte_colors(back.attrs["colors"].numpy()), COLORS)
