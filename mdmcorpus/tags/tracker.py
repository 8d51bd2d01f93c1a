"""Finding a rigid set of tags in one picture: with the detector, or from a pose that is nearly right.

Poses are (4, 4) `camera_from_body`, and velocities are as in `geometry.vectors`. Pictures should be `prepared`.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.matrices import moved, turn_between
from mdmcorpus.geometry.robust import student_loss
from mdmcorpus.geometry.squares import all_square_poses, body_pose
from mdmcorpus.tags import solver
from mdmcorpus.tags.detect import detect
from mdmcorpus.tags.edges import FIELDS, HALF_CELL, TAG, TO_WHITE_U, TO_WHITE_V, X, Z
from mdmcorpus.tags.measure import best_shift, find_edges, usable_edges
from mdmcorpus.tags.predict import add_shutter_drift, predict_edges
from mdmcorpus.tags.solver import LEAST_NOISE, NOISE, SHIFT_U, SHIFT_V, STATE, Verdict
from mdmcorpus.tags.tagset import TagSet


class Pass(NamedTuple):
    """One turn of predicting the edges, finding them, and fitting the pose to them."""

    stride: int  # every so many edges are used
    fine: bool  # see `find_edges`
    most_reversed: float  # see `usable_edges`
    starting_noise: float | None  # of half a cell; None keeps the noise that was fitted before
    may_finish: bool


STILL = np.zeros(6)  # a velocity
WORST_ROTATION_SD = 1.0  # degrees, of a label

# The rest are rules of thumb. For `refine`:
ROUGH_PASSES = [
    Pass(stride=3, fine=False, most_reversed=0.3, starting_noise=0.3, may_finish=False),
    Pass(stride=1, fine=True, most_reversed=0.3, starting_noise=0.08, may_finish=False),
]
FINAL_PASSES = [Pass(stride=1, fine=True, most_reversed=0.1, starting_noise=None, may_finish=True)] * 4
FRESH_ROUNDS, CARRIED_ROUNDS = 3, 2  # of the solver in each pass, without and with a previous fit
CARRIED = np.ones(STATE)  # how much of a tag's state holds in the next frame: its biases and, roughly, its noise
CARRIED[[SHIFT_U, SHIFT_V]] = 0
CARRIED[NOISE] = 1.3
MOST_CARRIED = 1  # pixels of bias or noise
FEWEST_EDGES = 16  # that a tag must show to be used
SETTLED_TRAVEL = 0.08  # of half a cell: if a fit moves the edges less, they were looked for in the right places
LEAST_AGREEING = 0.7  # of the edges
REVERSED_PENALTY = 3  # a reversed edge in a code cancels this many that agree

# For the search of `follow`:
SEARCH_STRIDE = 5  # every so many edges are used
SEARCH_REACH = 7  # half cells to each side

# For `unflipped`:
FLAT = 0.97  # the squared length of the tags' mean normal, from which on they lie nearly in one plane
UNMIRRORED_ROUNDS, MIRRORED_ROUNDS = 3, 8  # of the solver
MIRRORED_NOISE = 2  # times the fit's, to start with
DISTINCT_SDS = 2  # poses that lie closer than this many `rotation_sd` are the same
LOSS_SCALE = 1.5  # times the median absolute residual, which is about the standard deviation of normal noise
CLEARLY_BETTER = 25  # in log likelihood


@dataclass
class Fit:
    """`camera_from_body`, and the measurements that it rests on. `solver.solve` has the shapes."""

    pose: np.ndarray
    edges: np.ndarray
    state: np.ndarray
    velocity: np.ndarray  # that the edges were corrected for
    covariance: np.ndarray = field(init=False)
    residuals: np.ndarray = field(init=False)
    verdict: Verdict = field(init=False)
    ambiguous: bool = False  # whether the mirrored pose fits about as well

    @property
    def tags(self) -> np.ndarray:
        """Positions in the tag set."""
        return np.flatnonzero(np.bincount(self.edges[:, TAG].astype(int)))

    @property
    def rotation_sd(self) -> float:
        return self.verdict.rotation_sd

    @property
    def is_sure(self) -> bool:
        """Whether the rotation is good enough to be a label."""
        return not self.ambiguous and self.rotation_sd <= WORST_ROTATION_SD


@dataclass(frozen=True)
class Tracker:
    body: TagSet
    lens: Lens

    def find(self, image: np.ndarray, decimation: int) -> Fit | None:
        """Search the whole picture with the detector."""
        return self.from_detections(image, detect(image, self.body.family, decimation))

    def from_detections(self, image: np.ndarray, found: dict[int, np.ndarray]) -> Fit | None:
        """Start from the (4, 2) corners that the detector `found`, by tag number."""
        seen = [index for index, tag in enumerate(self.body.tags) if tag in found]
        if not seen:
            return None
        rays = self.lens.rays(np.array([found[tag] for tag in self.body.tags[seen]]))
        sizes = self.body.sizes[seen]
        return self.refine(image, body_pose(rays, all_square_poses(rays, sizes), self.body.body_from_tag[seen], sizes))

    def follow(
        self, image: np.ndarray, pose: np.ndarray, velocity: np.ndarray = STILL, previous: Fit | None = None
    ) -> Fit | None:
        """`refine`; and if the body is further than half a cell from where it was expected, a search around there."""
        fit = None
        if previous is not None:
            fit = self.refine(image, pose, velocity, previous)
        if fit is None:
            fit = self.refine(image, pose, velocity)
        if fit is None and (shifted := self._shifted_onto_picture(image, pose, velocity)) is not None:
            fit = self.refine(image, shifted, velocity)
        return fit

    def refine(
        self, image: np.ndarray, pose: np.ndarray, velocity: np.ndarray = STILL, previous: Fit | None = None
    ) -> Fit | None:
        """The pose near this one that fits the picture. None unless it settles, and the tags' codes bear it out.

        Given the `previous` fit of a neighbouring frame, the rough passes are skipped.
        """
        tag_count = len(self.body.tags)
        if previous is None:
            state = np.zeros((tag_count, STATE))
            passes = ROUGH_PASSES + FINAL_PASSES
            rounds = FRESH_ROUNDS
        else:
            state = np.minimum(previous.state * CARRIED, MOST_CARRIED)
            passes = FINAL_PASSES
            rounds = CARRIED_ROUNDS
        fit = Fit(pose.copy(), np.empty((0, FIELDS)), state, velocity)
        for this_pass in passes:
            edges, half_cells = predict_edges(self.body.edges, self.lens.packed, fit.pose, velocity, this_pass.stride)
            find_edges(image, edges, half_cells, this_pass.fine)
            fewest = FEWEST_EDGES / this_pass.stride
            fit.edges, reversed_in_codes = usable_edges(edges, tag_count, fewest, this_pass.most_reversed)
            if not len(fit.edges):
                return None
            if this_pass.starting_noise is not None:
                fit.state[:, NOISE] = fit.edges[:, HALF_CELL].mean() * this_pass.starting_noise
            self.solve(fit, rounds)
            if this_pass.may_finish and fit.verdict.travel < SETTLED_TRAVEL:
                return self.unflipped(fit) if self._is_proven(fit.verdict, reversed_in_codes) else None
        return None

    def solve(self, fit: Fit, rounds: int) -> Fit:
        """Improve a fit on the edges that it has, in place."""
        fit.covariance, fit.residuals, fit.verdict = solver.solve(
            fit.edges, self.lens.packed, self.body.position_sd, rounds, fit.pose, fit.state
        )
        return fit

    def with_velocity(self, fit: Fit, velocity: np.ndarray) -> Fit:
        """The same fit, corrected in place for the rolling shutter with a better velocity."""
        add_shutter_drift(fit.edges, fit.pose, velocity - fit.velocity)
        fit.velocity = velocity
        return self.solve(fit, rounds=1)

    def unflipped(self, fit: Fit) -> Fit:
        """Tags that lie nearly in one plane look much the same tilted either way from the line of sight. Try both."""
        if fit.verdict.n_tags > self.body.most_in_a_plane:
            return fit
        body_from_tags = self.body.body_from_tag[fit.tags]
        normal = body_from_tags[:, :3, 2].mean(0)
        if len(body_from_tags) > 2 and normal @ normal < FLAT:
            return fit

        centre = body_from_tags[:, :3, 3].mean(0)
        mirrored = Fit(_mirrored_pose(fit.pose, centre, normal), fit.edges, fit.state.copy(), fit.velocity)
        mirrored.state[:, NOISE] *= MIRRORED_NOISE
        self.solve(fit, UNMIRRORED_ROUNDS)
        self.solve(mirrored, MIRRORED_ROUNDS)
        degrees_apart = math.degrees(np.linalg.norm(turn_between(fit.pose, mirrored.pose)))
        if not degrees_apart > DISTINCT_SDS * fit.rotation_sd:
            return fit

        scale = LOSS_SCALE * (np.median(np.abs(fit.residuals)) + LEAST_NOISE)
        loss = student_loss(fit.residuals, scale).sum()
        mirrored_loss = student_loss(mirrored.residuals, scale).sum()
        better = fit if loss <= mirrored_loss else mirrored
        better.ambiguous = abs(loss - mirrored_loss) < CLEARLY_BETTER
        return better

    def _is_proven(self, verdict: Verdict, reversed_in_codes: float) -> bool:
        evidence = verdict.agreeing_in_codes - REVERSED_PENALTY * reversed_in_codes
        return evidence >= self.body.proving_edges and verdict.agreeing_share > LEAST_AGREEING

    def _shifted_onto_picture(self, image: np.ndarray, pose: np.ndarray, velocity: np.ndarray) -> np.ndarray | None:
        """`pose`, moved sideways to where its edges best match the picture. None if that is where it is."""
        edges, half_cells = predict_edges(self.body.edges, self.lens.packed, pose, velocity, SEARCH_STRIDE)
        if not len(edges):
            return None
        half_cell = np.median(np.hypot(half_cells[:, TO_WHITE_U], half_cells[:, TO_WHITE_V]))
        shift = best_shift(image, edges, half_cells, half_cell, SEARCH_REACH)
        if not any(shift):
            return None
        centre = moved(pose, edges[:, X : Z + 1]).mean(0)
        depth = centre[2]
        shifted = pose.copy()
        shifted[:3, 3] += self.lens.rays(self.lens.project(centre) + shift) * depth - centre
        return shifted


def _mirrored_pose(pose: np.ndarray, centre: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """`pose`, turned about a plane's `centre` until its `normal` lies as far on the other side of the line of sight.

    Both vectors are in the body's frame.
    """
    rotation, translation = pose[:3, :3], pose[:3, 3]
    pivot = rotation @ centre + translation
    axis = np.cross(rotation @ normal, -pivot) / (np.linalg.norm(pivot) * np.linalg.norm(normal))
    sine = float(np.linalg.norm(axis)) + 1e-12
    tilt = math.asin(min(sine, 1))
    turn = cv2.Rodrigues(axis / sine * 2 * tilt)[0]
    mirrored = np.eye(4)
    mirrored[:3, :3] = turn @ rotation
    mirrored[:3, 3] = turn @ (translation - pivot) + pivot
    return mirrored
