"""`info`: what a source holds. A recording is described from its records, without torch."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from streamgeo.cli import terminal
from streamgeo.cli.sources import Input
from streamgeo.core.errors import FormatError
from streamgeo.io.recording.contents import Contents
from streamgeo.io.recording.stores import is_recording

if TYPE_CHECKING:
    from streamgeo.core.frame import Frame

# Bytes. A smaller file is read in no time, which gives its bounds and its count of finite points.
_LARGE_FILE = 2**24
# Frames read of a recording, of a folder and of a sensor. A capture is read whole, to count it.
_RECORDS, _FILES, _LIVE = 100, 3, 10

Facts = dict[str, Any]


def show_info(source: Input, as_json: bool) -> None:
    """Print a source's frame count, rate, size and attributes."""
    is_recorded = not source.is_live and is_recording(source.name)
    facts = {"source": source.name, **(_recording if is_recorded else _stream)(source)}
    terminal.report(facts, terminal.aligned(_rows(facts)), as_json)


def _recording(source: Input) -> Facts:
    contents = Contents(source.name, storage_options=source.options.get("storage_options"))
    count, records, damaged = contents.header.frames, [], []
    for number in sorted({n * (count - 1) // (_RECORDS - 1) for n in range(_RECORDS) if count}):
        try:
            record = contents.record(number)
        except FormatError:
            damaged.append(number)
        else:
            records.append({**record, "prediction": (record["prediction"] or {}).get("label")})
    facts = {"kind": "recording", "frames": count, **_summary(records)}
    if (path := contents.store.path) is not None:
        paths = path.glob("*/c.*") if path.is_dir() else [path]
        facts["bytes"] = sum(file.stat().st_size for file in paths)
    return {**facts, "damaged": damaged, "runs": contents.header.runs}


def _stream(source: Input) -> Facts:
    count = source.count()
    records = _from_headers(source) or _from_frames(source, count)
    kind = "sensor" if source.is_live else "capture" if count is None else "files"
    return {
        "kind": kind,
        "frames": len(records) if kind == "capture" else count,
        **_summary(records),
    }


def _from_frames(source: Input, count: int | None) -> list[Facts]:
    from streamgeo.stream.runtime.consume import iterate

    frames = replace(source, limit=_LIVE if source.is_live else count and _FILES).open()
    with closing(iterate(frames)) as items:
        return [
            _record(frame, frame.sequence if source.is_live else number)
            for number, frame in enumerate(terminal.progress(items))
        ]


def _from_headers(source: Input) -> list[Facts]:
    """Describe the first files by their headers, if one is large and all have one."""
    from streamgeo.io.files import outline

    paths, records = [] if source.options else source.files()[:_FILES], []
    if all(path.stat().st_size < _LARGE_FILE for path in paths):
        return []
    for number, path in enumerate(paths):
        if (found := outline(path)) is None:
            return []
        bounds = None if found.bounds is None else found.bounds.tolist()
        record = _record(found.frame.replace(sequence=number), number)
        records.append(record | {"count": found.total, "bounds": bounds})
    return records


def _record(frame: "Frame", number: int) -> Facts:
    return {
        **{name: getattr(frame, name) for name in ("sequence", "timestamp_ns", "clock", "label")},
        "frame": number,
        "count": len(frame),
        "attrs": list(frame.attrs),
        "sensor": asdict(frame.sensor),
        "bounds": frame.bounds.tolist(),
    }


def _summary(records: list[Facts]) -> Facts:
    if not records:
        return {"frames_read": 0}
    first, last = records[0], records[-1]
    counts = [record["count"] for record in records]
    stamps = first["timestamp_ns"], last["timestamp_ns"]
    is_timed = None not in stamps and first["clock"] == last["clock"] and stamps[1] > stamps[0]
    seconds = (stamps[1] - stamps[0]) / 1e9 if is_timed else None

    def tally(name: str) -> dict[str, int]:
        return dict(Counter(str(r[name]) for r in records if r.get(name) is not None))

    return {
        "frames_read": len(records),
        "seconds": seconds,
        "rate": seconds and (last["frame"] - first["frame"]) / seconds,
        "clock": first["clock"],
        "sequence": [first["sequence"], last["sequence"]],
        "points": {"least": min(counts), "mean": sum(counts) / len(counts), "most": max(counts)},
        "bounds": next((record.get("bounds") for record in records if record["count"]), None),
        "attrs": list(dict.fromkeys(name for record in records for name in record["attrs"])),
        "sensor": {name: first["sensor"][name] for name in ("name", "kind", "intrinsics")},
        "labels": tally("label"),
        "predictions": tally("prediction"),
    }


def _rows(facts: Facts) -> Iterable[tuple[str, object]]:
    yield facts["kind"], facts["source"]
    if facts["frames"] is not None:
        sampled = facts["frames_read"] < facts["frames"]
        yield "frames", f"{facts['frames']:,}" + f" ({facts['frames_read']} read)" * sampled
    if facts.get("seconds"):
        clock = ", on the clock {clock!r}" * bool(facts["clock"])
        yield "time", ("{seconds:,.2f} s at {rate:.3g} Hz" + clock).format(**facts)
    if facts["frames_read"]:
        points, sensor = facts["points"], facts["sensor"]
        spread = " a frame, from {least:,} to {most:,}" * (points["least"] < points["most"])
        yield "points", ("{mean:,.0f}" + spread).format(**points)
        for name, corner in zip(("low", "high"), facts["bounds"] or (), strict=False):
            yield name, "{:.3f}, {:.3f}, {:.3f}".format(*corner)
        yield "attributes", ", ".join(facts["attrs"]) or "none"
        image = sensor["intrinsics"] and "{width}x{height}".format(**sensor["intrinsics"])
        yield "made by", ", ".join(filter(None, (sensor["name"], sensor["kind"], image)))
    for name in ("labels", "predictions"):
        if facts.get(name):
            yield name, ", ".join(f"{label} ({count})" for label, count in facts[name].items())
    if "bytes" in facts:
        yield "size", f"{facts['bytes'] / 1e6:,.1f} MB"
    if facts.get("damaged"):
        yield "damaged", f"frames {facts['damaged']}, among those read"
    for run in facts.get("runs", [])[-3:]:
        chain = ", ".join(step["operator"] for step in run.get("chain", ()))
        line = "from frame {first_frame}, {started}, by streamgeo {streamgeo}".format(**run)
        yield "written", line + f", after {chain}" * bool(chain)
