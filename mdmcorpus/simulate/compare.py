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
    our_rotations, true_rotations = pose_of(ours).rotation, pose_of(true).rotation
    zero = (true_rotations.inv() * our_rotations).mean()
    return degrees_between(our_rotations, true_rotations * zero), zero


def _gaze_degrees(ours: pd.DataFrame, true: pd.DataFrame) -> np.ndarray:
    """The angle between two unit vectors a and b is 2 arcsin(|a - b| / 2)."""
    chords = np.linalg.norm(_gaze_vectors(ours) - _gaze_vectors(true), axis=1)
    return np.degrees(2 * np.arcsin(chords / 2))


def _gaze_vectors(rows: pd.DataFrame) -> np.ndarray:
    angles = np.column_stack([rows["azimuth"], -rows["elevation"], np.zeros(len(rows))])
    return from_angles(angles).apply([1, 0, 0])


def _millimetres(ours: pd.DataFrame, true: pd.DataFrame) -> np.ndarray:
    return 1e3 * np.linalg.norm(ours[POSITION].to_numpy() - true[POSITION].to_numpy(), axis=1)


def errors_against(session: Session, truth: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each kind of label that the session has: its median, 95th percentile and worst error."""
    errors: dict[tuple[str, str], tuple[np.ndarray, int]] = {}  # by label and unit: errors, and true rows

    def pair(table: str, keys: list[str], column: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        ours = session.table(table) if table in session.tables else truth[table].iloc[:0]
        return paired(ours, truth[table], keys, column)

    ours, true = pair("frames", ["stream", "frame"], "t")
    errors["frame time", "ms"] = 1e3 * np.abs(ours["t"] - true["t"]).to_numpy(), len(truth["frames"])
    errors["marker position", "mm"] = _millimetres(*pair("markers", ["marker"], "x")), len(truth["markers"])

    ours, true = pair("cameras", ["stream"], "x")
    if len(ours):
        degrees = degrees_between(pose_of(ours).rotation, pose_of(true).rotation)
        errors["camera rotation", "deg"] = degrees, len(truth["cameras"])
        errors["camera position", "mm"] = _millimetres(ours, true), len(truth["cameras"])

    poses = {body: pair(f"{body}_pose", ["frame"], "x") for body in ("cap", "head")}
    for body, (ours, true) in poses.items():
        if len(ours):
            errors[f"{body} rotation", "deg"] = rotation_errors(ours, true)[0], len(truth["cap_pose"])
    errors["eye position", "mm"] = _millimetres(*poses["head"]), len(truth["head_pose"])

    ours, true = pair("gaze", ["source", "frame"], "azimuth")
    for source in ("marker", "board"):
        if source in ours.index:
            degrees = _gaze_degrees(ours.loc[[source]], true.loc[[source]])
            errors[f"gaze at {source}", "deg"] = degrees, (truth["gaze"]["source"] == source).sum()

    rows = [
        (*key, *np.percentile(values, [50, 95, 100]), 100 * len(values) / total)
        for key, (values, total) in errors.items()
        if len(values)
    ]
    return pd.DataFrame(rows, columns=["label", "unit", "median", "95%", "worst", "labelled %"]).set_index("label")
