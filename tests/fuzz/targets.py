"""What is fuzzed. A target writes valid input in the working directory, and returns the name of
one file, the way to spoil its bytes, and the function that reads it."""

import inspect
import json
import re
import zlib
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from numbers import Real
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

import streamgeo as sg
from streamgeo import models, ops
from streamgeo.io.recording import shards
from streamgeo.io.recording.contents import Contents
from streamgeo.io.recording.layout import FRAMES, RECORDS
from streamgeo.learning.storage import write_model
from streamgeo.models.classifier.network import ARCHITECTURES, Network
from streamgeo.stream.drivers.plugins import source_from_url
from tests.fuzz import captures
from tests.fuzz.mutations import VALUES, any_bytes, any_json, any_text, any_value
from tests.io.helpers import CAMERA, depth_image, every_kind, numbered, save
from tests.io.test_las import KINDS, survey

TARGETS = {}


def check(frame, finite=True):
    """What every later stage counts on."""
    assert frame.points.shape == (len(frame), 3)
    assert frame.points.isfinite().all() or not finite
    assert frame.points.dtype in (torch.float32, torch.float64)
    assert frame.index.shape == (len(frame),) and frame.index.dtype == torch.int64
    assert all(len(values) == len(frame) for values in frame.attrs.values())
    assert all(isinstance(name, str) for name in frame.attrs)
    assert frame.attrs.get("normals", frame.points).shape == frame.points.shape
    assert isinstance(frame.sequence, Real) and isinstance(frame.timestamp_ns, Real | None)


def read_cloud(path):
    check(sg.read(path))


def cloud(name, spoil, count=12, **options):
    attrs = {
        "colors": np.full((count, 3), 200, np.uint8),
        "normals": np.tile(np.float32([0, 0.6, 0.8]), (count, 1)),
        "intensity": np.arange(count, dtype=np.float32),
        "wide": np.full((count, 2), 2**62 + 1),
    }
    sg.write(name, numbered(1, count).with_attrs(**attrs), **options)
    return name, spoil, read_cloud


def mesh(name, spoil, **options):
    sg.write_mesh(
        name, sg.Mesh(numbered(1, 5).points, [[0, 1, 2], [2, 3, 4], [4, 0, 1]]), **options
    )
    return name, spoil, sg.read_mesh


def las_survey(kind):
    return survey(**KINDS[kind]).name, any_bytes, lambda path: sg.write("b.las", sg.read(path))


def typed(name, text, read=read_cloud):
    Path(name).write_text(text)
    return name, any_text, read


def any_png(data, random):
    """Spoiled bytes under checksums that are right."""
    data, at = bytearray(any_bytes(data, random)), 8
    while (end := at + 8 + int.from_bytes(data[at : at + 4])) + 4 <= len(data):
        data[end : end + 4], at = zlib.crc32(data[at + 4 : end]).to_bytes(4), end + 4
    return data


def depth(name, spoil):
    sg.write("depth.png", sg.from_depth(depth_image(), CAMERA, {"colors": np.ones((12, 16, 3))}))
    if name.endswith(".txt"):
        Path("depth.json").unlink()
        Path(name).write_text("# camera\n20.0 0 7.5\n0 21 5.5\n0 0 1\n")
    return name, spoil, lambda _: read_cloud("depth.png")


for _name in ("a.ply", "a.pcd", "a.obj", "a.off", "a.npy", "a.csv", "a.xyz", "a.pts"):
    TARGETS[f"file/{_name}"] = partial(cloud, _name, any_text)
for _name in ("a.las", "a.laz", "a.bin", "a.pcd.bin"):
    TARGETS[f"file/{_name}"] = partial(cloud, _name, any_bytes)
for _name in ("ascii.ply", "ascii.pcd", "binary_compressed.pcd"):
    TARGETS[f"file/{_name}"] = partial(cloud, _name, any_text, encoding=Path(_name).stem)
for _name in ("mesh.ply", "mesh.obj", "mesh.off"):
    TARGETS[f"file/{_name}"] = partial(mesh, _name, any_text)
TARGETS |= {
    "file/bare.npy": partial(cloud, "a.npy", any_text, attrs=[]),
    "file/long.xyz": partial(cloud, "a.xyz", any_text, 20_000, attrs=[]),
    "file/long.ply": partial(cloud, "a.ply", any_text, 20_000, attrs=["ring"], encoding="ascii"),
    "file/chunks.laz": partial(cloud, "a.laz", any_bytes, 50_001, attrs=[]),
    **{
        f"file/{kind}.las": partial(las_survey, kind)
        for kind in ("geotiff", "degrees", "extra bytes")
    },
    "file/mesh.stl": partial(mesh, "a.stl", any_bytes),
    "file/ascii_mesh.ply": partial(mesh, "a.ply", any_text, encoding="ascii"),
    "file/sheet.csv": partial(
        typed, "a.csv", 'Site 4\n\nid;X (mm);y [m];z_cm;kind\n1;1,5;2;3;"oak"\n2;4;5,25;6;\n'
    ),
    "file/polygons.obj": partial(
        typed, "a.obj", 4 * "v 0 1 2\nvn 0 0 1\n" + "f 1/1/1 2//2 3 4\nf -1 -2 -3\n", sg.read_mesh
    ),
    "file/depth.png": partial(depth, "depth.png", any_png),
    "file/color.png": partial(depth, "depth_color.png", any_png),
    "file/intrinsics.json": partial(depth, "depth.json", any_json),
    "file/intrinsics.txt": partial(depth, "camera.txt", any_text),
}


def read_recording(_):
    recording = sg.Recording("a.zarr")
    repr(recording), recording.settings
    for frame in recording[:8].frames(skip_damaged=True):
        check(frame, finite=False)  # A recording gives back whatever was recorded.
        repr(frame), frame.objects
    recording.seek(0)


def recording(name, spoil):
    save("a.zarr", every_kind())
    return f"a.zarr/{name}", spoil, read_recording


def record(number):
    """One frame's JSON, which is put back under a checksum that is right."""
    root = Path(save("a.zarr", every_kind()[number : number + 1]))
    Path("record.json").write_text(json.dumps(Contents(root).record(0)))

    def read(path):
        text = np.frombuffer(Path(path).read_bytes(), np.uint8)
        shards.append_rows(root, RECORDS, 0, text)
        shards.append_rows(root, FRAMES, 0, np.array([[0, len(text), 1]]))
        read_recording(root)

    return "record.json", any_json, read


TARGETS |= {
    "recording/header": partial(recording, "zarr.json", any_json),
    "recording/frames": partial(recording, "frames/c.0.0", any_bytes),
    "recording/points": partial(recording, "points-float64-3/c.0.0", any_bytes),
    "recording/results": partial(record, 2),
    "recording/depth": partial(record, 3),
}


def save_model(kind, path):
    from streamgeo.denoise.field.network import Field
    from streamgeo.models.autoencoder.model import Autoencoder
    from streamgeo.models.dictionary.model import Dictionary
    from streamgeo.models.dictionary.network import AtomNetwork
    from streamgeo.models.embedding.model import Embedding
    from streamgeo.shapes.segmentation import segmenter as segmentation

    def segmenter():
        model = sg.shapes.Segmenter()
        width = sum(segmentation.WIDTHS[name] for name in model.descriptors)
        model.classes = [0, 1]
        model._classifiers.extend(segmentation._PartClassifier(width, 2) for _ in range(2))
        return model

    if kind in ARCHITECTURES:
        preprocessing = models.Preprocessing(signature=False)
        network = Network(2, preprocessing, kind, {}, True)
        return models.Classifier(network, ["a", "b"], preprocessing=preprocessing).save(path)
    return {
        "autoencoder": lambda: Autoencoder(5, 4, 2),
        "dictionary": lambda: Dictionary(AtomNetwork(atoms=2, width=8), "parts", [0, 1], {}),
        "embedding": lambda: Embedding(3, 2, 4, "allo", None),
        "field": lambda: Field(steps=1, width=8),
        "matcher": sg.shapes.Matcher,
        "segmenter": segmenter,
    }[kind]().save(path)


def model(kind):
    """A changed description or weight, under a checksum that is right; or any bytes."""
    save_model(kind, "a.safetensors")
    weights = safetensors.torch.load(Path("a.safetensors").read_bytes())
    with safetensors.safe_open("a.safetensors", "pt") as file:
        description = json.loads(file.metadata()["model"])

    def spoil(data, random):
        luck, name = random.random(), random.choice(sorted(weights))
        if luck < 0.15:
            return any_text(data, random)
        old = weights[name]
        new = random.choice([old[None], old.flatten()[:0], old.bool(), old.half(), old.sum()])
        parts = (
            (description, weights | {name: new})
            if luck < 0.3
            else (any_value(description, random), weights)
        )
        write_model("b.safetensors", *parts, overwrite=True)
        return Path("b.safetensors").read_bytes()

    return "a.safetensors", spoil, lambda path: repr(models.load(path))


_KINDS = ("autoencoder", "dictionary", "embedding", "field", "matcher", "segmenter")
for _name in (*_KINDS, *ARCHITECTURES):
    TARGETS[f"model/{_name}"] = partial(model, _name)

CHAIN = [
    {"operator": "crop", "low": [0, 0, 0], "max_range": 30},
    {"operator": "transform", "matrix": "pose.npy"},
    {"operator": "deskew", "poses": 2 * [np.eye(4).tolist()], "times_ns": [0, 1]},
    {"operator": "voxel_downsample", "size": 0.2},
    {"operator": "sample", "n": 100},
    {"operator": "graph_filter", "response": {"band_pass": {"low": 0.1, "high": 0.5}}},
    {"operator": "fan_out", "branches": [[{"operator": "normals"}], [{"operator": "denoise"}]]},
    {"operator": "synchronize", "others": ["sim://room"]},
    {"operator": "write", "path": "out/{sequence:03d}.ply"},
    {"operator": "record", "path": "out.zarr"},
    {"operator": "save_results", "path": "out.csv"},
    {"operator": "upsample", "ratio": 2},
]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps("" if value is None else value)


def any_step(_, random):
    """Any operator, with any value for one of its options."""
    name = random.choice(dir(ops))
    step = next((step for step in CHAIN if step["operator"] == name), {"operator": name})
    options = list(inspect.signature(getattr(ops, name)).parameters)
    changed = [step | {random.choice(options): random.choice(VALUES)}]
    return (
        f"chain = {toml(changed if random.random() < 0.7 else any_value([step], random))}".encode()
    )


def chain(name, spoil):
    np.save("pose.npy", np.eye(4))
    Path("a.toml").write_text(f"chain = {toml(CHAIN)}")
    # Loads every operator and the models that it needs.
    with suppress(sg.MissingExtraError):
        sg.Chain([{"operator": name} for name in ("classify", "denoise_temporal", "view")])
    return name, spoil, lambda _: repr(sg.Chain.load("a.toml"))


TARGETS |= {
    "chain/text": partial(chain, "a.toml", any_text),
    "chain/options": partial(chain, "a.toml", any_step),
    "chain/array": partial(chain, "pose.npy", any_text),
}


def url(text):
    """Sources are made, and never opened."""

    def spoil(data, random):
        if random.random() < 0.5:
            return any_text(data, random)
        old = random.choice(re.findall(rb"=[^&]*", data))
        return data.replace(old, b"=" + json.dumps(random.choice(VALUES)).encode(), 1)

    Path("url").write_text(text)
    return (
        "url",
        spoil,
        lambda path: repr(source_from_url(Path(path).read_text("utf-8", "replace"))),
    )


TARGETS["url/sim"] = partial(url, "sim://room?sensor=lidar&rate=5&seed=1")
TARGETS["url/realsense"] = partial(url, "realsense://123?width=640&color=true&preset=a&warmup=1")
TARGETS["url/ouster"] = partial(
    url, "ouster://127.0.0.1:7502?returns=first&metadata=null&http_port=8"
)
if find_spec("velodyne_decoder"):
    TARGETS["url/velodyne"] = partial(
        url, "velodyne://127.0.0.1:2368?model=VLP16&returns=last&calibration=null&sender=null"
    )


def capture(write):
    path, spoil, frames = write()

    def read(path):
        for frame in frames(path):
            check(frame)

    assert sum(map(len, frames(path)))
    return path, spoil, read


TARGETS |= {
    f"capture/{name}": partial(capture, write)
    for name, (write, *needs) in captures.WRITERS.items()
    if all(map(find_spec, needs))
}
