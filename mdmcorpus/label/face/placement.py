"""The cap's placement on the head, `cap_from_face`, over the spans of a session in which it stays the same."""

from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.pose import Pose, as_step, from_step, stack
from mdmcorpus.geometry.robust import student_weight
from mdmcorpus.label.face.registration import FacePoses
from mdmcorpus.label.face.timeline import Timeline

# All values here are rules of thumb.
REWEIGHTINGS = 3
LEAST_VARIANCE = 2.5e-10  # keeps the weights finite when all frames agree exactly
# Errors follow the head's pose, which lasts: many frames are worth no more than a few independent ones.
FRAMES_PER_INDEPENDENT, MOST_INDEPENDENT = 3, 6
LONGEST_UNSEEN = 20  # seconds without a face, beyond which the cap may have slipped unnoticed ...
UNSEEN_INTERVALS = 5  # ... on top of so many of the usual intervals between the frames that were read
UNSEEN_SD = 2.0  # degrees that are stated for such a span


class Placement(NamedTuple):
    start: float  # session time
    end: float
    cap_from_face: Pose
    n_frames: int  # depth frames that it rests on
    rotation_sd: float  # degrees

    @classmethod
    def assumed(cls, cap_from_face: Pose) -> "Placement":
        """One that is not measured, and holds for all time."""
        return cls(-np.inf, np.inf, cap_from_face, n_frames=0, rotation_sd=np.nan)


def cap_from_face_at(placements: list[Placement], times: np.ndarray) -> Pose:
    """For each of (n,) session times, the latest placement that has started by then, or else the first."""
    rows = np.searchsorted([placement.start for placement in placements], times, side="right") - 1
    return stack(placement.cap_from_face for placement in placements)[rows.clip(0)]


def placement_steps(faces: FacePoses, timeline: Timeline, nominal: Pose) -> np.ndarray:
    """(n, 6) steps from a `nominal` `cap_from_face` to that of each frame. Unlike poses, they can be averaged."""
    return as_step(nominal.inv() * timeline.cabin_from_cap(faces.frames).inv() * faces.cabin_from_face)


def mean_placement(faces: FacePoses, timeline: Timeline, nominal: Pose) -> Placement:
    """The placement from the first to the last of some frames, between which the cap did not slip."""
    steps = placement_steps(faces, timeline, nominal)
    mean = _robust_mean(steps, faces.information)
    scatter = np.degrees(np.median(np.linalg.norm((steps - mean)[:, :3], axis=1)))
    independent = min(len(steps) / FRAMES_PER_INDEPENDENT, MOST_INDEPENDENT)
    start, end = timeline.times(faces.frames[[0, -1]])
    return Placement(start, end, nominal * from_step(mean), len(steps), scatter / np.sqrt(independent))


def _robust_mean(steps: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The (6,) mean `(Σ w I)⁻¹ Σ w I step` of (n, 6) steps with (n, 6, 6) information I.

    w is the robust weight of a step's Mahalanobis distance from the mean, on a scale that the distances' median sets.
    """
    mean = np.median(steps, axis=0)
    for _ in range(REWEIGHTINGS):
        squared_distances = np.einsum("ni,nij,nj->n", steps - mean, information, steps - mean).clip(0)
        variance = float(np.median(squared_distances)) / 2 + LEAST_VARIANCE
        weighted = information * student_weight(np.sqrt(squared_distances), variance)[:, None, None]
        mean = np.linalg.solve(weighted.sum(axis=0), np.einsum("nij,nj->i", weighted, steps))
    return mean


def split_where_unseen(placement: Placement, seen_times: np.ndarray, cap_times: np.ndarray) -> list[Placement]:
    """A placement in parts, of which those that no face vouches for state `UNSEEN_SD`.

    `seen_times` are when its face was found, and `cap_times` when the cap was tracked. Both are ascending.
    """
    marks = np.array([max(placement.start, cap_times[0]), *seen_times, min(placement.end, cap_times[-1])])
    intervals = np.diff(marks)
    parts = []
    start = placement.start
    for gap in np.flatnonzero(intervals > LONGEST_UNSEEN + UNSEEN_INTERVALS * np.median(intervals)):
        parts.append(placement._replace(start=start, end=marks[gap]))
        parts.append(placement._replace(start=marks[gap], end=marks[gap + 1], n_frames=0, rotation_sd=UNSEEN_SD))
        start = marks[gap + 1]
    parts.append(placement._replace(start=start))
    return [part for part in parts if part.start < part.end]
