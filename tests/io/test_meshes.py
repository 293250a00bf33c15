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
