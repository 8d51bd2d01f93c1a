"""The face, the cap's placements on the head and the depth camera's clock, fitted together.

Each depends on the others, so they are improved in turn. ICP of single frames against the face shows how far the
clock is off and where the cap has moved on the head. With those known, many frames fuse into a better face.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mdmcorpus.geometry.pose import Pose, as_step, degrees_between, usual_rotation
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.label.face.clouds import HeadClouds, ReadCloud
from mdmcorpus.label.face.depth_clock import coarsely_shifted_clock, refined_clock
from mdmcorpus.label.face.fusion import first_face, fuse_face
from mdmcorpus.label.face.landmarks import eye_point
from mdmcorpus.label.face.placement import (
    Placement,
    cap_from_face_at,
    mean_placement,
    placement_steps,
    split_where_unseen,
)
from mdmcorpus.label.face.registration import FacePoses, register_frames
from mdmcorpus.label.face.slips import FEWEST_FRAMES, slip_rows, steady_runs
from mdmcorpus.label.face.timeline import EVEN_FRAMES, Timeline, thinned
from mdmcorpus.store.clocks import Stretch

# All values here are rules of thumb. The `drivers` and `depth-clock` benchmarks show their effect on simulated drives.
MOST_ROUNDS = 4
SETTLED_CLOCK = 0.01  # seconds; a round that moves no frame's time this far is the last

# Checking the clock on frames in which the head is turned aside.
LEAST_TURN, MOST_TURN = 12, 45  # degrees from the usual pose
FEWEST_CHECKED, MOST_CHECKED = 10, 60  # frames
AGREEING_DEGREES = 4  # between the face's rotation and the one that the cap predicts
LEAST_AGREEING_SHARE = 0.3

# Timing a slip.
SLIP_MARGIN = 3  # sampled frames of the runs on either side, among which it may lie
SLIP_FRAMES = 240  # that are read in between
SMALL_SLIP = 1  # degrees; around a smaller slip, no frame is left without a placement


class NoFace(Exception):
    """The depth frames show no face in front of the cap."""


class ClockMismatch(Exception):
    """The face does not turn when the cap does, so the depth camera's clock is wrong."""


@dataclass(frozen=True)
class FaceFit:
    """The face's origin is between the eyes, and its axes are the cabin's in the driver's usual pose."""

    surface: Surface
    placements: list[Placement]  # in order of time. During a slip there is none
    clock: Stretch  # the depth camera's
    eye_sd: float  # metres: the expected error of the origin


@dataclass(frozen=True)
class _Estimate:
    """All that is believed at one stage of the fit. Each stage takes one and gives a new one."""

    timeline: Timeline
    surface: Surface
    nominal: Pose  # the first `cap_from_face` that was found. The others are handled as steps from it
    placements: list[Placement]

    def cabin_from_face(self, frames: np.ndarray) -> Pose:
        """Where the cap's pose puts the face."""
        return self.timeline.cabin_from_cap(frames) * cap_from_face_at(self.placements, self.timeline.times(frames))

    def register(self, clouds: HeadClouds, frames: np.ndarray) -> FacePoses:
        """Where the depth frames show it."""
        cap_from_face = cap_from_face_at(self.placements, self.timeline.times(frames))
        return register_frames(self.surface, clouds, frames, self.timeline.cabin_from_cap(frames), cap_from_face)


def fit_to_depth(
    read_cloud: ReadCloud,
    device_times: np.ndarray,
    clock: Stretch,
    cap: Trajectory,
    eye_offset: np.ndarray,
    hand_time: float | None = None,
) -> FaceFit:
    """Fit the face in a depth camera's frames to the motion of the cap.

    Args:
        read_cloud: gives a depth frame's points in the cabin.
        device_times: (n,) times of the depth frames.
        clock: the depth camera's, as sync found it.
        cap: `cabin_from_cap` on session time.
        eye_offset: (3,) metres: roughly where the eyes are in the cap's frame.
        hand_time: a device time whose session time a person gave. The clock keeps it.

    Raises:
        NoFace, ClockMismatch
    """
    clouds = HeadClouds(read_cloud)
    timeline = Timeline.of(device_times, clock, cap)
    found = first_face(clouds, timeline, eye_offset)
    if found is None:
        raise NoFace
    surface, cap_from_face = found
    estimate = _Estimate(timeline, surface, cap_from_face, [Placement.assumed(cap_from_face)])

    estimate, runs = _improve_in_turn(estimate, clouds, hand_time)
    _check_clock(estimate, clouds)
    estimate = _extend_placements(estimate, clouds, runs)
    return _centred_on_the_eyes(estimate)


def _improve_in_turn(
    estimate: _Estimate, clouds: HeadClouds, hand_time: float | None
) -> tuple[_Estimate, list[FacePoses]]:
    """A settled estimate, and for each of its placements the run of frames that it rests on."""
    first_and_last = np.array([0, -1])
    for round_number in range(MOST_ROUNDS):
        timeline = estimate.timeline
        times_before = timeline.times(first_and_last)
        faces = estimate.register(clouds, timeline.sample_frames())

        if round_number == 0 and hand_time is None:
            timeline = timeline.with_clock(coarsely_shifted_clock(timeline, faces))
        timeline = timeline.with_clock(refined_clock(timeline, faces, hand_time))

        runs = _runs_without_a_slip(faces, timeline, estimate.nominal)
        placements = [mean_placement(run, timeline, estimate.nominal) for run in runs]
        estimate = replace(estimate, timeline=timeline, placements=placements)

        clock_change = np.abs(timeline.times(first_and_last) - times_before).max()
        if round_number > 0 and clock_change < SETTLED_CLOCK:  # the first round had only the first, rough surface
            break
        steady_frames = np.concatenate([run.frames for run in runs])
        estimate = replace(estimate, surface=fuse_face(clouds, timeline, steady_frames, placements))
    return estimate, runs


def _runs_without_a_slip(faces: FacePoses, timeline: Timeline, nominal: Pose) -> list[FacePoses]:
    """Of frontal frames only, which show the whole face and hardly depend on the clock."""
    frontal = np.flatnonzero(timeline.is_frontal(faces.frames))
    if len(frontal) < 2 * FEWEST_FRAMES:
        raise NoFace
    steps = placement_steps(faces, timeline, nominal)[frontal]
    return [faces.select(frontal[rows]) for rows in steady_runs(steps)]


def _check_clock(estimate: _Estimate, clouds: HeadClouds) -> None:
    """Where the cap says that the head is turned aside, the face must be there too."""
    sampled = estimate.timeline.sample_frames()
    turn = estimate.timeline.degrees_turned(sampled)
    frames = thinned(sampled[(turn > LEAST_TURN) & (turn < MOST_TURN)], MOST_CHECKED)
    if len(frames) < FEWEST_CHECKED:
        return
    faces = estimate.register(clouds, frames)
    misses = degrees_between(faces.cabin_from_face.rotation, estimate.cabin_from_face(faces.frames).rotation)
    if np.sum(misses < AGREEING_DEGREES) < LEAST_AGREEING_SHARE * len(frames):
        raise ClockMismatch


def _extend_placements(estimate: _Estimate, clouds: HeadClouds, runs: list[FacePoses]) -> _Estimate:
    """Let each placement reach to the slips on either side of it, and mark the spans that no face vouches for."""
    starts, ends = [-np.inf], []
    for index, (run_before, run_after) in enumerate(pairwise(runs)):
        between = np.linspace(run_before.frames[-SLIP_MARGIN], run_after.frames[SLIP_MARGIN - 1], SLIP_FRAMES)
        before, after = estimate.placements[index : index + 2]
        slip_start, slip_end = _time_slip(estimate, clouds, np.unique(between.astype(int)), before, after)
        ends.append(slip_start)
        starts.append(slip_end)
    ends.append(np.inf)

    timeline = estimate.timeline
    placements = []
    for placement, run, start, end in zip(estimate.placements, runs, starts, ends):
        extended = placement._replace(start=start, end=end)
        placements += split_where_unseen(extended, timeline.times(run.frames), timeline.cap.times)
    return replace(estimate, placements=placements)


def _time_slip(
    estimate: _Estimate, clouds: HeadClouds, frames: np.ndarray, before: Placement, after: Placement
) -> tuple[float, float]:
    """The session times at which a slip began and ended, to the frame. It lies among (n,) ascending frames."""
    timeline, nominal = estimate.timeline, estimate.nominal
    faces = estimate.register(clouds, timeline.with_known_cap(frames))
    start, end = timeline.times(frames[[0, -1]])
    if len(faces.frames):
        last_before, first_after = slip_rows(
            placement_steps(faces, timeline, nominal),
            before=as_step(nominal.inv() * before.cap_from_face),
            after=as_step(nominal.inv() * after.cap_from_face),
        )
        times = timeline.times(faces.frames)
        if last_before >= 0:
            start = times[last_before]
        if first_after < len(times):
            end = times[first_after]
    if degrees_between(before.cap_from_face.rotation, after.cap_from_face.rotation) < SMALL_SLIP:
        halfway = (start + end) / 2
        return halfway, halfway
    return start, end


def _centred_on_the_eyes(estimate: _Estimate) -> FaceFit:
    """Move the face's frame to where `FaceFit` has it."""
    timeline = estimate.timeline
    frames = thinned(timeline.with_known_cap(timeline.all_frames), EVEN_FRAMES)
    usual = usual_rotation(estimate.cabin_from_face(frames).rotation)
    eyes, eye_sd = eye_point(estimate.surface)
    old_from_new = Pose.from_components(eyes, usual.inv())
    placements = [
        placement._replace(cap_from_face=placement.cap_from_face * old_from_new) for placement in estimate.placements
    ]
    return FaceFit(estimate.surface.moved(old_from_new.inv()), placements, timeline.clock, eye_sd)
