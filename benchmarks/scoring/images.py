"""Plain NumPy work on depth images, in metres with 0 for no return. `camera` is fx, fy, cx, cy."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation


def unproject(depth, camera):
    fx, fy, cx, cy = camera
    v, u = np.indices(depth.shape)
    return np.stack([(u - cx) * depth / fx, (v - cy) * depth / fy, depth], -1)


def inverse(depth):
    return np.where(depth > 0, 1 / np.maximum(depth, 1e-3), 0)


def normals(depth, camera, step):
    points = unproject(depth, camera)
    down, right = (np.roll(points, -step, axis) - np.roll(points, step, axis) for axis in (0, 1))
    across = np.cross(down, right)
    return across / (np.linalg.norm(across, axis=-1, keepdims=True) + 1e-12)


def bilateral(depth, pixels, tolerance):
    """A bilateral filter on inverse depth; `tolerance` is in 1 / metres."""
    centre = inverse(depth).astype("f4")
    total, weights = np.zeros_like(centre), np.zeros_like(centre)
    offsets = range(-2 * pixels, 2 * pixels + 1, max(1, pixels // 3))
    for down in offsets:
        for right in offsets:
            other = np.roll(centre, (down, right), (0, 1))
            weight = (other > 0) * np.exp(
                -((down**2 + right**2) / pixels**2 + ((other - centre) / tolerance) ** 2) / 2
            )
            total += weight * other
            weights += weight
    return np.where(depth > 0, weights / np.maximum(total, 1e-9), 0)


def flatten(depth, radii=(2, 4, 8, 16, 32)):
    """A slow draft of a multi-scale prior. A plane is affine in inverse depth, so every window of
    every size fits one, and a pixel averages the windows around it by their size and their fit."""
    valid, value = (depth > 0) * 1.0, inverse(depth)
    v, u = np.indices(depth.shape) * 1.0
    box = lambda image, radius: ndimage.uniform_filter(image, 2 * radius + 1, mode="constant")  # noqa: E731
    fits = []
    for radius in radii:
        filled = np.maximum(box(valid, radius), 1e-6)
        mu, mv, mq, uu, vv, uv, uq, vq, qq = (
            box(term * valid, radius) / filled
            for term in (u, v, value, u * u, v * v, u * v, u * value, v * value, value**2)
        )
        uu, vv, uv, uq, vq = (
            uu - mu * mu + 1e-3,
            vv - mv * mv + 1e-3,
            uv - mu * mv,
            uq - mu * mq,
            vq - mv * mq,
        )
        a, b = np.array([vv * uq - uv * vq, uu * vq - uv * uq]) / (uu * vv - uv * uv + 1e-9)
        fits.append(
            (
                radius,
                filled,
                a,
                b,
                mq - a * mu - b * mv,
                np.maximum(qq - mq * mq - a * uq - b * vq, 0),
            )
        )
    noise = np.quantile(fits[3][5][fits[3][1] > 0.9], 0.25)
    total, weights = value * 1e-3, np.full_like(value, 1e-3)
    for radius, filled, a, b, c, misfit in fits:
        weight = (filled > 0.3) * radius**2 * np.exp(-misfit / noise)
        covered = box(weight, radius) > 1e-7
        total = total + covered * (
            box(weight * a, radius) * u + box(weight * b, radius) * v + box(weight * c, radius)
        )
        weights = weights + covered * box(weight, radius)
    return np.where(depth > 0, weights / np.maximum(total, 1e-9), 0)


def align(source, target, target_normals, camera, pose, rounds=15):
    """Projective point-to-plane ICP from `pose`: source camera to target camera."""
    fx, fy, cx, cy = camera
    sample, surface = (
        unproject(source, camera)[::8, ::8][source[::8, ::8] > 0],
        unproject(target, camera),
    )
    for _ in range(rounds):
        points = sample @ pose[:3, :3].T + pose[:3, 3]
        u, v = np.rint(points[:, :2] / points[:, 2:] * (fx, fy) + (cx, cy)).astype(int).T
        inside = (u >= 0) & (u < target.shape[1]) & (v >= 0) & (v < target.shape[0])
        points, partners, facing = (
            points[inside],
            surface[v[inside], u[inside]],
            target_normals[v[inside], u[inside]],
        )
        near = (partners[:, 2] > 0) & (np.linalg.norm(points - partners, axis=1) < 0.2)
        points, partners, facing = points[near], partners[near], facing[near]
        noise = points[:, 2] ** 2 + 0.5
        gaps, slopes = (
            ((points - partners) * facing).sum(1) / noise,
            np.c_[np.cross(points, facing), facing] / noise[:, None],
        )
        weighted = slopes.T / (1 + (gaps / (2.5 * np.median(abs(gaps)) + 1e-5)) ** 2)
        change, step = (
            -np.linalg.solve(weighted @ slopes + 1e-6 * np.eye(6), weighted @ gaps),
            np.eye(4),
        )
        step[:3, :3], step[:3, 3] = Rotation.from_rotvec(change[:3]).as_matrix(), change[3:]
        pose = step @ pose
    return pose


def seen_from(target, source, pose, camera):
    """The source's surface along the target's rays, or NaN. `pose` is from target to source."""
    fx, fy, cx, cy = camera
    points = unproject(target, camera) @ pose[:3, :3].T + pose[:3, 3]
    ahead = np.maximum(points[..., 2], 1e-3)
    pixels = [points[..., 1] / ahead * fy + cy, points[..., 0] / ahead * fx + cx]
    whole = ndimage.map_coordinates((source > 0) * 1.0, pixels, order=1) > 0.999
    found = inverse(ndimage.map_coordinates(inverse(source), pixels, order=1))
    return np.where(whole & (target > 0), target * found / ahead, np.nan)
