"""What the head's direction says about gaze. It checks and proposes annotations, and is never a label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label

from mdmcorpus.geometry.pose import POSITION, direction_of
from mdmcorpus.query.session import SessionView

# All of these are rules of thumb.
USUAL_GAIN = 0.6  # the head's share of a gaze shift, for a driver who has too few annotated glances to tell
FEWEST_GLANCES = 8  # from which a driver's gain is fitted
TRIED_GAINS = np.linspace(0.05, 1.1, 43)  # in steps of 0.025
SMALLEST_TURN = 6.0  # degrees from the usual direction
SHORTEST_TURN = 0.2  # seconds
HELD_SHARE = 0.85  # of a turn's widest angle, above which the head counts as held there
WIDEST_MISS = 15.0  # degrees between the head's direction and where a target would put it
MOST_USUAL_MISSES = 5  # times the driver's median miss
EYES_REACH = 55.0  # degrees between the head's direction and the target

TARGET = ["azimuth", "elevation"]
TURN = ["across", "up"]


def runs(mask: np.ndarray) -> list[slice]:
    """The stretches in which a mask is true."""
    return [rows for (rows,) in find_objects(label(mask)[0])] if len(mask) else []


def unposed_spans(head: pd.DataFrame) -> list[tuple[float, float]]:
    """The start and end of each run of frames without a head pose."""
    times = head["t"].to_numpy()
    if len(times) < 2:
        return []
    ends = np.append(times[1:], times[-1] + np.nanmedian(np.diff(times)))
    spans = [(times[rows.start], ends[rows.stop - 1]) for rows in runs(head["yaw"].isna().to_numpy())]
    return [(start, end) for start, end in spans if start < end]


@dataclass(frozen=True)
class HeadTurns:
    """Directions are azimuth and elevation: the head's from its usual one, and a target's from straight ahead."""

    head: pd.DataFrame
    turn: np.ndarray  # (frames, 2) degrees
    markers: pd.DataFrame
    glances: pd.DataFrame  # at markers: the start `t` of each, and its median `TARGET` and `TURN`

    @classmethod
    def of(cls, session: SessionView) -> "HeadTurns":
        head = session.table("head_pose", ["t", *POSITION, "yaw", "pitch"])
        facing = head[["yaw", "pitch"]] * np.array([1, -1])  # pitch is positive down, and elevation up
        turn = (facing - facing.median()).to_numpy()
        gaze = session.table("gaze", ["frame", "t", "glance", "target", *TARGET], where={"source": "marker"}).dropna()
        by_glance = gaze.assign(**dict(zip(TURN, turn[gaze["frame"]].T))).groupby(["glance", "target"])
        glances = by_glance[[*TARGET, *TURN]].median().assign(t=by_glance["t"].min()).reset_index()
        return cls(head, turn, session.table("markers").dropna(subset="x"), glances)

    @property
    def gain(self) -> np.ndarray:
        """(2,) how much of the way to a target the head goes: on each axis, the g of least Σ |turn - g target|."""
        if len(self.glances) < FEWEST_GLANCES:
            return np.full(2, USUAL_GAIN)
        targets, turns = self.glances[TARGET].to_numpy(), self.glances[TURN].to_numpy()
        misses = np.abs(turns - TRIED_GAINS[:, None, None] * targets)  # (gains, glances, 2)
        return TRIED_GAINS[misses.sum(1).argmin(0)]

    def contradicted(self) -> pd.DataFrame:
        """The glances in which the head is off the way to the target, or too far from it for the eyes, or far from
        where this driver's other glances would put it."""
        targets, turns = self.glances[TARGET].to_numpy(), self.glances[TURN].to_numpy()  # (glances, 2)
        share_of_way = ((turns * targets).sum(1) / np.maximum((targets**2).sum(1), 1e-9)).clip(0, 1)
        is_off_the_way = np.linalg.norm(turns - share_of_way[:, None] * targets, axis=1) > WIDEST_MISS
        is_out_of_reach = np.linalg.norm(turns - targets, axis=1) > EYES_REACH
        is_contradicted = is_off_the_way | is_out_of_reach
        if len(targets) >= FEWEST_GLANCES:
            misses = np.linalg.norm(turns - self.gain * targets, axis=1)
            is_contradicted |= misses > max(WIDEST_MISS, MOST_USUAL_MISSES * np.median(misses))
        return self.glances[is_contradicted]

    def proposals(self) -> list[tuple[float, float, str | None]]:
        """Each turn's span near its widest angle, and the marker that fits it best."""
        angles = np.linalg.norm(self.turn, axis=1)
        times = self.head["t"].to_numpy()
        eyes = self.head[POSITION].to_numpy()
        marker_positions = self.markers[POSITION].to_numpy()
        gain = self.gain
        proposals = []
        for frames in runs(angles > SMALLEST_TURN):
            held = frames.start + np.flatnonzero(angles[frames] > HELD_SHARE * angles[frames].max())
            start, end = times[held[0]], times[held[-1]]
            if end - start >= SHORTEST_TURN:
                expected = gain * np.column_stack(direction_of(marker_positions - eyes[held].mean(0)))  # (markers, 2)
                misses = np.linalg.norm(expected - np.median(self.turn[held], axis=0), axis=1)
                marker = self.markers["marker"].iloc[misses.argmin()] if (misses < WIDEST_MISS).any() else None
                proposals.append((start, end, marker))
        return proposals
