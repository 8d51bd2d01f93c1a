"""How the cap sits on the head over a session, from the face in depth frames.

The face is fused from many frames that the cap's pose lines up. ICP of single frames against that face then
shows where the cap has moved on the head, and how far the depth camera's clock is off.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.pose import Pose, as_step, degrees_between, from_step, stack, usual_rotation
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.label.face import depth_clock
from mdmcorpus.label.face.anatomy import EYES_FROM_NOSE, eye_point, face_only, is_frontal_face, nose_tip
from mdmcorpus.label.face.slips import FEWEST_FRAMES, slip_rows, steady_runs
from mdmcorpus.progress import progress
from mdmcorpus.store.clocks import Stretch

EVEN_FRAMES, TURNING_FRAMES = 1000, 300  # that are read of any session, and more around each slip
FUSED_FRAMES, DENSE_FRAMES = 200, 240
MOST_POINTS = 4000
HEAD_REACH = 0.2  # metres from the middle of the cap
FRONTAL = 30  # degrees from the usual pose
LONGEST_UNSEEN = 20  # seconds without a face, beyond which the cap may have slipped unnoticed
UNSEEN_SD = 2.0  # degrees


class NoFace(Exception):
    pass


class ClockMismatch(Exception):
    pass


class Span(NamedTuple):
    start: float  # session time
    end: float
    cap_from_face: Pose
    n_frames: int
    rotation_sd: float


class Measured(NamedTuple):
    """Depth frames in which the face was found."""

    frames: np.ndarray
    cabin_from_face: Pose
    information: np.ndarray


@dataclass
class FaceFit:
    cloud: Callable[[int], np.ndarray]  # a depth frame's points in the cabin
    device_times: np.ndarray
    clock: Stretch
    cap: Trajectory  # `cabin_from_cap` on session time
    eye_offset: np.ndarray
    kept_time: float | None = None
    surface: Surface = field(init=False)
    spans: list[Span] = field(init=False)
    eye_sd: float = field(init=False)
    _clouds: dict[int, np.ndarray] = field(default_factory=dict)

    def run(self) -> None:
        """In the end the face's origin is between the eyes, and its axes are the cabin's in the driver's usual pose."""
        self._usual = usual_rotation(self.cap.poses.rotation[:: len(self.cap.times) // 5000 + 1])
        self._first = Pose.from_rotation(self._usual.inv()) * Pose.from_translation(self.eye_offset)
        self.spans = [Span(-np.inf, np.inf, self._first, 0, np.nan)]
        self._first_face()
        for attempt in range(4):
            before, seen = self._times(np.array([0, -1])), self._measure(self._sample())
            times, faces = self.device_times[seen.frames], seen.cabin_from_face.rotation
            if not attempt and self.kept_time is None:
                shift = depth_clock.coarse_shift(self.cap, self._times(seen.frames), faces)
                self.clock = self.clock._replace(offset=self.clock.offset + shift)
            self.clock = depth_clock.refined(self.clock, self.cap, times, faces, self.kept_time)
            runs = self._runs(seen)
            self.spans = [self._span(run) for run in runs]
            if attempt and np.abs(self._times(np.array([0, -1])) - before).max() < 0.01:
                break
            self._fuse(np.concatenate([run.frames for run in runs]))
        self._check_clock()
        self._bound_spans(runs)
        self._move_origin()

    def _times(self, frames: np.ndarray) -> np.ndarray:
        return self.clock.offset + self.clock.rate * self.device_times[frames]

    def _sample(self) -> np.ndarray:
        """Frames spread evenly, and the fastest turn in each stretch of the session, which pins the clock."""
        frames = np.arange(len(self.device_times))
        speed = np.linalg.norm(depth_clock.spin(self.cap, self._times(frames)), axis=1)
        frames = frames[np.isfinite(speed)]
        turning = [part[speed[part].argmax()] for part in np.array_split(frames, TURNING_FRAMES) if len(part)]
        return np.union1d(frames[:: len(frames) // EVEN_FRAMES + 1], turning).astype(int)

    def _points(self, frame: int, cap: Pose) -> np.ndarray:
        if frame not in self._clouds:
            points = self.cloud(frame)
            points = points[((points - cap.translation) ** 2).sum(1) < HEAD_REACH**2]
            self._clouds[frame] = points[:: len(points) // MOST_POINTS + 1].astype(np.float32)
        return self._clouds[frame]

    def _expected(self, frames: np.ndarray) -> tuple[Pose, Pose]:
        """`cabin_from_cap` and `cabin_from_face`, by what is known so far."""
        times = self._times(frames)
        caps = self.cap.at(times)[0]
        spans = (np.searchsorted([span.start for span in self.spans], times, side="right") - 1).clip(0)
        return caps, caps * stack(span.cap_from_face for span in self.spans)[spans]

    def _frontal(self, frames: np.ndarray) -> np.ndarray:
        """Which frames have the head near its usual pose, and nearly still."""
        times = self._times(frames)
        slow = np.linalg.norm(depth_clock.spin(self.cap, times), axis=1) < 2 * depth_clock.MOVING
        return slow & (degrees_between(self.cap.at(times)[0].rotation, self._usual) < FRONTAL)

    def _fused(self, frames: np.ndarray) -> Surface:
        caps, faces = self._expected(frames)
        parts = [faces[row].inv().apply(self._points(frame, caps[row])) for row, frame in enumerate(frames)]
        points = np.concatenate(parts)
        return Surface.fused(points[np.abs(points[:, 0]) < 0.09])

    def _fuse(self, frames: np.ndarray) -> None:
        self.surface = face_only(self._fused(frames[:: len(frames) // FUSED_FRAMES + 1]))

    def _first_face(self) -> None:
        """From a short stretch, in which the cap is unlikely to have slipped."""
        frames = self._sample()
        frames = frames[self._frontal(frames)] if len(frames) else frames
        for part in (4, 2, 6, 0, 7):
            some = frames[len(frames) * part // 8 :][:50]
            if len(some) >= FEWEST_FRAMES and (nose := nose_tip(head := self._fused(some))) is not None:
                old_from_new = Pose.from_translation(nose + EYES_FROM_NOSE)
                self.surface = face_only(head.moved(old_from_new.inv()))
                if is_frontal_face(self.surface):
                    self._first = self._first * old_from_new
                    self.spans = [self.spans[0]._replace(cap_from_face=self._first)]
                    return
        raise NoFace

    def _measure(self, frames: np.ndarray) -> Measured:
        """ICP from the expected pose; failing that, from the cap's seat in the last frame that fitted."""
        caps, faces = self._expected(frames)
        enough, fits, last = 0.08 * np.isfinite(self.surface.height).sum(), {}, None
        for row, frame in enumerate(progress(frames, "Fitting the face", len(frames))):
            cap = caps[row]
            points = self._points(frame, cap)
            fit = self.surface.register(points, faces[row].inv())
            if last is not None and (fit.count < 0.8 * last[0].count or fit.rms > 1.3 * last[0].rms):
                other = self.surface.register(points, last[0].surface_from_cloud * last[1] * cap.inv(), reach=0.03)
                fit = max(fit, other, key=lambda fit: fit.count / max(fit.rms, 1e-4))
            if fit.count > min(enough, 200):
                fits[frame], last = fit, (fit, cap)
        if fits:
            counts, errors = np.array([(fit.count, fit.rms) for fit in fits.values()]).T
            good = (counts > 0.5 * np.percentile(counts, 75)) & (errors < 1.5 * np.percentile(errors, 25) + 2e-4)
            fits = {frame: fit for (frame, fit), keep in zip(fits.items(), good) if keep}
        poses = stack(fit.surface_from_cloud for fit in fits.values()).inv()
        return Measured(np.array(list(fits), int), poses, np.array([fit.information for fit in fits.values()]))

    def _steps(self, seen: Measured) -> np.ndarray:
        """Each frame's `cap_from_face`, as a small motion from the first guess."""
        return as_step(self._first.inv() * self.cap.at(self._times(seen.frames))[0].inv() * seen.cabin_from_face)

    def _runs(self, seen: Measured) -> list[Measured]:
        frontal = np.flatnonzero(self._frontal(seen.frames)) if len(seen.frames) else seen.frames
        if len(frontal) < 2 * FEWEST_FRAMES:
            raise NoFace
        return [Measured(*(part[frontal[rows]] for part in seen)) for rows in steady_runs(self._steps(seen)[frontal])]

    def _span(self, run: Measured) -> Span:
        steps = self._steps(run)
        mean = np.median(steps, axis=0)
        for _ in range(3):
            squares = np.einsum("ni,nij,nj->n", steps - mean, run.information, steps - mean)
            weights = run.information / (1 + squares / (2 * np.median(squares) + 1e-9))[:, None, None]
            mean = np.linalg.solve(weights.sum(0), np.einsum("nij,nj->i", weights, steps))
        # Errors follow the head's pose, which lasts: many frames are worth no more than a few.
        scatter = np.degrees(np.median(np.linalg.norm((steps - mean)[:, :3], axis=1)))
        start, end = self._times(run.frames[[0, -1]])
        return Span(start, end, self._first * from_step(mean), len(steps), scatter / np.sqrt(min(len(steps) / 3, 6)))

    def _check_clock(self) -> None:
        """Where the cap says that the head is turned aside, the face must be there too."""
        frames = self._sample()
        turned = degrees_between(self._expected(frames)[0].rotation, self._usual)
        frames = frames[(turned > 12) & (turned < 45)]
        frames = frames[:: len(frames) // 60 + 1]
        if len(frames) >= 10:
            seen = self._measure(frames)
            agreeing = degrees_between(seen.cabin_from_face.rotation, self._expected(seen.frames)[1].rotation) < 4
            if np.sum(agreeing) < 0.3 * len(frames):
                raise ClockMismatch

    def _bound_spans(self, runs: list[Measured]) -> None:
        """Find each slip to the frame, and mark the stretches that no face vouches for."""
        starts, ends = [-np.inf], []
        for index, (before, after) in enumerate(pairwise(runs)):
            frames = np.unique(np.linspace(before.frames[-3], after.frames[2], DENSE_FRAMES).astype(int))
            seen = self._measure(frames[self.cap.at(self._times(frames))[1]])
            sides = [as_step(self._first.inv() * span.cap_from_face) for span in self.spans[index : index + 2]]
            last, first = slip_rows(self._steps(seen), *sides) if len(seen.frames) else (-1, 0)
            times = self._times(np.array([frames[0], *seen.frames, frames[-1]]))
            end, start = times[last + 1], times[first + 1]
            if degrees_between(*(span.cap_from_face.rotation for span in self.spans[index : index + 2])) < 1:
                end = start = (end + start) / 2
            ends.append(end), starts.append(start)  # type: ignore[func-returns-value]
        spans = []
        for span, run, start, end in zip(self.spans, runs, starts, [*ends, np.inf]):
            marks = np.array([max(start, self.cap.times[0]), *self._times(run.frames), min(end, self.cap.times[-1])])
            for row in np.flatnonzero(np.diff(marks) > LONGEST_UNSEEN + 5 * np.median(np.diff(marks))):
                unseen = span._replace(start=marks[row], end=marks[row + 1], n_frames=0, rotation_sd=UNSEEN_SD)
                spans += [span._replace(start=start, end=unseen.start), unseen]
                start = unseen.end
            spans.append(span._replace(start=start, end=end))
        self.spans = [span for span in spans if span.start < span.end]

    def _move_origin(self) -> None:
        frames = np.flatnonzero(self.cap.at(self._times(np.arange(len(self.device_times))))[1])
        eyes, self.eye_sd = eye_point(self.surface)
        usual = usual_rotation(self._expected(frames[:: len(frames) // EVEN_FRAMES + 1])[1].rotation)
        old_from_new = Pose.from_components(eyes, usual.inv())
        self.surface = self.surface.moved(old_from_new.inv())
        self.spans = [span._replace(cap_from_face=span.cap_from_face * old_from_new) for span in self.spans]
