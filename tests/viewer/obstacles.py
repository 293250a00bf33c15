"""A frame with tracked objects whose every value is known, for the viewer, bags and Rerun."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import streamgeo as sg
from streamgeo.core.obstacles import Tracks

HOSTILE = '<img src=x onerror="document.title=1">'
CENTERS = np.array([[6.0, 3, 0], [6, -3, 0], [9, 0, 0]])
SIZE, YAW, VELOCITY = np.array([2.0, 1, 1]), 0.5, np.array([2.0, 0, 0])


def tracked(sequence=0):
    """Two cars, the first of them moving, and a thing with a hostile name. The sensor drives."""
    turn = Rotation.from_euler("z", YAW).as_matrix()
    inside = (np.random.default_rng(0).random((3, 300, 3)) - 0.5) * SIZE @ turn.T
    pose = torch.eye(4).double()
    pose[0, 3] = sequence
    classes = "car", HOSTILE
    answers = [sg.Prediction(classes[n], torch.eye(2)[n], classes) for n in (0, 0, 1)]
    velocities = torch.tensor(np.outer((1, 0, 0), VELOCITY))
    return sg.Frame(
        (inside + CENTERS[:, None]).reshape(-1, 3).astype(np.float32),
        {"object": np.arange(3).repeat(300)},
        sequence=sequence,
        timestamp_ns=10**18 + sequence * 10**8 + 1,
        clock="unix",
        sensor=sg.Sensor(kind="lidar", coordinate_frame="lidar"),
    ).replace(
        pose=pose,
        object_predictions=tuple(answers),
        object_boxes=sg.Box(
            *(torch.tensor(np.array(x)) for x in (CENTERS, [SIZE] * 3, [turn] * 3))
        ),
        object_tracks=Tracks(torch.tensor([7, 8, 9]), torch.ones(3).long(), velocities, "world"),
    )
