"""Rigid motions as (4, 4) float64 arrays, and their twists.

A twist is (6,): a translation in metres, then a rotation vector in radians.
"""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from streamgeo.core.tensors import Array

_IDENTITY = np.eye(3)


def se3_exp(twist: Array) -> Array:
    """Compute the (4, 4) motion that follows a (6,) `twist` for unit time."""
    rotation, jacobian = _rotation_and_jacobian(twist[3:])
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, jacobian @ twist[:3]
    return pose


def se3_log(pose: Array) -> Array:
    """Compute the (6,) twist of a rigid (4, 4) `pose`, which turns by half a turn at most."""
    (a, b, c, _), (d, e, f, _), (g, h, i, _), _ = pose.tolist()
    axis, cosine = np.array([h - f, c - g, d - b]) / 2, (a + e + i - 1) / 2
    if cosine > 0:  # The usual case, at a tenth of SciPy's cost.
        sine = math.hypot(*axis)
        turn = axis * (math.atan2(sine, cosine) / sine if sine else 1.0)
    else:
        turn = Rotation.from_matrix(np.array(pose[:3, :3])).as_rotvec()
    return np.concatenate([np.linalg.solve(_rotation_and_jacobian(turn)[1], pose[:3, 3]), turn])


def inverse(pose: Array) -> Array:
    """Invert a rigid (4, 4) `pose`."""
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = pose[:3, :3].T, -pose[:3, 3] @ pose[:3, :3]
    return result


def nearest_rigid(pose: Array) -> Array:
    """Replace the upper block of a (4, 4) `pose` by the nearest rotation, or reflection.

    A chain of products needs this, since `inverse` multiplies any rounding error in a rotation.
    """
    left, _, right = np.linalg.svd(pose[:3, :3])
    result = pose.copy()
    result[:3, :3] = left @ right
    return result


def cross_matrix(vector: Array) -> Array:
    """Make the (3, 3) matrix that takes b to `vector` x b."""
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def _rotation_and_jacobian(turn: Array) -> tuple[Array, Array]:
    """Compute Rodrigues' rotation for a rotation vector, and SO(3)'s left Jacobian."""
    angle = math.hypot(*turn.tolist())
    if angle < 1e-4:
        a, b, c = 1 - angle**2 / 6, 0.5, 1 / 6
    else:
        a, b = math.sin(angle) / angle, 2 * (math.sin(angle / 2) / angle) ** 2
        c = (1 - a) / angle**2
    cross = cross_matrix(turn)
    square = cross @ cross
    return _IDENTITY + a * cross + b * square, _IDENTITY + b * cross + c * square
