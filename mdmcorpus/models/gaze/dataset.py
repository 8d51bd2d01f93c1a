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
TARGETS = ["azimuth", "elevation"]
LONGEST_GLANCE = 1.0  # seconds; following the board is cut into glances this long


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
        used = self.rows[self.columns.inputs + self.columns.targets].to_numpy(float)
        return self.where(np.isfinite(used).all(axis=1) & self.rows["driver"].notna())

    def conditions(self) -> dict[str, "Dataset"]:
        """Parked and driving apart, as the paper has them, where the rows say which they are."""
        if "driving" not in self.rows or self.rows["driving"].isna().all():
            return {"all": self}
        parts = {name: self.where(self.is_in(name)) for name in ("parked", "driving")}
        return {name: part for name, part in parts.items() if len(part)}

    def is_in(self, condition: str) -> np.ndarray:
        if condition == "all" or "driving" not in self.rows:
            return np.full(len(self), condition == "all")
        return self.rows["driving"].eq(condition == "driving").fillna(False).to_numpy(bool)

    @property
    def inputs(self) -> np.ndarray:
        return self.rows[self.columns.inputs].to_numpy(float)

    @property
    def targets(self) -> np.ndarray:
        return self.rows[self.columns.targets].to_numpy(float)


def normalised(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The paper's normalisation: each driver's mean rotation is undone, and the mean of any other input subtracted."""
    turned = ANGLES if set(ANGLES) <= set(names) else []
    plain_names = [name for name in names if name not in turned]
    rows = rows.assign(**(rows[plain_names] - rows.groupby("driver")[plain_names].transform("mean"))).astype(
        dict.fromkeys(turned, float)
    )
    for _, own in rows.dropna(subset=turned).groupby("driver") if turned else ():
        rotations = from_angles(own[turned])
        rows.loc[own.index, turned] = angles_of(rotations * rotations.mean().inv())
    return rows


def by_driver(sessions: Sequence[SessionView]) -> list[list[SessionView]]:
    """A driver's sessions are read together, since the normalisation takes its means over all of them."""
    drivers = dict.fromkeys(session.driver for session in sessions)
    return [[session for session in sessions if session.driver == driver] for driver in drivers]


def head_rows(sessions: Sequence[SessionView], columns: Columns) -> pd.DataFrame:
    """Every frame's inputs. The means for the normalisation are those of all of a driver's frames."""
    parts = []
    for session in sessions:
        head = session.table("head_pose", ["frame", "t", *POSITION, *ANGLES])
        face = session.table("cameras", where={"stream": session.rig.settings.face.camera}).dropna(subset="qw")
        position = head[POSITION].to_numpy(copy=True)
        across = pose_of(face.iloc[0]).inv().apply(position)[:, :2] if len(face) else position[:, 1:] * (1, -1)
        about = {"session": session.name, "driver": session.driver}
        driving = protocol_at(session, head["t"].to_numpy())["driving"].array
        parts.append(head.assign(**dict(zip(ACROSS, across.T)), **about, driving=driving))
    rows = pd.concat(parts, ignore_index=True)
    for name in columns.inputs:
        if name not in [*INPUT_SETS["pose"], *ACROSS]:
            raise unknown("input in a corpus named", name, [*INPUT_SETS, *INPUT_SETS["pose"], *ACROSS])
    return normalised(rows, [*INPUT_SETS["pose"], *ACROSS]) if columns.normalised else rows


def from_corpus(sessions: Sequence[SessionView], columns: Columns) -> Dataset:
    if odd := set(columns.targets) - set(TARGETS):
        raise unknown("target in a corpus named", odd.pop(), TARGETS)
    gaze = pd.concat(training_table(session) for session in sessions)
    piece = (gaze["t"] - gaze.groupby(["session", "glance"])["t"].transform("min")) // LONGEST_GLANCE
    gaze = gaze[["session", "frame", *TARGETS]].assign(
        glance=gaze.assign(piece=piece).groupby(["session", "glance", "piece"]).ngroup()
    )
    parts = (gaze.merge(head_rows(own, columns), on=["session", "frame"]) for own in by_driver(sessions))
    return Dataset(pd.concat(parts, ignore_index=True), columns)


def from_file(path: Path, columns: Columns, driver: str, labelled: bool = True) -> Dataset:
    """A Parquet file or folder, or a typed table. Column names match in any letter case."""
    numeric = columns.inputs + columns.targets * labelled
    spare = [name for name in ["y", "z"] * bool(set(ACROSS) & set(numeric)) if name not in numeric]
    optional = [*spare, *ACROSS, "driving", "glance", *[driver] * (not labelled and not columns.normalised)]
    rows = read_named(path, numeric + spare, [driver, "driving", "glance"], optional)
    rows = rows.drop(columns=["driver"] * (driver != "driver"), errors="ignore").rename(columns={driver: "driver"})
    if {"y", "z"} <= set(rows) and not set(ACROSS) & set(rows):
        rows = rows.assign(
            across=pd.to_numeric(rows["y"], errors="coerce"), down=-pd.to_numeric(rows["z"], errors="coerce")
        )
    if missing := [name for name in numeric if name not in rows]:
        raise MdmError(f"{path}: has no column {missing[0]!r}, nor y and z to take it from. Choose other --inputs.")
    if "driving" in rows:
        rows["driving"] = _as_booleans(rows["driving"], path)
    return Dataset(
        normalised(rows, sorted({*columns.inputs, *ACROSS} & set(rows))) if columns.normalised else rows, columns
    )


def _as_booleans(column: pd.Series, path: Path) -> pd.Series:
    meanings = dict.fromkeys(["true", "1", "1.0", "yes", "driving"], True) | dict.fromkeys(
        ["false", "0", "0.0", "no", "parked"], False
    )
    values = column.astype("string").str.casefold().map(meanings)
    if (odd := column[values.isna() & column.notna()]).size:
        raise MdmError(f"{path}: the column 'driving' holds {odd.iloc[0]!r}. Write true or false, or leave it empty.")
    return values.astype("boolean")
