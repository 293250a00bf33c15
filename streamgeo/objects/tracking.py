"""Following objects from frame to frame."""

from typing import Any, NamedTuple

import numpy as np
import torch

from streamgeo.core import options
from streamgeo.core.defaults import usual_defaults
from streamgeo.core.errors import InputError
from streamgeo.core.frame import Frame
from streamgeo.core.obstacles import Tracks
from streamgeo.core.results import OBJECT_SURROUNDINGS, SEEN_BOXES
from streamgeo.core.tensors import Array
from streamgeo.core.threads import serial_torch
from streamgeo.geometry.placement import level_axes
from streamgeo.geometry.splitting import surroundings as around
from streamgeo.geometry.splitting.api import members_of, object_count, with_boxes
from streamgeo.kernels.outlines import group_samples
from streamgeo.objects import evidence
from streamgeo.objects.association import associate
from streamgeo.objects.completion import with_labels
from streamgeo.objects.displacement import Views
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
# Metres for a long thing; metres a second for one that may be standing still, and surely is.
_LONG, _STILL, _CREEP = 6.0, 0.4, 0.02
# Fractions of a thing that free space shows to have moved, and the seconds in which that fades.
_SOME, _PART, _MOST, _TRUST = 0.05, 0.2, 0.5, 1.0
# The height, as a fraction of its length, below which a thing is no more than a line.
_FLAT = 0.08
# Metres by which a pose may be off while odometry is lost.
_ADRIFT = 0.5


class _Table(NamedTuple):
    """A row for each track, with places and directions in the level world.

    Attributes:
        outlines: Its latest sightings.
        is_comparable: (T,) whether the next sighting can show how far it has moved from those.
        levels: (T, 2) the lowest and the highest point, last time.
        births: (T,) the number of the frame in which it began.
        motion: (T,) seconds for which it has moved, or if negative rested.
        displaced: (T,) the greatest fraction of it that free space has lately shown to have moved.
        votes: (T, C + 1) the weighted sum of its answers.
        boxes: (T, `SUMS`) what `firmed` keeps of a vehicle's boxes.
    """

    outlines: Outlines
    is_comparable: Array
    levels: Array
    ids: Array
    births: Array
    velocities: Array
    variances: Array
    motion: Array
    displaced: Array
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
        self._views = Views()
        # Whether odometry is lost, and whether it is or was so in the frame before.
        self._is_lost = self._is_adrift = False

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
        if (count := object_count(frame)) == 0 or not members_of(frame).sizes.any():
            return frame
        frame = with_boxes(frame, count)
        to_world = self._axes @ pose[:3]
        rows, points, axes, seen = self._sighted(frame, to_world)
        tracks = self._followed(seen, axes)

        speeds = np.hypot(*tracks.velocities.T)
        # Most things stand still, so a speed counts only as far as it stands out of its doubt.
        doubts = tracks.variances[:, 0, 0] + tracks.variances[:, 1, 1]
        believed = speeds**4 / (speeds**4 + (4 * doubts) ** 2)
        # Against a sensor that may itself move, motion says nothing of what a thing is.
        motion, is_mobile = np.zeros(len(rows)), np.ones(len(rows), bool)
        displaced = None
        if frame.pose is not None:
            displaced = self._displaced(frame, tracks, points, believed * speeds > _CREEP)
            motion, is_mobile = _proven_motion(tracks, displaced)
        if frame.object_predictions is not None:
            frame, labels = self._relabelled(frame, rows, tracks.votes, speeds, motion)
            resting = (motion < 0) & (speeds < _STILL) & (not self._is_adrift)
            frame = firmed(frame, rows, tracks.boxes, resting, to_world)
            # The pieces of a scene slide as the view changes, so only road users need little proof.
            is_user = np.array([label in evidence.ROAD_USERS for label in labels], bool)
            is_fixed = np.array([label in evidence.FIXTURES for label in labels], bool)
            is_mobile |= is_user if displaced is None else is_user & (displaced > _SOME)
            believed *= is_mobile & ~(is_fixed & (frame.pose is not None))
        elif displaced is not None:
            believed *= is_mobile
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
        status = frame.odometry
        setting = frame.clock, is_timed, frame.pose is None, status.restarts if status else 0
        is_lost = status is not None and status.lost
        self._is_lost, self._is_adrift = is_lost, is_lost or self._is_lost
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
        if self._table is None or self._is_adrift:
            self._views = Views()
        if self._table is not None:
            is_recent = (
                time - self._table.outlines.times[:, -1] <= self.patience + min(step, 1) + 1e-6
            )
            table = _rows(self._table, is_recent)
            table.votes[:] *= np.exp(-step / _LABEL_MEMORY)
            if self._is_adrift:
                # Places under a guessed pose cannot be compared with others, so velocities coast.
                table.is_comparable[:] = False
            else:
                table.variances[:] += np.eye(2) * _ACCELERATION**2 * _PERIOD * step
                table.displaced[:] *= np.exp(-step / _TRUST)
            if answers and answers[0].classes != self._classes:
                table = table._replace(
                    votes=np.zeros((len(table.ids), len(answers[0].classes) + 1))
                )
            self._table = table
        self._classes = answers[0].classes if answers else self._classes

    def _sighted(self, frame: Frame, to_world: Array) -> tuple[Array, Array, Array, _Table]:
        """Give M objects' numbers, (M, S, 3) points, boxes' (M, 2, 2) axes, and new tracks."""
        boxes, measured = frame.result(SEEN_BOXES), frame.result(OBJECT_SURROUNDINGS)
        assert boxes is not None and measured is not None
        members = members_of(frame)
        indices, counts = group_samples(*members, _SAMPLES), members.sizes
        rows = np.flatnonzero(counts.cpu().numpy())[:MAX_TRACKS]
        linear, context, m = to_world[:, :3], measured.cpu().numpy()[rows], len(rows)
        centers, heights = boxes.center.numpy()[rows], boxes.size.numpy()[rows, 2:]
        points = (
            frame.points.index_select(0, indices.flatten())
            .view(-1, _SAMPLES, 3)
            .cpu()
            .numpy()[rows]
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
            is_comparable=np.ones(m, bool),
            levels=middles[:, 2:] + heights * (-0.5, 0.5),
            ids=np.full(m, -1),
            births=np.full(m, self._frames),
            velocities=np.zeros((m, 2)),
            variances=np.tile(np.eye(2) * _ANY_SPEED**2, (m, 1, 1)),
            motion=np.zeros(m),
            displaced=np.zeros(m),
            votes=votes,
            boxes=np.zeros((m, SUMS)),
        )
        return rows, points, np.stack([along, along[:, ::-1] * (-1, 1)], axis=1), table

    def _followed(self, seen: _Table, axes: Array) -> _Table:
        """Continue or begin a track for each sighting, and give their rows of the new table."""
        old = self._table or _rows(seen, slice(0))
        matches = self._matches(seen, axes, old)
        found = np.flatnonzero(matches >= 0)
        known = _rows(old, matches[found])
        outlines = known.outlines
        for kept, latest in zip(outlines, seen.outlines, strict=True):
            kept[:, :-1], kept[:, -1] = kept[:, 1:], latest[found, -1]
        outlines.times[~known.is_comparable, :-1] = -np.inf
        velocities, variances = updated_velocity(
            outlines, axes[found], known.velocities, known.variances
        )
        speeds, doubts = np.hypot(*velocities.T), np.sqrt(variances[:, 0, 0] + variances[:, 1, 1])
        moves, rests = speeds > _STILL + 3 * doubts, speeds < _STILL
        steps = np.minimum(outlines.times[:, -1] - outlines.times[:, -2], _PROOF / 2)
        steps *= known.is_comparable
        motion = np.where(moves, known.motion.clip(-_PROOF) + steps, known.motion - steps * rests)
        continued = known._replace(
            is_comparable=seen.is_comparable[found],
            levels=seen.levels[found],
            velocities=velocities,
            variances=variances,
            motion=motion.clip(-2 * _PROOF, 10 * _PROOF),
            votes=known.votes + seen.votes[found],
        )
        fresh = np.flatnonzero(matches < 0)
        seen.ids[fresh] = self._next_id + np.arange(len(fresh))
        self._next_id += len(fresh)
        # Those out of sight stay, the most lately seen first, as far as there is room.
        missed = np.delete(np.arange(len(old.ids)), matches[found])[: MAX_TRACKS - len(matches)]
        _put(seen, found, continued)
        self._table = _joined(seen, _rows(old, missed))
        return _rows(self._table, slice(len(matches)))

    def _matches(self, seen: _Table, axes: Array, old: _Table) -> Array:
        waits = self._time - old.outlines.times[:, -1]
        expected = old.outlines.middles[:, -1] + old.velocities * waits[:, None]
        spreads = (old.variances[:, 0, 0] + old.variances[:, 1, 1]) / 2 * waits**2
        spreads += _ADRIFT**2 * ~old.is_comparable
        middles = seen.outlines.middles[:, -1]

        def cost(rows: Array, tracks: Array) -> Array:
            turn = axes[rows].astype(np.float32)
            now, then = (
                # With the samples outermost, over which NumPy then reduces several times as fast.
                (turn @ table.outlines.offsets[:, -1, :, ::2][some]).transpose(2, 0, 1).copy()
                for table, some in ((seen, rows), (old, tracks))
            )
            shifts = np.einsum("pij,pj->pi", axes[rows], middles[rows] - expected[tracks])
            (low, high), (was_low, was_high) = (
                (
                    np.column_stack([x.min(axis=0) + shift, z[:, 0]]),
                    np.column_stack([x.max(axis=0) + shift, z[:, 1]]),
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

        return associate(middles @ np.eye(2, 3), expected @ np.eye(2, 3), cost)

    def _displaced(self, frame: Frame, tracks: _Table, points: Array, asked: Array) -> Array | None:
        """Update `tracks.displaced` and give it; None if the frame is no sensor's view."""
        found = self._views.displaced(frame, self._time, tracks.ids, points[:, ::2], asked)
        return found if found is None else np.maximum(tracks.displaced, found, out=tracks.displaced)

    def _relabelled(
        self, frame: Frame, rows: Array, votes: Array, speeds: Array, motion: Array
    ) -> tuple[Frame, list[str | None]]:
        """Give the objects `rows` their tracks' labels, and list those."""
        votes = evidence.weighed_by_motion(
            votes, self._classes, speeds, motion.clip(0, 1), (-motion).clip(0, 1)
        )
        answers, numbers = list(frame.object_predictions or ()), rows.tolist()
        firm = evidence.predictions_of(votes, self._classes, [answers[n].novelty for n in numbers])
        for number, answer in zip(numbers, firm, strict=True):
            answers[number] = answer
        return with_labels(frame, answers), [answer.label for answer in firm]


def _proven_motion(tracks: _Table, displaced: Array | None) -> tuple[Array, Array]:
    """Say how sure it is that each moves, to 1, or rests, to -1; and mask those shown to move."""
    motion, heights = tracks.motion / _PROOF, tracks.levels[:, 1] - tracks.levels[:, 0]
    some, lengths = np.flatnonzero((motion > 0) | (tracks.displaced > 0)), np.zeros_like(motion)
    lengths[some] = np.ptp(tracks.outlines.offsets[some, -1], axis=2).max(axis=1)
    # The lit stretch of a wall travels with the sensor, so a long thing has to move for longer.
    motion = np.minimum(motion, (motion - 2 * (lengths > _LONG)).clip(0))
    if displaced is None:
        return motion, motion > 0.99
    # One beam's line on a bank comes and goes as the ground takes it or leaves it.
    displaced = displaced * (heights > _FLAT * lengths.clip(max=_LONG))
    motion = np.where(displaced > _PART, motion, motion.clip(max=0))
    is_settled = np.isfinite(tracks.outlines.times[:, 0]) & (lengths <= _LONG)
    return motion, (motion > 0.99) | (is_settled & (displaced > _MOST))


def _unit(vectors: Array) -> Array:
    lengths = np.hypot(*vectors.T)[:, None]
    return np.where(lengths > 0, vectors, (1, 0)) / np.where(lengths > 0, lengths, 1)


def _rows(table: Any, rows: Array | slice) -> Any:
    """Take rows of a table, and of the tables in it."""
    return type(table)(*(_rows(x, rows) if isinstance(x, tuple) else x[rows] for x in table))


def _put(table: Any, rows: Array, values: Any) -> None:
    """Overwrite rows of a table with another's."""
    for column, new in zip(table, values, strict=True):
        if isinstance(column, tuple):
            _put(column, rows, new)
        else:
            column[rows] = new


def _joined(first: Any, second: Any) -> Any:
    """Put the rows of one table after another's."""
    pairs = zip(first, second, strict=True)
    return type(first)(
        *(_joined(*x) if isinstance(x[0], tuple) else np.concatenate(x) for x in pairs)
    )
