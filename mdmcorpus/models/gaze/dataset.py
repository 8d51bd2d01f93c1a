"""What gaze models learn from and predict for: a corpus's labels, or any table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.analysis.training import training_table
from mdmcorpus.annotations.protocol import protocol_at
from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.formats.named_table import read_named
from mdmcorpus.geometry.pose import ANGLES, POSITION, angles_of, from_angles, pose_of
from mdmcorpus.query.session import SessionView

ACROSS = ["across", "down"]  # the head's position across the face camera's picture, in metres
INPUT_SETS = {"pose": [*POSITION, *ANGLES], "picture": [*ACROSS, *ANGLES], "orientation": ANGLES}
CORPUS_INPUTS = [*INPUT_SETS["pose"], *ACROSS]
TARGETS = ["azimuth", "elevation"]
LONGEST_GLANCE = 1.0  # seconds, a rule of thumb; following the board is cut into glances this long
MEANS_DRIVING = {
    **dict.fromkeys(["true", "1", "1.0", "yes", "driving"], True),
    **dict.fromkeys(["false", "0", "0.0", "no", "parked"], False),
}


@dataclass(frozen=True)
class Columns:
    """Which columns a model uses, and whether each driver's mean is taken from the inputs."""

    inputs: list[str]
    targets: list[str]
    normalised: bool = False


@dataclass(frozen=True)
class Dataset:
    """Rows with the inputs, the targets and `driver`; perhaps with `driving` and `glance`."""

    rows: pd.DataFrame
    columns: Columns

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, mask: pd.Series | np.ndarray) -> "Dataset":
        return replace(self, rows=self.rows[mask])

    def using(self, inputs: list[str]) -> "Dataset":
        return replace(self, columns=replace(self.columns, inputs=inputs))

    def complete(self) -> "Dataset":
        """The rows that have a driver, and all inputs and targets."""
        used = self.rows[self.columns.inputs + self.columns.targets].to_numpy(float)
        return self.where(np.isfinite(used).all(axis=1) & self.rows["driver"].notna())

    def conditions(self) -> dict[str, "Dataset"]:
        """Parked and driving apart, as the paper has them, where the rows say which they are."""
        if "driving" not in self.rows or self.rows["driving"].isna().all():
            return {"all": self}
        parts = {name: self.where(self.is_in(name)) for name in ("parked", "driving")}
        return {name: part for name, part in parts.items() if len(part)}

    def is_in(self, condition: str) -> np.ndarray:
        """Whether each row is in `all`, `parked` or `driving`."""
        if condition == "all":
            return np.ones(len(self), bool)
        if "driving" not in self.rows:
            return np.zeros(len(self), bool)
        return self.rows["driving"].eq(condition == "driving").fillna(False).to_numpy(bool)

    @property
    def inputs(self) -> np.ndarray:
        return self.rows[self.columns.inputs].to_numpy(float)

    @property
    def targets(self) -> np.ndarray:
        return self.rows[self.columns.targets].to_numpy(float)


def normalised(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The paper's normalisation: each driver's mean rotation is undone, and the mean of any other input subtracted."""
    has_rotation = set(ANGLES) <= set(names)
    centred = [name for name in names if not (has_rotation and name in ANGLES)]
    rows = rows.assign(**(rows[centred] - rows.groupby("driver")[centred].transform("mean")))
    if has_rotation:
        rows = rows.astype(dict.fromkeys(ANGLES, float))
        for _, driver_rows in rows.dropna(subset=ANGLES).groupby("driver"):
            rotations = from_angles(driver_rows[ANGLES])
            rows.loc[driver_rows.index, ANGLES] = angles_of(rotations * rotations.mean().inv())
    return rows


def by_driver(sessions: Sequence[SessionView]) -> list[list[SessionView]]:
    """A driver's sessions are read together, since the normalisation takes its means over all of them."""
    drivers = dict.fromkeys(session.driver for session in sessions)
    return [[session for session in sessions if session.driver == driver] for driver in drivers]


def head_rows(sessions: Sequence[SessionView], columns: Columns) -> pd.DataFrame:
    """Every frame's inputs. The means for the normalisation are those of all of a driver's frames."""
    rows = pd.concat(map(_session_inputs, sessions), ignore_index=True)
    for name in columns.inputs:
        if name not in CORPUS_INPUTS:
            raise unknown("input in a corpus named", name, [*INPUT_SETS, *CORPUS_INPUTS])
    return normalised(rows, CORPUS_INPUTS) if columns.normalised else rows


def _session_inputs(session: SessionView) -> pd.DataFrame:
    head = session.table("head_pose", ["frame", "t", *POSITION, *ANGLES])
    across, down = _across_picture(session, head[POSITION].to_numpy(copy=True)).T
    driving = protocol_at(session, head["t"].to_numpy())["driving"].array
    return head.assign(across=across, down=down, session=session.name, driver=session.driver, driving=driving)


def _across_picture(session: SessionView, positions: np.ndarray) -> np.ndarray:
    """(n, 2) `ACROSS` of (n, 3) positions in the cabin. A face camera that is not placed is taken to look backwards."""
    placements = session.table("cameras", where={"stream": session.rig.settings.face.camera}).dropna(subset="qw")
    if placements.empty:
        return positions[:, 1:] * (1, -1)
    camera_from_cabin = pose_of(placements.iloc[0]).inv()
    return camera_from_cabin.apply(positions)[:, :2]


def from_corpus(sessions: Sequence[SessionView], columns: Columns) -> Dataset:
    if unknown_targets := set(columns.targets) - set(TARGETS):
        raise unknown("target in a corpus named", unknown_targets.pop(), TARGETS)
    gaze = pd.concat(training_table(session) for session in sessions)
    gaze = gaze[["session", "frame", *TARGETS]].assign(glance=_glance_numbers(gaze))
    parts = (gaze.merge(head_rows(group, columns), on=["session", "frame"]) for group in by_driver(sessions))
    return Dataset(pd.concat(parts, ignore_index=True), columns)


def _glance_numbers(gaze: pd.DataFrame) -> pd.Series:
    """Numbers that run through all sessions, with long glances cut into pieces of `LONGEST_GLANCE`."""
    seconds_in = gaze["t"] - gaze.groupby(["session", "glance"])["t"].transform("min")
    return gaze.assign(piece=seconds_in // LONGEST_GLANCE).groupby(["session", "glance", "piece"]).ngroup()


def from_file(path: Path, columns: Columns, driver: str, labelled: bool = True) -> Dataset:
    """A Parquet file or folder, or a typed table. Column names match in any letter case."""
    needed = columns.inputs + columns.targets if labelled else columns.inputs
    rows = _read_columns(path, needed, driver, needs_driver=labelled or columns.normalised)
    if {"y", "z"} <= set(rows) and not set(ACROSS) & set(rows):
        rows = rows.assign(
            across=pd.to_numeric(rows["y"], errors="coerce"), down=-pd.to_numeric(rows["z"], errors="coerce")
        )
    if missing := [name for name in needed if name not in rows]:
        raise MdmError(f"{path}: has no column {missing[0]!r}, nor y and z to take it from. Choose other --inputs.")
    if "driving" in rows:
        rows["driving"] = _as_booleans(rows["driving"], path)
    if columns.normalised:
        rows = normalised(rows, sorted({*columns.inputs, *ACROSS} & set(rows)))
    return Dataset(rows, columns)


def _read_columns(path: Path, needed: list[str], driver: str, needs_driver: bool) -> pd.DataFrame:
    """With the column that `driver` names as `driver`. Where `ACROSS` is needed, y and z may stand in for it."""
    stand_ins = [name for name in ("y", "z") if name not in needed] if set(ACROSS) & set(needed) else []
    optional = [*stand_ins, *ACROSS, "driving", "glance"]
    if not needs_driver:
        optional.append(driver)
    rows = read_named(path, needed + stand_ins, [driver, "driving", "glance"], optional)
    if driver != "driver":
        rows = rows.drop(columns="driver", errors="ignore").rename(columns={driver: "driver"})
    return rows


def _as_booleans(column: pd.Series, path: Path) -> pd.Series:
    values = column.astype("string").str.casefold().map(MEANS_DRIVING)
    unclear = column[values.isna() & column.notna()]
    if len(unclear):
        raise MdmError(
            f"{path}: the column 'driving' holds {unclear.iloc[0]!r}. Write true or false, or leave it empty."
        )
    return values.astype("boolean")
