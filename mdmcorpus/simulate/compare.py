"""How far a labelled session is from its truth."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mdmcorpus.api.session import Session
from mdmcorpus.geometry.pose import POSITION, Rotation, degrees_between, from_angles, pose_of


def paired(ours: pd.DataFrame, true: pd.DataFrame, keys: list[str], column: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that both have, where ours are not null."""
    ours, true = ours.dropna(subset=column).drop_duplicates(keys).set_index(keys), true.set_index(keys)
    shared = ours.index.intersection(true.index)
    return ours.loc[shared], true.loc[shared]


def rotation_errors(ours: pd.DataFrame, true: pd.DataFrame) -> tuple[np.ndarray, Rotation]:
    """Degrees of error once the constant difference between the two body frames is removed, and that difference."""
    own, theirs = pose_of(ours).rotation, pose_of(true).rotation
    zero = (theirs.inv() * own).mean()
    return degrees_between(own, theirs * zero), zero


def _millimetres(ours: pd.DataFrame, true: pd.DataFrame) -> np.ndarray:
    return 1e3 * np.linalg.norm(ours[POSITION].to_numpy() - true[POSITION].to_numpy(), axis=1)


def errors_against(session: Session, truth: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each kind of label that the session has: its median, 95th percentile and worst error."""
    errors: dict[tuple[str, str], tuple[np.ndarray, int]] = {}

    def pair(table: str, keys: list[str], column: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        ours = session.table(table) if table in session.tables else truth[table].iloc[:0]
        return paired(ours, truth[table], keys, column)

    ours, true = pair("frames", ["stream", "frame"], "t")
    errors["frame time", "ms"] = 1e3 * np.abs(ours["t"] - true["t"]).to_numpy(), len(truth["frames"])
    errors["marker position", "mm"] = _millimetres(*pair("markers", ["marker"], "x")), len(truth["markers"])
    if len((both := pair("cameras", ["stream"], "x"))[0]):
        turns = (pose_of(rows).rotation for rows in both)
        errors["camera rotation", "deg"] = degrees_between(*turns), len(truth["cameras"])
        errors["camera position", "mm"] = _millimetres(*both), len(truth["cameras"])
    for name in ("cap", "head"):
        if len((both := pair(f"{name}_pose", ["frame"], "x"))[0]):
            errors[f"{name} rotation", "deg"] = rotation_errors(*both)[0], len(truth["cap_pose"])
    errors["eye position", "mm"] = _millimetres(*both), len(truth["head_pose"])
    for source in ("marker", "board"):
        both = pair("gaze", ["source", "frame"], "azimuth")
        if source in both[0].index:
            turns = (
                from_angles(rows.loc[source, ["azimuth", "elevation"]].assign(roll=0) * [1, -1, 0]) for rows in both
            )
            own, theirs = (turn.apply([1, 0, 0]) for turn in turns)
            angle = np.degrees(2 * np.arcsin(np.linalg.norm(own - theirs, axis=1) / 2))
            errors[f"gaze at {source}", "deg"] = angle, (truth["gaze"]["source"] == source).sum()
    rows = [
        (*key, *np.percentile(own, [50, 95, 100]), 100 * len(own) / total)
        for key, (own, total) in errors.items()
        if len(own)
    ]
    return pd.DataFrame(rows, columns=["label", "unit", "median", "95%", "worst", "labelled %"]).set_index("label")
