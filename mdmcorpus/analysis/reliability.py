"""How much the cap's rotation depends on which of its tags are seen: section IV-B of the corpus paper."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import combinations
from math import ceil, comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.analysis.paper_pose import paper_poses
from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.pose import ANGLES, FORWARD_FROM_CAMERA, Rotation, angles_of, pose_of, spread
from mdmcorpus.progress import parallel
from mdmcorpus.query.lenses import camera_lens
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.facts import CapFacts
from mdmcorpus.tags import edges as e
from mdmcorpus.tags.solver import NOISE, STATE
from mdmcorpus.tags.tagset import TagSet
from mdmcorpus.tags.tracker import STILL, Fit, Tracker

# These two bound the running time. `standard_error` says what they cost in precision.
MOST_SUBSETS = 16  # of each size in each frame; where there are more, so many are drawn
MOST_FRAMES = 1500  # of a whole corpus
FEWEST_TAGS = 3  # in a frame, since subsets have from 1 to n - 2 of its n tags
# How each subset's fit starts, and how long it runs. Both are rules of thumb.
STARTING_NOISE = 0.3  # pixels
SOLVER_ROUNDS = 6


@dataclass(frozen=True)
class Sample:
    """One frame's measurements of single tags."""

    tracker: Tracker
    pose: np.ndarray  # (4, 4) `camera_from_cap`, as labelled
    edges: list[np.ndarray]  # (edges, e.FIELDS) for each tag
    corners: dict[int, np.ndarray]  # (4, 2) pixels of each tag that the detector found, by position in the tag set
    number: int  # among all samples
    seed: int

    def tracker_poses(self, subsets: np.ndarray) -> np.ndarray:
        """(m, 4, 4) poses for an (m, tags) mask; NaN where labelling would give none.

        Each subset is fitted afresh to its own edges, and to both tilts where it is flat.
        """
        poses = []
        for subset in subsets:
            state = np.zeros((len(self.tracker.body.tags), STATE))
            state[:, NOISE] = STARTING_NOISE
            edges = np.concatenate([self.edges[tag] for tag in np.flatnonzero(subset)])
            fit = Fit(self.pose.copy(), edges, state, STILL)
            fit = self.tracker.unflipped(self.tracker.solve(fit, rounds=SOLVER_ROUNDS))
            poses.append(fit.pose if fit.is_sure else np.full((4, 4), np.nan))
        return np.array(poses)

    def paper_poses(self, subsets: np.ndarray) -> np.ndarray:
        pixels = np.array(list(self.corners.values()))
        return paper_poses(self.tracker.lens, pixels, self.tracker.body.corners[list(self.corners)], subsets)

    def differences(self) -> pd.DataFrame:
        """A row for each estimator and subset: how many degrees its angles lie from those of all tags."""
        parts = [
            self._differences("mdm", len(self.edges), self.tracker_poses),
            self._differences("paper", len(self.corners), self.paper_poses),
        ]
        return pd.concat(parts).assign(frame=self.number)

    def _differences(self, estimator: str, n_tags: int, poses: Callable[[np.ndarray], np.ndarray]) -> pd.DataFrame:
        if n_tags < FEWEST_TAGS:
            return pd.DataFrame()
        rng = np.random.default_rng([self.seed, self.number])
        subsets = np.concatenate([_subsets(n_tags, size, rng) for size in range(1, n_tags - 1)])
        all_tags = np.ones((1, n_tags), bool)
        matrices = poses(np.concatenate([all_tags, subsets]))[:, :3, :3]  # the first is that of all tags
        posed = np.isfinite(matrices[:, 0, 0])
        if not posed[0]:
            return pd.DataFrame()
        rotations = FORWARD_FROM_CAMERA.rotation * Rotation.from_matrix(matrices[posed])
        differences = spread(np.abs(angles_of(rotations * rotations[0].inv())), posed)[1:]  # (subsets, 3)
        sizes = subsets.sum(1)
        weights = [max(1.0, comb(n_tags, size) / MOST_SUBSETS) for size in sizes]
        angles = dict(zip(ANGLES, differences.T))
        return pd.DataFrame({"estimator": estimator, "n_tags": sizes, "weight": weights} | angles)


def _subsets(n_tags: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """A (subsets, n_tags) mask of every subset of a size, or of `MOST_SUBSETS` random ones."""
    if comb(n_tags, size) > MOST_SUBSETS:
        return rng.permuted(np.tile(np.arange(n_tags) < size, (MOST_SUBSETS, 1)), axis=1)
    return np.array([np.isin(np.arange(n_tags), chosen) for chosen in combinations(range(n_tags), size)])


def _samples(session: SessionView, most: int, first_number: int, seed: int) -> Iterator[Sample]:
    rows = session.table("tag_samples")
    if rows.empty:
        return
    rig = session.rig.settings
    frames = np.random.default_rng(seed).permutation(rows["frame"].unique())[:most]
    lens = camera_lens(session, rig.cap.camera, session.facts(CapFacts).shape)
    tracker = Tracker(TagSet.from_rows(rig.family, session.table("cap_model")), lens)
    poses = session.table("cap_pose", where={"frame": frames}).set_index("frame")
    for number, (frame, tags) in enumerate(rows[rows["frame"].isin(frames)].groupby("frame"), first_number):
        edges = [np.array(flat, dtype=float).reshape(-1, e.FIELDS) for flat in tags["edges"]]
        corners = {
            int(tag_edges[0, e.TAG]): pixels.reshape(4, 2).astype(float)
            for tag_edges, pixels in zip(edges, tags["corners"])
            if pixels is not None
        }
        yield Sample(tracker, pose_of(poses.loc[frame]).as_matrix(), edges, corners, number, seed)


class ReliabilityRow(NamedTuple):
    estimator: str
    n_tags: int
    axis: str
    mean: float  # degrees, as are the next two
    sd: float
    standard_error: float  # of the mean
    unposed: float  # the share of subsets that labelling would have left null, which count in no other figure
    frames: int
    subsets: int
    enumerated: bool  # whether every subset was tried


def subset_reliability(
    sessions: Sequence[SessionView], pool: Executor, seed: int = 0, most_frames: int = MOST_FRAMES
) -> pd.DataFrame:
    """A `ReliabilityRow` for each estimator, subset size and axis, of the absolute difference from all tags.

    Every subset of every frame counts the same, as in the paper; a drawn subset stands for those it was drawn from.
    """
    per_session = ceil(most_frames / max(len(sessions), 1))
    samples: list[Sample] = []
    for index, session in enumerate(sessions):
        samples += _samples(session, per_session, index * per_session, seed)
    differences = pd.concat([pd.DataFrame(), *parallel(pool, Sample.differences, samples, "Fitting subsets of tags")])
    if differences.empty:
        raise MdmError("no sampled frame shows three or more of the cap's tags, so there are no subsets to compare.")
    by_size = differences.groupby(["estimator", "n_tags"])
    rows = [row for _, subsets in by_size for row in _pooled(subsets)]
    return pd.DataFrame(rows, columns=ReliabilityRow._fields)


def _pooled(subsets: pd.DataFrame) -> Iterator[ReliabilityRow]:
    """A row for each axis, from one estimator's subsets of one size.

    With weights w that sum to 1, the mean is m = Σ w d. Its standard error takes the n frames as the independent
    units: √(n / (n - 1) Σ p²), where a frame's pull p is the sum of w (d - m) over its subsets.
    """
    posed = subsets.dropna()
    if posed.empty:
        return
    weights = posed["weight"] / posed["weight"].sum()
    n_frames = posed["frame"].nunique()
    for axis in ANGLES:
        mean = weights @ posed[axis]
        deviations = posed[axis] - mean
        pulls = (weights * deviations).groupby(posed["frame"].to_numpy()).sum()
        yield ReliabilityRow(
            estimator=posed["estimator"].iloc[0],
            n_tags=posed["n_tags"].iloc[0],
            axis=axis,
            mean=mean,
            sd=np.sqrt(weights @ deviations**2),
            standard_error=np.sqrt(pulls @ pulls * n_frames / (n_frames - 1)) if n_frames > 1 else np.nan,
            unposed=subsets["weight"] @ subsets["yaw"].isna() / subsets["weight"].sum(),
            frames=n_frames,
            subsets=len(posed),
            enumerated=bool((posed["weight"] == 1).all()),
        )


def fewest_tags(table: pd.DataFrame, degrees: float = 1) -> pd.DataFrame:
    """For each estimator and axis, the fewest tags from which on the mean stays under a limit; NaN if it never does."""

    def fewest(rows: pd.DataFrame) -> float:
        sizes = rows["n_tags"]
        largest_failing = sizes[rows["mean"] >= degrees].to_numpy().max(initial=0)
        return sizes[sizes > largest_failing].min()

    return table.groupby(["estimator", "axis"])[["n_tags", "mean"]].apply(fewest).unstack()[ANGLES]


def tags_seen(sessions: Sequence[SessionView]) -> pd.DataFrame:
    """How many frames rest on each number of tags."""
    session_counts = [session.table("cap_pose", ["n_tags"])["n_tags"].value_counts() for session in sessions]
    counts = pd.concat(session_counts).groupby(level=0).sum()
    return pd.DataFrame({"frames": counts, "share": counts / counts.sum()}).rename_axis("n_tags").reset_index()
