"""Jobs on whole shapes, and with models that users train. The models are barely trained here.

Matching, editing and shape from spectrum meet their peers in benchmarks of their own, on meshes.
"""

from functools import cache, partial

import numpy as np
import reactivex
import robust_laplacian
from scipy.sparse.linalg import eigsh

import streamgeo as sg
from benchmarks.survey.jobs import Calls, job
from streamgeo import geometry, models, ops, shapes, sim, topology


def surface(count, seed=0):
    return sim.sample_surface(sim.shape("creature", seed=seed), count)


@cache
def trained(kind):
    frames = [surface(1000, seed) for seed in range(2)]
    halves = [(frame.points[:, 2] > 0).long() for frame in frames]
    if kind == "segmenter":
        return shapes.Segmenter().fit(frames, halves)
    if kind == "embedding":
        return models.train_embedding(list(sim.drive(12)), dimensions=2, steps=2)
    if kind == "autoencoder":
        return models.train_autoencoder([sim.skittle(seed=n) for n in range(16)], steps=2)
    marks = halves if kind == "parts" else [frame.points[:3] for frame in frames]
    return models.train_dictionary(frames, marks, mode=kind, steps=2)


@job(plain=True, most=30_000)
def spectrum(case):
    frame = surface(len(case.points))

    def peer():
        stiffness, mass = robust_laplacian.point_cloud_laplacian(frame.points.double().numpy())
        return eigsh(stiffness, 30, mass, sigma=-1e-8)

    return Calls(partial(shapes.spectrum, frame), None, {"robust-laplacian": peer})


@job
def spectrum_thinned(case):
    return Calls(None, ops.spectrum())


@job
def spectrum_estimated(case):
    return Calls(None, ops.spectrum(model=trained("autoencoder")))


@job(plain=True)
def descriptors(case):
    return Calls(partial(shapes.descriptors, case.frame))


@job(most=300_000)
def signatures(case):
    return Calls(partial(topology.signatures, case.linked, range(0, 1000, 100)))


@job(plain=True)
def segment(case):
    return Calls(None, ops.segment(trained("segmenter")))


@job(plain=True)
def match(case):
    return Calls(None, ops.match(surface(2000)))


@job
def segment_by_dictionary(case):
    return Calls(partial(trained("parts").predict, case.frame), ops.segment(trained("parts")))


@job
def keypoints(case):
    model = trained("keypoints")
    return Calls(partial(model.keypoints, case.frame), ops.keypoints(model))


@job
def embed(case):
    return Calls(None, ops.embed(trained("embedding")))


@job
def classify_objects(case):
    split = geometry.split_objects(case.frame)
    return Calls(None, reactivex.compose(ops.classify("objects"), ops.stabilize()), frame=split)


@job(plain=True, most=30_000)
def animate(case):
    frame = surface(len(case.points))
    handles = np.flatnonzero(frame.points[:, 0] > frame.points[:, 0].quantile(0.98))
    editor, targets = shapes.Editor(frame, handles), frame.points[handles] + 0.1
    return Calls(partial(editor.drag, targets), ops.animate(editor), frame=sg.Frame(targets))
