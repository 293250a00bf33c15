"""Following objects from frame to frame."""

from typing import Any, NamedTuple

import numpy as np
import torch

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.obstacles import Tracks
from streamgeo.core.prediction import Prediction
from streamgeo.core.results import OBJECT_SURROUNDINGS, SEEN_BOXES
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.placement import level_axes
from streamgeo.geometry.splitting import surroundings as around
from streamgeo.geometry.splitting.api import object_count, with_boxes
from streamgeo.kernels.outlines import group_samples
from streamgeo.objects import evidence
from streamgeo.objects.association import associate
from streamgeo.objects.completion import completed
from streamgeo.objects.firming import SUMS, firmed
from streamgeo.objects.velocity import Outlines, updated_velocity

MAX_TRACKS = 2000
PATIENCE = 1.0
# Seconds between frames that have no timestamps: a LiDAR's usual turn.
_PERIOD = 0.1
_SIGHTINGS, _SAMPLES = 5, 64
# Deviations of a new track's speed, and of any track's acceleration, in metres and seconds.
_ANY_SPEED, _ACCELERATION = 10.0, 3.0
# Seconds in which an answer loses most of its say, and for which a thing has to move or rest.
_LABEL_MEMORY, _PROOF = 2.0, 0.4
# Metres for a long thing, and metres a second for one that may be standing still.
_LONG, _STILL = 6.0, 0.4


class _Table(NamedTuple):
    """A row for each track, with places and directions in the level world.

    Attributes:
        outlines: Its latest sightings.
        levels: (T, 2) the lowest and the highest point, last time.
        births: (T,) the number of the frame in which it began.
        motion: (T,) seconds for which it has moved, or if negative rested.
        votes: (T, C + 1) the weighted sum of its answers.
        boxes: (T, `SUMS`) what `firmed` keeps of a vehicle's boxes.
    """

    outlines: Outlines
    levels: Array
    ids: Array
    births: Array
    velocities: Array
    variances: Array
    motion: Array
    votes: Array
    boxes: Array


@usual_defaults
class Tracker:
    """Tracks the objects of one stream's frames, given in order. See `ops.track`."""

    def __init__(self, *, patience: float = PATIENCE) -> None:
        self.patience = options.number("patience", patience, least=0, most=3600)
        self._table: _Table | None = None
        self._setting: tuple[Any, ...] = ()
        self._classes: tuple[str, ...] = ()
        self._axes, self._start, self._time = np.eye(3), 0, 0.0
        self._frames = self._next_id = 0

    @serial_torch
    def __call__(self, frame: Frame) -> Frame:
        """Give each of the frame's objects its `track`, and firm up its label and box."""
        if "object" not in frame.attrs:
            raise InputError(
                f"Frame {frame.sequence} has no objects to track. Put ops.split_objects before "
                "ops.track."
            )
        pose = np.eye(4) if frame.pose is None else frame.pose.numpy()
        self._advance(frame, pose)
        if (count := object_count(frame)) == 0:
            return frame
        frame = with_boxes(frame, count)
        to_world = self._axes @ pose[:3]
        rows, axes, seen = self._sighted(frame, count, to_world)
        tracks = self._followed(seen, axes)

        speeds = np.hypot(*tracks.velocities.T)
        # Most things stand still, so a speed counts only as far as it stands out of its doubt.
        doubts = tracks.variances[:, 0, 0] + tracks.variances[:, 1, 1]
        believed = speeds**4 / (speeds**4 + (4 * doubts) ** 2)
        if frame.object_predictions is not None:
            frame, mobility = self._relabelled(frame, rows, tracks, speeds)
            believed *= mobility
            resting = (tracks.motion < 0) & (speeds < _STILL) & (frame.pose is not None)
            frame = firmed(frame, rows, tracks.boxes, resting, to_world)
        ids, ages, velocities = np.full(count, -1), np.zeros(count, np.int64), np.zeros((count, 3))
        ids[rows], ages[rows] = tracks.ids, self._frames - tracks.births
        velocities[rows] = tracks.velocities * believed[:, None] @ to_world[:2, :3]
        against = "sensor" if frame.pose is None else "world"
        numbers, frames, motions = map(torch.from_numpy, (ids, ages, velocities))
        return frame.replace(object_tracks=Tracks(numbers, frames, motions, against))

    def _advance(self, frame: Frame, pose: Array) -> None:
        """Move on to the frame's time, and forget the tracks that cannot be continued."""
        is_timed = frame.timestamp_ns is not None
        stamp = (
            frame.sequence * round(_PERIOD * 1e9)
            if frame.timestamp_ns is None
            else frame.timestamp_ns
        )
        setting = frame.clock, is_timed, frame.pose is None
        time = (stamp - self._start) / 1e9
        if setting != self._setting or (is_timed and time < self._time - self.patience / 100):
            up = pose[:3, :3] @ frame.sensor.up
            self._table, self._setting, self._start, time = None, setting, stamp, 0.0
            self._axes = level_axes(up / np.linalg.norm(up))
        elif time <= self._time:  # Nothing tells these frames apart.
            self._start -= round((self._time + _PERIOD - time) * 1e9)
            time = self._time + _PERIOD
        step, self._time, self._frames = time - self._time, time, self._frames + 1
        answers = frame.object_predictions
        if self._table is not None:
            is_recent = (
                time - self._table.outlines.times[:, -1] <= self.patience + min(step, 1) + 1e-6
            )
            table = _rows(self._table, is_recent)
            table.variances[:] += np.eye(2) * _ACCELERATION**2 * _PERIOD * step
            table.votes[:] *= np.exp(-step / _LABEL_MEMORY)
            if answers and answers[0].classes != self._classes:
                table = table._replace(
                    votes=np.zeros((len(table.ids), len(answers[0].classes) + 1))
                )
            self._table = table
        self._classes = answers[0].classes if answers else self._classes

    def _sighted(self, frame: Frame, count: int, to_world: Array) -> tuple[Array, Array, _Table]:
        """The numbers of the M objects to follow, their boxes' (M, 2, 2) axes, and new tracks."""
        boxes, measured = frame.result(SEEN_BOXES), frame.result(OBJECT_SURROUNDINGS)
        assert boxes is not None and measured is not None
        indices, counts = group_samples(frame.attrs["object"].int(), count, _SAMPLES)
        rows = np.flatnonzero(counts.cpu().numpy())[:MAX_TRACKS]
        linear, context, m = to_world[:, :3], measured.cpu().numpy()[rows], len(rows)
        centers, heights = boxes.center.numpy()[rows], boxes.size.numpy()[rows, 2:]
        points = (
            frame.points.index_select(0, indices.flatten()).view(count, -1, 3).cpu().numpy()[rows]
        )
        offsets = (linear @ (points - centers[:, None]).mT).astype(np.float32)
        # The ground round its foot moves with the sensor, so those points give way to a middle one.
        is_low = offsets[:, 2] + heights / 2 + context[
            :, around.CLEARANCE, None
        ] < 0.12 * heights.clip(0, 2)
        offsets = np.where(is_low[:, None], offsets.mean(axis=2, keepdims=True), offsets)[:, :2]
        middles = centers @ linear.T + to_world[:, 3]
        rays = _unit((centers - frame.sensor.viewpoint) @ linear[:2].T)
        hidden, continued = (context[:, n : n + 2] for n in (around.HIDDEN, around.CONTINUED))
        latest = np.full(m, self._time), middles[:, :2], offsets, rays, hidden + continued / 2
        outlines = Outlines(*(x[:, None].repeat(_SIGHTINGS, axis=1) for x in latest))
        outlines.times[:, :-1] = -np.inf

        votes = np.zeros((m, len(self._classes) + 1))
        if frame.object_predictions is not None:
            # A near and whole view says more than a glimpse.
            says = counts.cpu().numpy()[rows].clip(max=400) ** 0.5 * (1 - 0.6 * hidden.max(axis=1))
            votes = evidence.votes_of(frame.object_predictions)[rows] * says[:, None]
        along = _unit(boxes.rotation.numpy()[rows, :, 0] @ linear[:2].T)
        table = _Table(
            outlines,
            levels=middles[:, 2:] + heights * (-0.5, 0.5),
            ids=np.full(m, -1),
            births=np.full(m, self._frames),
            velocities=np.zeros((m, 2)),
            variances=np.tile(np.eye(2) * _ANY_SPEED**2, (m, 1, 1)),
            motion=np.zeros(m),
            votes=votes,
            boxes=np.zeros((m, SUMS)),
        )
        return rows, np.stack([along, along[:, ::-1] * (-1, 1)], axis=1), table

    def _followed(self, seen: _Table, axes: Array) -> _Table:
        """Continue or begin a track for each sighting, and give their rows of the new table."""
        old = self._table or _rows(seen, slice(0))
        matches = self._matches(seen, axes, old)
        found = np.flatnonzero(matches >= 0)
        known, new = _rows(old, matches[found]), _rows(seen, found)
        pairs = zip(known.outlines, new.outlines, strict=True)
        outlines = Outlines(*(np.concatenate([a[:, 1:], b[:, -1:]], axis=1) for a, b in pairs))
        velocities, variances = updated_velocity(
            outlines, axes[found], known.velocities, known.variances
        )
        speeds, doubts = np.hypot(*velocities.T), np.sqrt(variances[:, 0, 0] + variances[:, 1, 1])
        moves, rests = speeds > _STILL + 3 * doubts, speeds < _STILL
        steps = np.minimum(outlines.times[:, -1] - outlines.times[:, -2], _PROOF / 2)
        motion = np.where(moves, known.motion.clip(-_PROOF) + steps, known.motion - steps * rests)
        continued = known._replace(
            outlines=outlines,
            levels=new.levels,
            velocities=velocities,
            variances=variances,
            motion=motion.clip(-2 * _PROOF, 10 * _PROOF),
            votes=known.votes + new.votes,
        )
        fresh = np.flatnonzero(matches < 0)
        seen.ids[fresh] = self._next_id + np.arange(len(fresh))
        self._next_id += len(fresh)
        # Those out of sight stay, the most lately seen first, as far as there is room.
        missed = np.delete(np.arange(len(old.ids)), matches[found])[: MAX_TRACKS - len(matches)]
        order = np.argsort(np.concatenate([found, fresh]))
        current = _rows(_joined(continued, _rows(seen, fresh)), order)
        self._table = _joined(current, _rows(old, missed))
        return _rows(self._table, slice(len(matches)))

    def _matches(self, seen: _Table, axes: Array, old: _Table) -> Array:
        waits = self._time - old.outlines.times[:, -1]
        expected = old.outlines.middles[:, -1] + old.velocities * waits[:, None]
        spreads = (old.variances[:, 0, 0] + old.variances[:, 1, 1]) / 2 * waits**2
        middles = seen.outlines.middles[:, -1]

        def cost(rows: Array, tracks: Array) -> Array:
            turn = axes[rows].astype(np.float32)
            now, then = (
                turn @ table.outlines.offsets[some, -1, :, ::2]
                for table, some in ((seen, rows), (old, tracks))
            )
            shifts = np.einsum("pij,pj->pi", axes[rows], middles[rows] - expected[tracks])
            (low, high), (was_low, was_high) = (
                (
                    np.column_stack([x.min(axis=2) + shift, z[:, 0]]),
                    np.column_stack([x.max(axis=2) + shift, z[:, 1]]),
                )
                for x, shift, z in ((now, shifts, seen.levels[rows]), (then, 0, old.levels[tracks]))
            )
            # A part of a thing has not moved while it lies within the whole.
            gaps = np.maximum(np.minimum(low - was_low, high - was_high), 0)
            gaps += np.maximum(np.minimum(was_low - low, was_high - high), 0)
            lengths, was_lengths = high - low, was_high - was_low
            least = np.minimum(lengths, was_lengths)
            slack = (0.1 + 0.15 * least.clip(max=3)) ** 2
            variances = slack + spreads[tracks, None] * (1, 1, 0.02)
            surprise = (gaps**2 / variances).sum(axis=1)
            unlike = np.log((lengths + 0.4) / (was_lengths + 0.4)) ** 2
            surprise += 3 * unlike.sum(axis=1)
            vagueness = np.log(variances / slack).sum(axis=1) / 2
            seniority = np.log1p((self._frames - old.births[tracks]).clip(max=20))
            return np.where(surprise < 11, surprise + vagueness - seniority, np.inf)

        return associate(
            np.pad(middles, ((0, 0), (0, 1))), np.pad(expected, ((0, 0), (0, 1))), cost
        )

    def _relabelled(
        self, frame: Frame, rows: Array, tracks: _Table, speeds: Array
    ) -> tuple[Frame, Array]:
        """Give the objects their tracks' labels. Also mask those that may be moving."""
        # Against a sensor that may itself move, motion says nothing.
        motion = tracks.motion / _PROOF * (frame.pose is not None)
        # The lit stretch of a wall travels with the sensor, so a long thing has to move for longer.
        is_long = np.ptp(tracks.outlines.offsets[:, -1], axis=2).max(axis=1) > _LONG
        motion[is_long] = np.minimum(motion[is_long], (motion[is_long] - 2).clip(0))
        votes = evidence.weighed_by_motion(
            tracks.votes, self._classes, speeds, motion.clip(0, 1), (-motion).clip(0, 1)
        )
        firm, answers = (
            evidence.predictions_of(votes, self._classes),
            list(frame.object_predictions or ()),
        )
        for row, answer in zip(rows.tolist(), firm, strict=True):
            answers[row] = Prediction(
                answer.label, answer.probabilities, answer.classes, answers[row].novelty
            )
        # The pieces of a scene slide as the view changes, so all but road users have to prove it.
        is_mobile = np.array([answer.label in evidence.ROAD_USERS for answer in firm])
        mobility = is_mobile | (motion > 0.99) | (frame.pose is None)
        return completed(frame.replace(object_predictions=tuple(answers))), mobility


def _unit(vectors: Array) -> Array:
    lengths = np.hypot(*vectors.T)[:, None]
    return np.where(lengths > 0, vectors, (1, 0)) / np.where(lengths > 0, lengths, 1)


def _rows(table: Any, rows: Array | slice) -> Any:
    """Take rows of a table, and of the tables in it."""
    return type(table)(*(_rows(x, rows) if isinstance(x, tuple) else x[rows] for x in table))


def _joined(first: Any, second: Any) -> Any:
    """Put the rows of one table after another's."""
    pairs = zip(first, second, strict=True)
    return type(first)(
        *(_joined(*x) if isinstance(x[0], tuple) else np.concatenate(x) for x in pairs)
    )
