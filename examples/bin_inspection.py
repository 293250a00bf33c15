"""Each part's label, size and pose: python examples/bin_inspection.py [SOURCE [MODEL]]

SOURCE is a sensor such as realsense://, a capture or a recording. MODEL is from `streamgeo train`.
"""

import sys

import streamgeo as sg
from streamgeo import ops

source = sys.argv[1] if len(sys.argv) > 1 else "recordings/simulated_tabletop.zarr"
model = sys.argv[2] if len(sys.argv) > 2 else "objects"

frames = sg.open_stream(source).pipe(
    ops.denoise(), ops.remove_plane(), ops.split_objects(touching=True), ops.classify(model)
)
for frame in frames:
    for part in frame.objects:
        size, place = (1000 * part.box.size).round().tolist(), part.box.center.numpy().round(3)
        print(f"frame {frame.sequence}: {part.prediction}, {size} mm, at {place} m, with axes")
        print(part.box.rotation.numpy().round(2))
