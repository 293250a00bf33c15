"""Depth images in a `sensor_msgs/CompressedImage`, as ROS's image transports write them."""

import struct
from typing import Any

import imageio.v3 as imageio
import numpy as np
from numpy.typing import NDArray

from streamgeo import InputError

# The compressedDepth transport's header: a format, and the two terms of its inverse depth.
_HEADER = struct.Struct("<iff")
_PNG_SIGNATURE = b"\x89PNG"
# Above the frame of any depth camera. A few bytes of RVL can claim any size.
_MOST_PIXELS = 2**25


def encoding_of(message: Any) -> str:
    """Return the encoding before compression; "" if that was JPEG, which keeps no depth."""
    encoding, _, method = message.format.partition(";")
    return encoding.strip() if "compressedDepth" in method or "png" in method else ""


def decompress(message: Any) -> NDArray[Any]:
    """Decode to (H, W) uint16 steps, or for 32FC1 to float32 metres with 0 for no return."""
    data = bytes(message.data)
    # The plain "compressed" transport writes a PNG with no header.
    body = data if data.startswith(_PNG_SIGNATURE) else data[_HEADER.size :]
    try:
        is_rvl = message.format.endswith("rvl")
        image = _decode_rvl(body) if is_rvl else imageio.imread(body, plugin="pillow")
        if image.ndim != 2 or image.itemsize < 2:
            raise ValueError("it is not one channel of 16 bits")
    except Exception as error:  # Pillow raises many types.
        raise InputError(f"The {message.format!r} image cannot be decoded: {error}.") from error
    if encoding_of(message) != "32FC1":
        return image.astype(np.uint16, copy=False)
    _, scale, offset = _HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(image > 0, scale / (image.astype(np.float32) - offset), 0)


def _decode_rvl(data: bytes) -> NDArray[np.uint16]:
    """Decode a width, a height and then RVL (Wilson, 2017).

    Its numbers are a count of zeros, a count of other pixels, that many differences, and so on.
    """
    width, height = struct.unpack_from("<II", data)
    if width * height > _MOST_PIXELS:
        raise ValueError(f"it claims {width}x{height} pixels")
    numbers = _variable_length_numbers(data[8:])
    counts, at, left, places = numbers.data, 0, width * height, []
    while left > 0 and at + 1 < len(counts):
        places += [at, at + 1]
        left -= counts[at] + counts[at + 1]
        at += 2 + counts[at + 1]
    if left or at > len(numbers):
        raise ValueError(f"its runs do not make {width}x{height} pixels")
    zigzag = np.delete(numbers[:at], places)
    image = np.zeros(width * height, np.uint16)
    is_return = np.repeat(np.arange(len(places)) % 2 == 1, numbers[places])
    image[is_return] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return image.reshape(height, width)


def _variable_length_numbers(data: bytes) -> NDArray[np.int64]:
    """Unpack numbers of 3 bits a nibble, lowest first; a nibble's top bit says that more follow."""
    # Nibbles fill each little-endian word from its top.
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max(initial=0) > 11:
        raise ValueError("it holds a number of over 32 bits")
    numbers = nibbles[ends].astype(np.int64)
    for back in range(1, lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers
