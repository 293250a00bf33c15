"""The stream runtime: its overhead, a soak behind a slow stage, and a live Ouster."""

import argparse
import multiprocessing
import socket
import statistics
import time

import numpy as np
import reactivex
from reactivex import operators
from streamgeo_drivers import Ouster
from streamgeo_drivers.datagrams import datagrams

import streamgeo as sg
from benchmarks.harness import DATA, own_memory_mb, print_table
from streamgeo import ops
from streamgeo.stream import SimulatedSensor

OUSTER = DATA / "sensors" / "lidar" / "ouster"


class Camera(SimulatedSensor):
    """Makes each frame anew from its depth image, as a driver does, so that a leak would show."""

    def read(self, timeout):
        frame = super().read(timeout)
        return frame and sg.from_depth(
            frame.depth, frame.sensor.intrinsics, sequence=frame.sequence
        )


def for_seconds(seconds):
    """Ends a stream that long after its first frame."""
    deadline = []

    def in_time(_):
        deadline[:] = deadline or [time.monotonic() + seconds]
        return time.monotonic() < deadline[0]

    return operators.take_while(in_time)


def overhead():
    idle = [ops.lift(f"stage {number}", lambda frame: frame) for number in range(6)]
    delays = []
    sensor = SimulatedSensor(sensor=sg.sim.DepthCamera(width=8, height=8), rate=500)
    sg.run(
        sg.live(sensor, device="cpu").pipe(*idle, operators.take(1500)),
        lambda frame: delays.append((time.time_ns() - frame.info["arrival_ns"]) / 1e6),
    )
    frames = 20_000 * [sg.Frame(np.ones((8, 3)))]
    stream = reactivex.from_iterable(frames).pipe(ops.queue(2), *idle, ops.measure(lambda _: None))
    start = time.perf_counter()
    sg.run(stream, lambda _: None)
    each = 1e3 * (time.perf_counter() - start) / len(frames)
    yield "Sensor to on_next through 6 idle stages, median ms", statistics.median(delays), "< 0.2"
    yield "Queue, 6 measured idle stages and on_next, ms a frame", each, "< 0.2"


def soak(seconds):
    memory, reports = [], []
    live = sg.live(Camera(rate=30))
    stage = ops.lift("100 ms", lambda frame: time.sleep(0.1) or frame, warm=False)
    stream = live.pipe(stage, ops.measure(reports.append), for_seconds(seconds))
    sg.run(stream, lambda _: memory.append(own_memory_mb()))
    # The first tenth is left out: the allocator is still finding its size.
    tenths = [np.median(part) for part in np.array_split(memory, 10)[1:]]
    stats, name = live.stats, f"Soak of {seconds:g} s"
    yield f"{name}: memory by tenths, MB", " ".join(f"{mb:.0f}" for mb in tenths), ""
    yield (
        f"{name}: spread of memory between tenths, %",
        100 * (max(tenths) / min(tenths) - 1),
        "< 5",
    )
    yield f"{name}: frame age after the stage at p99, ms", reports[0].age.p99_ms, "< 150"
    total = f"{stats.delivered} + {stats.dropped} = {stats.delivered + stats.dropped}"
    yield f"{name}: delivered + dropped", total, f"{stats.produced} produced"


def send_at_10_hz(payloads, port, scans, listening):
    """Loops a capture of 64 packets a scan to the loopback port."""
    listening.wait()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        start = time.monotonic()
        for number in range(64 * scans):
            time.sleep(max(start + number / 640 - time.monotonic(), 0))
            udp.sendto(payloads[number % len(payloads)], ("127.0.0.1", port))


def ouster(scans):
    capture = OUSTER / "OS-1-128_v2.3.0_1024x10_lb_n3.pcap"
    payloads = [datagram.payload for datagram in datagrams(capture) if len(datagram.payload) > 1000]
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        port = udp.getsockname()[1]
    # In a process of its own, as a sensor takes no turn at the GIL.
    context = multiprocessing.get_context("spawn")
    listening = context.Event()
    sender = context.Process(target=send_at_10_hz, args=(payloads, port, scans, listening))
    sender.daemon = True
    sender.start()

    class Announcing(Ouster):
        def open(self):
            super().open()
            listening.set()

    sensor = Announcing("127.0.0.1", metadata=OUSTER / "OS-1-128_v2.3.0_1024x10.json", port=port)
    reports, whole = [], []
    sent = reactivex.interval(0.5).pipe(operators.filter(lambda _: not sender.is_alive()))
    stream = sg.live(sensor, timeout=30).pipe(
        ops.voxel_downsample(0.1),
        ops.knn_graph(k=16),
        ops.learn_metric(),
        ops.denoise(),
        ops.persistence(),
        ops.classify(),
        ops.measure(reports.append),
        operators.take_until(sent.pipe(operators.delay(1.0))),
    )
    sg.run(stream, lambda frame: whole.append(frame.info["completeness"] == 1))
    print(reports[0])
    yield "OS-1-128 at 10 Hz, whole chain: whole scans delivered", sum(whole), scans
    yield "OS-1-128 at 10 Hz, whole chain: dropped", reports[0].dropped, 0
    yield "OS-1-128 at 10 Hz, whole chain: frame age at p99, ms", reports[0].age.p99_ms, ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=600, help="seconds of the soak")
    parser.add_argument("--scans", type=int, default=150, help="Ouster scans to send")
    parser.add_argument("--only", choices=["overhead", "ouster", "soak"])
    given = parser.parse_args()
    parts = {"overhead": overhead(), "ouster": ouster(given.scans), "soak": soak(given.duration)}
    rows = [row for name, part in parts.items() if given.only in (None, name) for row in part]
    print_table("Streams", ["", "measured", "target"], rows)


if __name__ == "__main__":
    main()
