"""Sending real packets to a driver over loopback, and writing captures of them."""

import socket
import struct
import time
from contextlib import closing, contextmanager
from itertools import groupby

import numpy as np
from streamgeo_drivers.datagrams import datagrams

import streamgeo as sg


def replayed(path, **options):
    return list(sg.iterate(sg.replay(path, device="cpu", **options)))


def payloads(path):
    """The LiDAR packets in a pcap."""
    return [datagram.payload for datagram in datagrams(path) if len(datagram.payload) > 1000]


def udp_socket():
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", 0))
    return udp


def free_port():
    with udp_socket() as udp:
        return udp.getsockname()[1]


@contextmanager
def sending(source, port, packets):
    """Within the block, each opening of `source` is sent `packets` as fast as it reads them.

    Sending from inside `read` keeps the test independent of the machine's load and UDP buffer.
    An item is a payload, or (True, payload) to send it from a second socket.
    """
    real_open, real_read, left = source.open, source.read, []

    def open_():
        real_open()
        left[:] = reversed(packets)

    def read(timeout):
        deadline = time.monotonic() + timeout
        while left and time.monotonic() < deadline:
            for item in [left.pop() for _ in range(min(8, len(left)))]:
                other, payload = item if isinstance(item, tuple) else (False, item)
                (second if other else first).sendto(payload, ("127.0.0.1", port))
            if frame := real_read(0.003):
                return frame
        return real_read(0.003 if left else timeout)

    with udp_socket() as first, udp_socket() as second:
        source.open, source.read = open_, read
        yield source


def received(source, port, packets, count):
    """The first `count` frames that `source` makes of `packets`."""
    frames, deadline = [], time.monotonic() + 30
    with sending(source, port, packets):
        source.open()
        with closing(source):
            while len(frames) < count and time.monotonic() < deadline:
                frames += filter(None, [source.read(0.05)])
    return frames


def write_pcap(dpkt, path, flows, *, ng=False, mtu=65_000):
    """Write the payloads of each sender in `flows`, interleaved, fragmented past `mtu` bytes."""
    packets = sorted((n, s, p) for s, items in flows.items() for n, p in enumerate(items))
    with path.open("wb") as file:
        writer = (dpkt.pcapng if ng else dpkt.pcap).Writer(file, snaplen=65_535)
        for number, sender, payload in packets:
            udp = bytes(dpkt.udp.UDP(sport=1, dport=2368, ulen=8 + len(payload), data=payload))
            for start in range(0, len(udp), mtu):
                ip = dpkt.ip.IP(src=socket.inet_aton(sender), p=17, id=number)
                ip.data, ip.offset, ip.mf = (
                    udp[start : start + mtu],
                    start // 8,
                    start + mtu < len(udp),
                )
                writer.writepkt(bytes(dpkt.ethernet.Ethernet(data=ip)), 1.6e9 + number / 750)
    return path


def encode_rvl(image):
    """The width, the height and the RVL of an image, a pixel at a time as the paper has it."""
    runs = [list(run) for _, run in groupby(image.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs + [[]]
    numbers, previous, nibbles = [], 0, []
    for zeros, others in zip(runs[::2], runs[1::2], strict=False):
        numbers += [len(zeros), len(others)]
        for value in others:
            numbers.append(
                2 * (value - previous) if value >= previous else 2 * (previous - value) - 1
            )
            previous = value
    for number in numbers:
        while number > 7:
            nibbles.append(8 | number & 7)
            number >>= 3
        nibbles.append(number)
    digits = "".join(f"{nibble:x}" for nibble in nibbles)
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *image.shape[::-1], *words)


def assert_same_points(frames, expected):
    assert [len(frame) for frame in frames] == [len(frame) for frame in expected]
    for frame, other in zip(frames, expected, strict=True):
        np.testing.assert_array_equal(frame.points, other.points)
