"""What the head's direction says about gaze. It checks and proposes annotations, and is never a label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label

from mdmcorpus.geometry.pose import POSITION, direction_of
from mdmcorpus.query.session import SessionView

USUAL_GAIN = 0.6  # the head's share of a gaze shift, for a driver who has too few annotated glances to tell
FEWEST_GLANCES = 8
TURNED, SHORTEST_TURN = 6.0, 0.2  # degrees from the usual direction; seconds
HELD = 0.85  # of a turn's widest angle
ASTRAY, EYES_REACH = 15.0, 55.0  # degrees


def runs(mask: np.ndarray) -> list[slice]:
    return [rows for (rows,) in find_objects(label(mask)[0])] if len(mask) else []


def unposed_spans(head: pd.DataFrame) -> list[tuple[float, float]]:
    times = head["t"].to_numpy()
    ends = np.append(times[1:], times[-1] + np.nanmedian(np.diff(times))) if len(times) > 1 else times
    spans = [(times[rows.start], ends[rows.stop - 1]) for rows in runs(head["yaw"].isna().to_numpy())]
    return [(start, end) for start, end in spans if start < end]


@dataclass(frozen=True)
class HeadTurns:
    """Directions are azimuth and elevation: the head's from its usual one, and a target's from straight ahead."""

    head: pd.DataFrame
    turn: np.ndarray  # (frames, 2)
    markers: pd.DataFrame
    glances: pd.DataFrame  # at markers

    @classmethod
    def of(cls, session: SessionView) -> "HeadTurns":
        head = session.table("head_pose", ["t", *POSITION, "yaw", "pitch"])
        facing = head[["yaw", "pitch"]] * np.array([1, -1])
        turn = (facing - facing.median()).to_numpy()
        columns = ["frame", "t", "glance", "target", "azimuth", "elevation"]
        gaze = session.table("gaze", columns, where={"source": "marker"}).dropna()
        each = gaze.assign(across=turn[gaze["frame"], 0], up=turn[gaze["frame"], 1]).groupby(["glance", "target"])
        glances = each[["azimuth", "elevation", "across", "up"]].median().assign(t=each["t"].min()).reset_index()
        return cls(head, turn, session.table("markers").dropna(subset="x"), glances)

    @property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.glances[["azimuth", "elevation"]].to_numpy(), self.glances[["across", "up"]].to_numpy()

    @property
    def gain(self) -> np.ndarray:
        """How much of the way to a target this driver's head goes, on each axis."""
        targets, turns = self._pairs
        if len(targets) < FEWEST_GLANCES:
            return np.full(2, USUAL_GAIN)
        gains = np.linspace(0.05, 1.1, 43)
        return gains[np.abs(turns - gains[:, None, None] * targets).sum(1).argmin(0)]

    def contradicted(self) -> pd.DataFrame:
        """The glances in which the head is off the way to the target, or too far from it for the eyes, or far from
        where this driver's other glances would put it."""
        targets, turns = self._pairs
        share = ((turns * targets).sum(1) / np.maximum((targets**2).sum(1), 1e-9)).clip(0, 1)
        odd = np.linalg.norm(turns - share[:, None] * targets, axis=1) > ASTRAY
        odd |= np.linalg.norm(turns - targets, axis=1) > EYES_REACH
        if len(targets) >= FEWEST_GLANCES:
            misses = np.linalg.norm(turns - self.gain * targets, axis=1)
            odd |= misses > max(ASTRAY, 5 * np.median(misses))
        return self.glances[odd]

    def proposals(self) -> list[tuple[float, float, str | None]]:
        """Each turn's span near its widest angle, and the marker that fits it best."""
        size, times, eyes = np.linalg.norm(self.turn, axis=1), self.head["t"].to_numpy(), self.head[POSITION].to_numpy()
        gain, places, found = self.gain, self.markers[POSITION].to_numpy(), []
        for rows in runs(size > TURNED):
            held = rows.start + np.flatnonzero(size[rows] > HELD * size[rows].max())
            if times[held[-1]] - times[held[0]] >= SHORTEST_TURN:
                expected = gain * np.column_stack(direction_of(places - eyes[held].mean(0)))
                misses = np.linalg.norm(expected - np.median(self.turn[held], axis=0), axis=1)
                marker = self.markers["marker"].iloc[misses.argmin()] if (misses < ASTRAY).any() else None
                found.append((times[held[0]], times[held[-1]], marker))
        return found
