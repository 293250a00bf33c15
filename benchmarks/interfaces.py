"""The command line, the viewer and batch runs: python -m benchmarks.interfaces [PART ...]

The parts are start, viewer, batch and install. The last builds environments, and is not run
unless it is named.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path

import streamgeo as sg

# isort: split
import reactivex

from benchmarks.harness import median_ms, print_table
from streamgeo import ops, sim
from tests.viewer import browser

ROOT = Path(__file__).parents[1]
COMMAND = Path(sys.executable).with_name("streamgeo")
EXTRAS = "realsense,ouster,velodyne,ros,open3d,viewer,batch"
BATCH_FRAMES = int(os.environ.get("BATCH_FRAMES", 10_000))
VIEWER_SECONDS = float(os.environ.get("VIEWER_SECONDS", 4))
# Without a GPU chromium draws on the chain's own cores. "reading" stands for a browser elsewhere.
_CLIENTS = ["absent", "reading", "stalled", *["chromium"] * bool(browser.chromium())]
VIEWER_CASES = [*(("voxels first", kind) for kind in _CLIENTS), ("every point", "reading")]

# Says hello as the page does, then takes every message, or with "stalled" none.
CLIENT = """
import sys, time, msgspec, viser
from websockets.sync.client import connect
options = dict(subprotocols=[f"viser-v{viser.__version__}"], max_size=None, max_queue=1, proxy=None)
with connect(sys.argv[1].replace("http", "ws"), **options) as socket:
    socket.send(msgspec.msgpack.encode(dict(
        type="ViewerCameraMessage", wxyz=(1, 0, 0, 0), position=(3, 3, 3), fov=1, near=0.1, far=99,
        image_height=800, image_width=1280, look_at=(0, 0, 0), up_direction=(0, 0, 1))))
    while True:
        time.sleep(1) if sys.argv[2] == "stalled" else socket.recv()
"""


def call(*arguments, **options):
    subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.DEVNULL, **options)


def record(path, count):
    scans = [sim.Lidar(beams=32).scan(sim.scene("street", seed=seed)) for seed in range(8)]
    with sg.io.RecordingWriter(path) as writer:
        for number, scan in enumerate(islice(cycle(scans), count)):
            writer.write(scan.replace(sequence=number, timestamp_ns=number * 10**8, clock="sim"))
    return path


def start(folder):
    path = record(folder / "start.zarr", 500)
    yield "streamgeo --help, s", median_ms(lambda: call(COMMAND, "--help")) / 1e3, "under 0.3"
    yield "info on 500 frames, s", median_ms(lambda: call(COMMAND, "info", path)) / 1e3, "under 1"
    sg.write(small := folder / "small.ply", sg.Recording(path)[0].points[:10_000])
    denoise = COMMAND, "denoise", small, folder / "clean.ply", "--overwrite"
    yield "denoise on 10,000 points, s", median_ms(lambda: call(*denoise)) / 1e3, "under 1"
    floor = sys.executable, "-c", "import gc, os; gc.disable(); import torch; os._exit(0)"
    yield "importing torch and nothing else, s", median_ms(lambda: call(*floor)) / 1e3, ""


@contextmanager
def watched(viewer, kind):
    with ExitStack() as stack:
        if kind == "chromium":
            stack.enter_context(browser.opened(viewer.url, 1280, 800))
        elif kind != "absent":
            client = subprocess.Popen([sys.executable, "-c", CLIENT, viewer.url, kind])
            stack.callback(client.wait)
            stack.callback(client.kill)
        while kind != "absent" and not viewer.drawn:
            viewer.show(sg.Frame([]))
            time.sleep(0.1)
        yield


def viewer(_, seconds=VIEWER_SECONDS, cases=VIEWER_CASES):
    camera, room = sim.DepthCamera(width=660, height=480), sim.scene("room", seed=1)
    scans = [camera.scan(room, seed=seed) for seed in range(4)]
    chains = {
        "voxels first": [ops.voxel_downsample(0.02), ops.denoise(), ops.persistence()],
        "every point": [ops.denoise(), ops.persistence()],
    }

    def rate(chain, page=None):
        # The viewer always gets the whole frame: before the voxels, or else raw and denoised.
        stages = [*chains[chain], ops.classify()]
        if page is not None:
            stages.insert(0 if chain == "voxels first" else len(stages), ops.view(page))
        frames = (scan.replace(sequence=n) for n, scan in enumerate(cycle(scans)))
        times = []
        for _ in sg.iterate(reactivex.from_iterable(frames).pipe(*stages)):
            times.append(time.perf_counter())
            if times[-1] - times[0] > seconds:
                return (len(times) - 1) / (times[-1] - times[0])

    for chain, kind in cases:
        shares, drawn = [], 0
        for _ in range(3):
            plain = rate(chain)
            with sg.viewer.Viewer(port=0) as page, watched(page, kind):
                before = page.drawn
                shares.append(100 * rate(chain, page) / plain)
                drawn += page.drawn - before
        name = f"{len(scans[0]):,} points, {chain} at {plain:.1f} Hz, client {kind}"
        yield (
            f"{name}, {drawn / 3 / seconds:.1f} drawn a second: % of the rate",
            statistics.median(shares),
            "90",
        )


def batch(folder):
    chain = folder / "chain.toml"
    steps = ", ".join(f'{{operator = "{name}"}}' for name in ("denoise", "persistence", "classify"))
    chain.write_text(f"chain = [{steps}]")
    short, long = record(folder / "short.zarr", 8), record(folder / "long.zarr", BATCH_FRAMES)

    def seconds(path, workers):
        began = time.perf_counter()
        output = "-o", folder / f"{workers}.jsonl", "--overwrite"
        call(COMMAND, "run", path, "-c", chain, "--device", "cpu", "--workers", workers, *output)
        return time.perf_counter() - began

    seconds(short, 1)  # so that no kernel is compiled on the clock
    starts = [seconds(short, workers) for workers in (1, 2)]
    wholes = [seconds(long, workers) for workers in (1, 2)]
    for workers, whole, start_up in zip((1, 2), wholes, starts, strict=True):
        yield (
            f"{BATCH_FRAMES:,} scans, --workers {workers}, s; 8 scans take {start_up:.1f}",
            whole,
            "",
        )
    yield "two workers against one, x", wholes[0] / wholes[1], "1.7"
    yield "the same less start-up, x", (wholes[0] - starts[0]) / (wholes[1] - starts[1]), "1.7"
    same = (folder / "1.jsonl").read_bytes() == (folder / "2.jsonl").read_bytes()
    yield "their results are the same bytes", same, "True"


def install(folder):
    """Each way in a new environment outside the checkout. TORCH names the build to use."""
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
    ways = {"a wheel": next(folder.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    for name, requirement in ways.items():
        call(sys.executable, "-m", "venv", "--clear", folder / "env")
        pip, command = folder / "env/bin/pip", folder / "env/bin/streamgeo"
        call(pip, "install", "--prefer-binary", os.environ.get("TORCH", "torch==2.13.0"))
        call(pip, "install", "--prefer-binary", requirement)
        began = time.perf_counter()
        call(command, "demo", cwd=folder)
        yield f"first demo from {name}, no extras, s", time.perf_counter() - began, "runs"
    call(pip, "install", "--prefer-binary", f"{ways['a wheel']}[{EXTRAS}]")
    call(pip, "check")
    report = subprocess.check_output([command, "doctor"], cwd=folder, text=True)
    yield "extras that import side by side", report.count(" ready\n"), len(EXTRAS.split(","))


def main():
    parts = {part.__name__: part for part in (start, viewer, batch, install)}
    with tempfile.TemporaryDirectory() as folder:
        names = sys.argv[1:] or ["start", "viewer", "batch"]
        rows = [row for name in names for row in parts[name](Path(folder))]
    print_table("Interfaces", ["Job", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
