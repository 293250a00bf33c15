"""Make the simulated samples in this folder: python -m recordings.make"""

from pathlib import Path

from streamgeo import io, sim


def record(name, sensor, scene, *, frames, rate, speed):
    """`frames` scans at `rate` a second, while the sensor moves along x at `speed` m/s."""
    with io.RecordingWriter(Path(__file__).with_name(name), overwrite=True) as writer:
        for number in range(frames):
            pose = scene.pose.copy()
            if isinstance(sensor, sim.Lidar):
                pose = sim.look_at(pose[:3, 3], pose[:3, 3] + (1, 0, 0))
            pose[0, 3] += speed * number / rate
            frame = sensor.scan(
                scene,
                pose,
                seed=number,
                sequence=number,
                timestamp_ns=number * 10**9 // rate,
                clock="simulation",
                info={"simulated": True},
            )
            writer.write(frame)


def main():
    camera = sim.DepthCamera(width=320, height=240)
    lidar = sim.Lidar(beams=32, columns=512, elevation=(-25, 10))
    room, table, street = (sim.scene(kind, seed=1) for kind in ("room", "tabletop", "street"))
    record("simulated_room.zarr", camera, room, frames=15, rate=30, speed=0.3)
    record("simulated_tabletop.zarr", camera, table, frames=5, rate=30, speed=0)
    record("simulated_street.zarr", lidar, street, frames=5, rate=10, speed=8)


if __name__ == "__main__":
    main()
