"""Making one surface of the face from many depth frames, which the cap's pose lines up."""

import numpy as np

from mdmcorpus.geometry.pose import Pose
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.label.face.clouds import HeadClouds
from mdmcorpus.label.face.landmarks import EYES_FROM_NOSE, face_only, is_frontal_face, nose_tip
from mdmcorpus.label.face.placement import Placement, cap_from_face_at
from mdmcorpus.label.face.slips import FEWEST_FRAMES
from mdmcorpus.label.face.timeline import Timeline, thinned

# All values here are rules of thumb.
FUSED_FRAMES = 200
FIRST_FRAMES = 50  # consecutive sampled frames that give the first surface
FIRST_STARTS = (4 / 8, 2 / 8, 6 / 8, 0, 7 / 8)  # shares of the session at which those are tried, in this order
HALF_DEPTH = 0.09  # metres before and behind the face's origin, within which points are fused


def first_face(clouds: HeadClouds, timeline: Timeline, eye_offset: np.ndarray) -> tuple[Surface, Pose] | None:
    """A first surface and its `cap_from_face`, from so short a time that the cap is unlikely to have slipped.

    The search starts with the eyes at `eye_offset` in the cap's frame, and the face looking ahead in the usual pose.
    """
    cap_from_guess = Pose.from_rotation(timeline.usual_cap_rotation.inv()) * Pose.from_translation(eye_offset)
    sampled = timeline.sample_frames()
    frontal = sampled[timeline.is_frontal(sampled)]
    for share in FIRST_STARTS:
        frames = frontal[int(share * len(frontal)) :][:FIRST_FRAMES]
        if len(frames) < FEWEST_FRAMES:
            continue
        head = _fuse_head(clouds, timeline, frames, [Placement.assumed(cap_from_guess)])
        nose = nose_tip(head)
        if nose is None:
            continue
        guess_from_face = Pose.from_translation(nose + EYES_FROM_NOSE)
        surface = face_only(head.moved(guess_from_face.inv()))
        if is_frontal_face(surface):
            return surface, cap_from_guess * guess_from_face
    return None


def fuse_face(clouds: HeadClouds, timeline: Timeline, frames: np.ndarray, placements: list[Placement]) -> Surface:
    """The face from some of (n,) frames, over which the cap's placements are known."""
    return face_only(_fuse_head(clouds, timeline, thinned(frames, FUSED_FRAMES), placements))


def _fuse_head(clouds: HeadClouds, timeline: Timeline, frames: np.ndarray, placements: list[Placement]) -> Surface:
    cabin_from_cap = timeline.cabin_from_cap(frames)
    cabin_from_face = cabin_from_cap * cap_from_face_at(placements, timeline.times(frames))
    parts = []
    for row, frame in enumerate(frames):
        parts.append(cabin_from_face[row].inv().apply(clouds.points(frame, cabin_from_cap[row])))
    points = np.concatenate(parts)
    return Surface.fused(points[np.abs(points[:, 0]) < HALF_DEPTH])
