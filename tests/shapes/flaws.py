"""Meshes with the defects that real ones have."""

import numpy as np
import trimesh

import streamgeo as sg

FLAWS = ("open", "non-manifold", "disconnected", "zero-area", "unused", "misoriented", "soup")


def ball(level):
    sphere = trimesh.creation.icosphere(level)
    return sg.Mesh(sphere.vertices, sphere.faces)


def flawed(mesh, flaw):
    """The mesh with one defect. Except in a soup, its own vertices keep their rows."""
    points, faces = mesh.vertices.double().numpy(), mesh.faces.numpy().copy()
    count, (a, b, _) = len(points), faces[0]
    match flaw:
        case "open":
            return sg.Mesh(points, faces[1:])
        case "non-manifold":
            return sg.Mesh([*points, points[a] + 0.02], [*faces, (a, b, count)])
        case "disconnected":
            crumb = ball(0)
            more = 0.02 * crumb.vertices.numpy() + points.max(axis=0)
            return sg.Mesh([*points, *more], [*faces, *(crumb.faces.numpy() + count)])
        case "zero-area":
            middle = (points[a] + points[b]) / 2
            return sg.Mesh([*points, middle], [*faces, (a, b, count), (a, a, b), (b, b, b)])
        case "unused":
            return sg.Mesh([*points, (1e4, 0, 0)], faces)
        case "misoriented":
            faces[::2] = faces[::2, ::-1]
            return sg.Mesh(points, faces)
    return sg.Mesh(points[faces.ravel()], np.arange(faces.size).reshape(-1, 3))
