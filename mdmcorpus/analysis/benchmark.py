"""Scoring head-pose estimators against the labels: table III of the corpus paper, and more."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mdmcorpus.analysis.estimates import Estimates
from mdmcorpus.analysis.frame_labels import frame_labels
from mdmcorpus.annotations.protocol import protocol_at
from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.pose import ANGLES, QUATERNION, Rotation, angles_of, degrees_between, spread
from mdmcorpus.progress import progress
from mdmcorpus.query.align import sample

AXES = [*ANGLES, "geodesic"]
TURNS = {"0-15": 0, "15-30": 15, "30-45": 30, "45-60": 45, "60-90": 60, "90-180": 90}  # degrees from the zero
ESTIMATE = [f"estimate_{name}" for name in QUATERNION]
KEYS = ["estimator", "frames", "by", "group"]


def benchmark(estimators: Mapping[str, Sequence[Estimates]], absolute: bool, max_sd: float) -> pd.DataFrame:
    """A row for each estimator, set of `frames` (`all` or `common`), group and axis.

    Figures are means over drivers, as in the paper, so a long session counts for no more than a short one.
    """
    every = [part for parts in estimators.values() for part in parts]
    if absolute and (unplaced := next((part for part in every if not part.is_absolute), None)):
        raise MdmError(f"{unplaced.file}: {unplaced.stream!r} is not placed in the cabin. Leave out --absolute.")
    drivers, sums = sorted({part.session.driver for part in every}), []
    for driver in progress(drivers, "Scoring", len(drivers)):
        tables = {
            name: pd.concat(_frames(own, max_sd), ignore_index=True)
            for name, parts in estimators.items()
            if (own := [part for part in parts if part.session.driver == driver])
        }
        for name, rows in tables.items():
            others = [tables.get(other, rows[:0]) for other in estimators if other != name]
            sums += [own.assign(estimator=name, driver=driver) for own in _sums(rows, others, absolute, driver)]
    table = _over_drivers(_best_side(pd.concat(sums)))
    for name, parts in estimators.items():
        if not table["n_frames"][table["estimator"] == name].any():
            raise MdmError(
                f"{parts[0].file}: none of its frames has a trusted label. See `mdm status`, or raise --max-sd."
            )
    return table


def _frames(parts: Sequence[Estimates], max_sd: float) -> Iterator[pd.DataFrame]:
    """The frames that an estimator was given, with their labels and its answers."""
    for name, stream in dict.fromkeys((part.session.name, part.stream) for part in parts):
        own = [part for part in parts if (part.session.name, part.stream) == (name, stream)]
        session = own[0].session
        rows = frame_labels(session, stream, max_sd)[["t", *QUATERNION, *ANGLES, "trusted"]]
        answers, given = np.full((len(rows), 4), np.nan), np.zeros(len(rows), bool)
        for part in own:
            if given[part.attempted].any():
                raise MdmError(f"{part.file}: covers frames that another file covers too. Keep one of them.")
            answers[part.frames], given[part.attempted] = part.cabin_from_head.as_quat(), True
            _check_degrees(part, rows)
        activity = protocol_at(session, rows["t"].to_numpy())["activity"].astype("string")
        about = {
            "glasses": session.settings.driver.glasses or "not stated",
            "activity": activity.str.strip().fillna("none"),
        }
        yield rows.assign(**dict(zip(ESTIMATE, answers.T)), **about, session=name)[given]


def _check_degrees(part: Estimates, labels: pd.DataFrame) -> None:
    pairs = pd.DataFrame({"true": labels["yaw"].to_numpy()[part.frames], "own": angles_of(part.cabin_from_head)[:, 0]})
    if len(pairs := pairs.dropna()) < 10:
        return
    (true, shared), (_, own) = pairs.cov().to_numpy()
    if shared**2 > 0.8 * true * own and true / 90 < abs(shared) < true / 35:
        raise MdmError(f"{part.file}: its angles look like radians. Convert them to degrees.")


def _answered_by(rows: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    """Whether another estimator answered the nearest of its own camera's frames."""
    answered = np.zeros(len(rows), bool)
    for name, own in other.groupby("session"):
        here = (rows["session"] == name).to_numpy()
        nearest = sample(own[["t", ESTIMATE[0]]], rows["t"].to_numpy()[here], "nearest", None)
        answered[here] = nearest[ESTIMATE[0]].notna()
    return answered


def _sums(rows: pd.DataFrame, others: list[pd.DataFrame], absolute: bool, driver: str) -> Iterator[pd.DataFrame]:
    """One driver's sums of errors in each group, for each side that the mean rotation can be removed on."""
    trusted = rows["trusted"].to_numpy()
    scored = trusted & rows[ESTIMATE[0]].notna().to_numpy()
    true = Rotation.from_quat(rows.loc[trusted, QUATERNION].to_numpy(copy=True))
    turn = spread(np.degrees(true.magnitude()), trusted)
    true, own = true[scored[trusted]], Rotation.from_quat(rows.loc[scored, ESTIMATE].to_numpy(copy=True))
    sides = {"none": own} if absolute else {"head": own, "cabin": own}
    if scored.any() and not absolute:
        sides = {"head": own * (own.inv() * true).mean(), "cabin": (true * own.inv()).mean() * own}
    groups: dict[str, Any] = {
        "all": "all",
        "rotation": pd.cut(turn, [*TURNS.values(), 181], right=False, labels=list(TURNS)),
        "driver": driver,
    }
    groups |= {name: rows[name].to_numpy() for name in ("glasses", "activity")}
    sets = {"all": np.ones(len(rows), bool)}
    if others:
        sets["common"] = np.all([scored, *(_answered_by(rows, other) for other in others)], axis=0)
    for side, estimate in sides.items():
        wrapped = (angles_of(estimate) - rows.loc[scored, ANGLES].to_numpy() + 180) % 360 - 180
        errors = spread(np.column_stack([np.abs(wrapped), degrees_between(estimate, true)]), scored)
        values = pd.DataFrame(np.hstack([errors, errors**2]), columns=[*AXES, *(f"{axis}²" for axis in AXES)])
        values = values.assign(n_frames=trusted, answered=scored, left_out=~trusted)
        for frames, mask in sets.items():
            for by, group in groups.items():
                sums = values.assign(group=group)[mask].groupby("group", observed=True).sum().reset_index()
                yield sums.astype({"group": str}).assign(frames=frames, by=by, offset=side)


def _best_side(sums: pd.DataFrame) -> pd.DataFrame:
    """An estimator may differ from the labels in where it puts the head's zero, or in how it takes the camera to sit.
    For all of its drivers alike, the mean rotation is removed on the side that explains more."""
    totals = sums.query("frames == 'all' and by == 'all'").groupby(["estimator", "offset"])["geodesic²"].sum()
    return sums.merge(
        totals.sort_values(kind="stable").reset_index().drop_duplicates("estimator")[["estimator", "offset"]]
    )


def _over_drivers(sums: pd.DataFrame) -> pd.DataFrame:
    """`low` and `high` are the 95% Student's t interval of `mae` over drivers."""
    parts = []
    for axis in AXES:
        each = sums.assign(mae=sums[axis] / sums["answered"], mse=sums[f"{axis}²"] / sums["answered"])
        rows = each.assign(missed=1 - sums["answered"] / sums["n_frames"]).groupby([*KEYS, "offset"], sort=False).agg(
            mae=("mae", "mean"), rmse=("mse", "mean"), missed=("missed", "mean"), low=("mae", "sem"),
            n_drivers=("mae", "count"), n_frames=("n_frames", "sum"), left_out=("left_out", "sum"),
        )  # fmt: skip
        half = rows["low"] * stdtrit(rows["n_drivers"] - 1, 0.975)
        rows.insert(4, "high", rows["mae"] + half)
        parts.append(rows.assign(rmse=rows["rmse"] ** 0.5, low=(rows["mae"] - half).clip(0)))
    table = pd.concat(dict(zip(AXES, parts)), names=["axis"]).reset_index()
    return table[[*KEYS, *table.columns.drop(KEYS)]]
