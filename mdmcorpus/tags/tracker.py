"""Finding a rigid set of tags in one picture: with the detector, or from a pose that is nearly right."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import pose_of
from mdmcorpus.geometry.squares import body_pose, corners_of, moved, square_poses
from mdmcorpus.tags import edges as e
from mdmcorpus.tags import solver
from mdmcorpus.tags.detect import detect
from mdmcorpus.tags.family import tag_edges
from mdmcorpus.tags.solver import Verdict

STILL = np.zeros(6)
CARRIED = np.array(
    [1, 1, 1, 0, 0, 1.3]
)  # what of a tag's state holds in the next frame: its biases and, roughly, its noise
FEWEST_EDGES = 16  # that a tag must show to be used
PROOF = 18  # edges of the codes that must agree; on a wrong tag, as many are reversed as agree
SETTLED = 0.08  # of half a cell: if a fit moves the edges less, they were looked for in the right places
CLEARLY_BETTER = 25  # in log likelihood
WORST_ROTATION_SD = 1.0  # degrees


@dataclass(frozen=True)
class TagSet:
    """Tags that move as one body."""

    family: str
    tags: np.ndarray
    sizes: np.ndarray
    body_from_tag: np.ndarray  # (n, 4, 4)
    position_sd: np.ndarray

    @classmethod
    def from_rows(cls, family: str, rows: Any) -> "TagSet":
        sizes, sd = (np.array(rows[name], dtype=float) for name in ("size", "position_sd"))
        return cls(family, rows["tag"].to_numpy(), sizes, pose_of(rows).as_matrix(), np.nan_to_num(sd))

    @cached_property
    def corners(self) -> np.ndarray:
        return corners_of(self.body_from_tag, self.sizes)

    @cached_property
    def edges(self) -> np.ndarray:
        """Rows of: the tag's position here; the point; half a cell to white; half a cell along; the tag's normal;
        and the last three columns of `tag_edges`."""
        parts = []
        for index, (tag, size, pose) in enumerate(zip(self.tags, self.sizes, self.body_from_tag)):
            own, axes = tag_edges(self.family, int(tag)), size * pose[:3, :2].T
            vectors = own[:, :2] @ axes + pose[:3, 3], own[:, 2:4] @ axes, own[:, [3, 2]] @ axes
            parts.append(
                np.column_stack([np.full(len(own), index), *vectors, np.tile(pose[:3, 2], (len(own), 1)), own[:, 4:]])
            )
        return np.concatenate(parts)

    @cached_property
    def most_in_a_plane(self) -> int:
        """No more tags than this face nearly one way."""
        normals = self.body_from_tag[:, :3, 2]
        return max(2, int((normals @ normals.T > 0.93).sum(1).max()))

    @cached_property
    def proof(self) -> float:
        """A family with short codes has fewer edges than `PROOF` to offer: then nearly all of one tag's must agree."""
        return min(PROOF, 0.9 * np.median(np.bincount(self.edges[:, 0].astype(int), self.edges[:, 15])))


@dataclass
class Fit:
    """`camera_from_body`, and the measurements that it rests on."""

    pose: np.ndarray
    edges: np.ndarray
    state: np.ndarray
    velocity: np.ndarray  # that the edges were corrected for
    covariance: np.ndarray = field(init=False)
    misses: np.ndarray = field(init=False)
    verdict: Verdict = field(init=False)
    ambiguous: bool = False  # whether the mirrored pose fits about as well

    @property
    def tags(self) -> np.ndarray:
        """Positions in the tag set."""
        return np.flatnonzero(np.bincount(self.edges[:, e.TAG].astype(int)))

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
        seen = [index for index, tag in enumerate(self.body.tags) if tag in found]
        if not seen:
            return None
        rays, sizes = self.lens.rays(np.array([found[self.body.tags[index]] for index in seen])), self.body.sizes[seen]
        singles = np.array([square_poses(own, size) for own, size in zip(rays, sizes)])
        return self.refine(image, body_pose(rays, singles, self.body.body_from_tag[seen], sizes))

    def follow(
        self, image: np.ndarray, pose: np.ndarray, velocity: np.ndarray = STILL, previous: Fit | None = None
    ) -> Fit | None:
        """`refine`; and if the body is further than half a cell from where it was expected, a search around there."""
        if fit := (previous and self.refine(image, pose, velocity, previous)) or self.refine(image, pose, velocity):
            return fit
        edges, halves = e.expect(self.body.edges, self.lens.packed, pose, velocity, 5)
        if not len(edges):
            return None
        shift = e.best_shift(image, edges, halves, np.median(np.hypot(halves[:, 0], halves[:, 1])), 7)
        centre = moved(pose, edges[:, e.X : e.Z + 1]).mean(0)
        shifted = pose.copy()
        shifted[:3, 3] += self.lens.rays(self.lens.project(centre) + shift) * centre[2] - centre
        return self.refine(image, shifted, velocity) if any(shift) else None

    def refine(
        self, image: np.ndarray, pose: np.ndarray, velocity: np.ndarray = STILL, previous: Fit | None = None
    ) -> Fit | None:
        """The pose near this one that fits the picture. None unless it settles, and the tags' codes bear it out.

        Given a fit `previous` it, such as the last frame's, the rough passes are skipped.
        """
        state = (
            np.zeros((len(self.body.tags), solver.STATE))
            if previous is None
            else np.minimum(previous.state * CARRIED, 1)
        )
        fit = Fit(pose.copy(), np.empty(0), state, velocity)
        for attempt in range(2 if previous else 0, 6):
            fine = attempt > 0
            edges, halves = e.expect(self.body.edges, self.lens.packed, fit.pose, velocity, 1 if fine else 3)
            e.find_edges(image, edges, halves, fine)
            fit.edges, against = e.usable(
                edges, len(state), FEWEST_EDGES / (1 if fine else 3), 0.1 if attempt > 1 else 0.3
            )
            if not len(fit.edges):
                return None
            if attempt < 2:
                state[:, solver.NOISE] = fit.edges[:, e.HALF_CELL].mean() * (0.08 if fine else 0.3)
            verdict = self.solve(fit, rounds=2 if previous else 3).verdict
            if attempt > 1 and verdict.travel < SETTLED:
                proven = verdict.agreeing_in_codes - 3 * against >= self.body.proof and verdict.agreeing_share > 0.7
                return self.unflipped(fit) if proven else None
        return None

    def solve(self, fit: Fit, rounds: int) -> Fit:
        fit.covariance, fit.misses, fit.verdict = solver.solve(
            fit.edges, self.lens.packed, self.body.position_sd, rounds, fit.pose, fit.state
        )
        return fit

    def with_velocity(self, fit: Fit, velocity: np.ndarray) -> Fit:
        """The same fit, corrected for the rolling shutter with a better velocity."""
        e.unroll(fit.edges, fit.pose, velocity - fit.velocity)
        fit.velocity = velocity
        return self.solve(fit, rounds=1)

    def unflipped(self, fit: Fit) -> Fit:
        """Tags that lie nearly in one plane look much the same tilted either way from the line of sight. Try both."""
        if fit.verdict.n_tags > self.body.most_in_a_plane:
            return fit
        own = self.body.body_from_tag[fit.tags]
        normal = own[:, :3, 2].mean(0)
        if len(own) > 2 and normal @ normal < 0.97:
            return fit
        centre = fit.pose[:3, :3] @ own[:, :3, 3].mean(0) + fit.pose[:3, 3]
        axis = np.cross(fit.pose[:3, :3] @ normal, -centre) / (np.linalg.norm(centre) * np.linalg.norm(normal))
        sine = np.linalg.norm(axis) + 1e-12
        turn = cv2.Rodrigues(axis / sine * 2 * math.asin(min(sine, 1)))[0]
        pose = fit.pose.copy()
        pose[:3, :3], pose[:3, 3] = turn @ pose[:3, :3], turn @ (pose[:3, 3] - centre) + centre
        other = Fit(pose, fit.edges, fit.state.copy(), fit.velocity)
        other.state[:, solver.NOISE] *= 2
        self.solve(fit, rounds=3), self.solve(other, rounds=8)
        apart = math.degrees(np.linalg.norm(cv2.Rodrigues(other.pose[:3, :3] @ fit.pose[:3, :3].T)[0]))
        if not apart > 2 * fit.rotation_sd:
            return fit
        noise = np.median(np.abs(fit.misses)) + solver.LEAST_NOISE
        costs = [2.5 * np.log1p((one.misses / (3 * noise)) ** 2).sum() for one in (fit, other)]
        better = fit if costs[0] <= costs[1] else other
        better.ambiguous = abs(costs[0] - costs[1]) < CLEARLY_BETTER
        return better
