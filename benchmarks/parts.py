"""Boxes of cartons on a table: python -m benchmarks.parts"""

import imageio.v3 as iio
import numpy as np
from scipy.spatial.transform import Rotation

import streamgeo as sg
from benchmarks.harness import DATA, print_table
from benchmarks.scoring import sets
from streamgeo import geometry, sim
from streamgeo.denoise import denoise
from streamgeo.sim import surfaces

OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
TABLE = surfaces.box((0, 0, -0.1), (3, 3, 0.1))


def parts_of(scene, *, eye=(-0.55, 0, 0.55), seed=0, **camera):
    """Scan meshes on a table; give the split frame, and the rotation to the table's axes."""
    pose = sim.look_at(eye, (0, 0, 0.05))
    frame = sim.DepthCamera(**camera).scan(surfaces.merge([TABLE, *scene]).mesh(), pose, seed=seed)
    frame = geometry.remove_plane(denoise(frame))
    return geometry.split_objects(frame, touching=True), pose[:3, :3] @ OPTICAL


def carton_errors(seed, *, tilted=False, **camera):
    """Give the largest error of a random carton's box in millimetres, and its error in degrees."""
    rng = np.random.default_rng(seed)
    size = rng.uniform((0.1, 0.045, 0.05), (0.22, 0.1, 0.22))
    turn = Rotation.from_euler("xz", (rng.uniform(0.25, 0.6) * tilted, rng.uniform(0, np.pi)))
    carton = surfaces.box((0, 0, 0), size)
    vertices = turn.apply(carton.vertices)
    carton = type(carton)(vertices - (0, 0, vertices[:, 2].min()), carton.faces)
    frame, to_table = parts_of([carton], seed=seed, **camera)
    box = frame.objects[0].box
    cosines = abs(turn.as_matrix().T @ to_table @ box.rotation.numpy())
    millimetres = 1e3 * abs(box.size.numpy()[cosines.argmax(axis=1)] - size).max()
    return millimetres, np.degrees(np.arccos(cosines.max(axis=1).min().clip(max=1)))


def real_cube_mm(data, number):
    """Measure the 85 mm cube in a frame of the hand-held RealSense, near which it is cropped."""
    folder = data / "real/handheld/realsense"
    image = iio.imread(folder / f"depth/{number:03}.png")
    frame = geometry.crop(denoise(sg.from_depth(image, sets.camera_of(folder))), max_range=0.62)
    frame = geometry.split_objects(geometry.remove_plane(frame, max_tilt=45), touching=True)
    cube = geometry.label_image(frame)[360, 270]
    return (1e3 * frame.objects[cube].box.size).tolist()


def main():
    rows = []
    for model in "d435", "kinect":
        for tilted in False, True:
            found = np.array(
                [carton_errors(seed, tilted=tilted, model=model) for seed in range(20)]
            )
            within = ((found <= (5, 3)).all(axis=1)).mean()
            rows.append((model, "tilted" if tilted else "standing", *np.median(found, 0), within))
    columns = "camera", "cartons", "median mm", "median degrees", "within 5 mm and 3 degrees"
    print_table("20 cartons at 0.75 m", columns, rows)
    rows = [(number, *real_cube_mm(DATA, number)) for number in (26, 29, 32, 35)]
    print_table("The real 85 mm cube", ("frame", "length", "width", "height"), rows)


if __name__ == "__main__":
    main()
