"""How much the cap's rotation depends on which of its tags are seen: section IV-B of the corpus paper."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import combinations
from math import comb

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

SUBSETS = 16  # of each size in each frame; where there are more, so many are drawn
MOST_FRAMES = 1500  # of a whole corpus


@dataclass(frozen=True)
class Sample:
    """One frame's measurements of single tags."""

    tracker: Tracker
    pose: np.ndarray
    edges: list[np.ndarray]
    corners: dict[int, np.ndarray]  # by position in the tag set
    number: int
    seed: int

    def own_poses(self, subsets: np.ndarray) -> np.ndarray:
        """Each subset is fitted afresh to its own edges, and to both tilts where it is flat. NaN if it is no label."""
        poses = []
        for subset in subsets:
            state = np.zeros((len(self.tracker.body.tags), STATE))
            state[:, NOISE] = 0.3
            fit = Fit(
                self.pose.copy(), np.concatenate([self.edges[row] for row in np.flatnonzero(subset)]), state, STILL
            )
            fit = self.tracker.unflipped(self.tracker.solve(fit, rounds=6))
            poses.append(fit.pose if fit.is_sure else np.full((4, 4), np.nan))
        return np.array(poses)

    def paper_poses(self, subsets: np.ndarray) -> np.ndarray:
        pixels = np.array(list(self.corners.values()))
        return paper_poses(self.tracker.lens, pixels, self.tracker.body.corners[list(self.corners)], subsets)

    def differences(self) -> pd.DataFrame:
        parts = [
            self._compared("mdm", len(self.edges), self.own_poses),
            self._compared("paper", len(self.corners), self.paper_poses),
        ]
        return pd.concat(parts).assign(frame=self.number)

    def _compared(self, estimator: str, tags: int, poses: Callable[[np.ndarray], np.ndarray]) -> pd.DataFrame:
        if tags < 3:
            return pd.DataFrame()
        rng = np.random.default_rng([self.seed, self.number])
        masks = np.concatenate([np.ones((1, tags), bool), *(_subsets(tags, size, rng) for size in range(1, tags - 1))])
        matrices = poses(masks)[:, :3, :3]
        if not (posed := np.isfinite(matrices[:, 0, 0]))[0]:
            return pd.DataFrame()
        turns = FORWARD_FROM_CAMERA.rotation * Rotation.from_matrix(matrices[posed])
        sizes = masks[1:].sum(1)
        weights = [comb(tags, size) / min(comb(tags, size), SUBSETS) for size in sizes]
        angles = dict(zip(ANGLES, spread(np.abs(angles_of(turns * turns[0].inv())), posed)[1:].T))
        return pd.DataFrame({"estimator": estimator, "n_tags": sizes, "weight": weights} | angles)


def _subsets(tags: int, size: int, rng: np.random.Generator) -> np.ndarray:
    if comb(tags, size) > SUBSETS:
        return rng.permuted(np.tile(np.arange(tags) < size, (SUBSETS, 1)), axis=1)
    return np.array([np.isin(np.arange(tags), chosen) for chosen in combinations(range(tags), size)])


def _samples(session: SessionView, most: int, first: int, seed: int) -> Iterator[Sample]:
    rows = session.table("tag_samples")
    if rows.empty:
        return
    rig, frames = session.rig, np.random.default_rng(seed).permutation(rows["frame"].unique())[:most]
    lens = camera_lens(session, rig.settings.cap.camera, session.facts(CapFacts).shape)
    tracker = Tracker(TagSet.from_rows(rig.settings.family, session.table("cap_model")), lens)
    poses = session.table("cap_pose", where={"frame": frames}).set_index("frame")
    for number, (frame, tags) in enumerate(rows[rows["frame"].isin(frames)].groupby("frame"), first):
        edges = [np.array(own, dtype=float).reshape(-1, e.FIELDS) for own in tags["edges"]]
        corners = {
            int(own[0, e.TAG]): seen.reshape(4, 2).astype(float)
            for own, seen in zip(edges, tags["corners"])
            if seen is not None
        }
        yield Sample(tracker, pose_of(poses.loc[frame]).as_matrix(), edges, corners, number, seed)


def subset_reliability(
    sessions: Sequence[SessionView], pool: Executor, seed: int = 0, most_frames: int = MOST_FRAMES
) -> pd.DataFrame:
    """For each estimator, subset size and axis: the mean and sd of the absolute difference from all tags, in degrees.

    Every subset of every frame counts the same, as in the paper; a drawn subset stands for those it was drawn from.
    `standard_error` is that of the mean, and takes frames as the independent units. `unposed` is the share of
    subsets that labelling would have left null, which count in no other figure.
    """
    most = -(-most_frames // max(len(sessions), 1))
    samples = [
        sample for index, session in enumerate(sessions) for sample in _samples(session, most, index * most, seed)
    ]
    rows = pd.concat([pd.DataFrame(), *parallel(pool, Sample.differences, samples, "Fitting subsets of tags")])
    if rows.empty:
        raise MdmError("no sampled frame shows three or more of the cap's tags, so there are no subsets to compare.")
    table = []
    for (estimator, size), every in rows.groupby(["estimator", "n_tags"]):
        own, unposed = every.dropna(), every["weight"] @ every["yaw"].isna() / every["weight"].sum()
        share, frames = own["weight"] / own["weight"].sum(), own["frame"].nunique()
        for axis in ANGLES if len(own) else ():
            mean = share @ own[axis]
            pulls = (share * (own[axis] - mean)).groupby(own["frame"].to_numpy()).sum()
            error = np.sqrt(pulls @ pulls * frames / (frames - 1)) if frames > 1 else np.nan
            sd = np.sqrt(share @ (own[axis] - mean) ** 2)
            table.append(
                (estimator, size, axis, mean, sd, error, unposed, frames, len(own), (own["weight"] == 1).all())
            )
    return pd.DataFrame(
        table,
        columns=[
            "estimator",
            "n_tags",
            "axis",
            "mean",
            "sd",
            "standard_error",
            "unposed",
            "frames",
            "subsets",
            "enumerated",
        ],
    )


def fewest_tags(table: pd.DataFrame, degrees: float = 1) -> pd.DataFrame:
    """For each estimator and axis, the fewest tags from which on the mean stays under a limit; NaN if it never does."""

    def fewest(rows: pd.DataFrame) -> float:
        return rows["n_tags"][rows["n_tags"] > rows["n_tags"][rows["mean"] >= degrees].to_numpy().max(initial=0)].min()

    return table.groupby(["estimator", "axis"])[["n_tags", "mean"]].apply(fewest).unstack()[ANGLES]


def tags_seen(sessions: Sequence[SessionView]) -> pd.DataFrame:
    """How many frames rest on each number of tags."""
    counts = (
        pd.concat(session.table("cap_pose", ["n_tags"])["n_tags"].value_counts() for session in sessions)
        .groupby(level=0)
        .sum()
    )
    return pd.DataFrame({"frames": counts, "share": counts / counts.sum()}).rename_axis("n_tags").reset_index()
