"""Scoring head-pose estimators against the labels: table III of the corpus paper, and more."""

from collections.abc import Iterator, Mapping, Sequence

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
# The groups by rotation, each with its least angle in degrees from the head's zero.
TURNS = {"0-15": 0, "15-30": 15, "30-45": 30, "45-60": 45, "60-90": 60, "90-180": 90}
BEYOND_ANY_TURN = 181  # degrees
ESTIMATE = [f"estimate_{name}" for name in QUATERNION]
KEYS = ["estimator", "frames", "by", "group"]
UPPER_QUANTILE = 0.975  # of a 95% interval

# Estimates are taken for radians if their yaw follows the labels' at about 1/57 of its size. These are rules of thumb.
FEWEST_YAWS = 10  # frames
LEAST_R_SQUARED = 0.8
RADIAN_SLOPES = (1 / 90, 1 / 35)  # estimated yaw for each degree of labelled yaw

Estimators = Mapping[str, Sequence[Estimates]]


def benchmark(estimators: Estimators, absolute: bool, max_sd: float) -> pd.DataFrame:
    """A row for each estimator, set of `frames` (`all` or `common`), group and axis.

    Figures are means over drivers, as in the paper, so a long session counts for no more than a short one.
    """
    all_parts = [part for parts in estimators.values() for part in parts]
    for part in all_parts:
        if absolute and not part.is_absolute:
            raise MdmError(f"{part.file}: {part.stream!r} is not placed in the cabin. Leave out --absolute.")
    drivers = sorted({part.session.driver for part in all_parts})
    sums: list[pd.DataFrame] = []
    for driver in progress(drivers, "Scoring", len(drivers)):
        sums += _driver_sums(estimators, driver, absolute, max_sd)
    table = _over_drivers(_with_best_offset(pd.concat(sums)))
    for name, parts in estimators.items():
        if not table["n_frames"][table["estimator"] == name].any():
            raise MdmError(
                f"{parts[0].file}: none of its frames has a trusted label. See `mdm status`, or raise --max-sd."
            )
    return table


def _driver_sums(estimators: Estimators, driver: str, absolute: bool, max_sd: float) -> Iterator[pd.DataFrame]:
    """One driver's sums of errors, for each estimator, kind of offset, set of frames and way of grouping them."""
    frames_of = {}
    for name, parts in estimators.items():
        if driver_parts := [part for part in parts if part.session.driver == driver]:
            frames_of[name] = _attempted_frames(driver_parts, max_sd)
    for name, rows in frames_of.items():
        rivals = [frames_of.get(rival, rows[:0]) for rival in estimators if rival != name]
        frame_sets = _frame_sets(rows, rivals)
        groupings = _groupings(rows, driver)
        for offset, errors in _frame_errors(rows, absolute):
            for frames, mask in frame_sets.items():
                for by, groups in groupings.items():
                    sums = errors.assign(group=groups)[mask].groupby("group", observed=True).sum().reset_index()
                    sums = sums.astype({"group": str})
                    yield sums.assign(frames=frames, by=by, offset=offset, estimator=name, driver=driver)


def _attempted_frames(parts: Sequence[Estimates], max_sd: float) -> pd.DataFrame:
    """The frames that an estimator was given, with their labels and its answers."""
    by_camera: dict[tuple[str, str], list[Estimates]] = {}
    for part in parts:
        by_camera.setdefault((part.session.name, part.stream), []).append(part)
    return pd.concat((_camera_frames(same, max_sd) for same in by_camera.values()), ignore_index=True)


def _camera_frames(parts: Sequence[Estimates], max_sd: float) -> pd.DataFrame:
    """`_attempted_frames`, of one camera in one session."""
    session = parts[0].session
    rows = frame_labels(session, parts[0].stream, max_sd)[["t", *QUATERNION, *ANGLES, "trusted"]]
    answers = np.full((len(rows), len(QUATERNION)), np.nan)
    attempted = np.zeros(len(rows), bool)
    for part in parts:
        if attempted[part.attempted].any():
            raise MdmError(f"{part.file}: covers frames that another file covers too. Keep one of them.")
        attempted[part.attempted] = True
        answers[part.frames] = part.cabin_from_head.as_quat()
        _check_degrees(part, rows)
    activity = protocol_at(session, rows["t"].to_numpy())["activity"].astype("string")
    return rows.assign(
        **dict(zip(ESTIMATE, answers.T)),
        glasses=session.settings.driver.glasses or "not stated",
        activity=activity.str.strip().fillna("none"),
        session=session.name,
    )[attempted]


def _check_degrees(part: Estimates, labels: pd.DataFrame) -> None:
    labelled, estimated = labels["yaw"].to_numpy()[part.frames], angles_of(part.cabin_from_head)[:, 0]
    yaws = pd.DataFrame({"labelled": labelled, "estimated": estimated}).dropna()
    if len(yaws) < FEWEST_YAWS:
        return
    (label_variance, covariance), (_, estimate_variance) = yaws.cov().to_numpy()
    follows_labels = covariance**2 > LEAST_R_SQUARED * label_variance * estimate_variance
    if follows_labels and RADIAN_SLOPES[0] < abs(covariance) / label_variance < RADIAN_SLOPES[1]:
        raise MdmError(f"{part.file}: its angles look like radians. Convert them to degrees.")


def _is_scored(rows: pd.DataFrame) -> np.ndarray:
    """Whether each frame has both a trusted label and an answer."""
    return rows["trusted"].to_numpy() & rows[ESTIMATE[0]].notna().to_numpy()


def _rotations(rows: pd.DataFrame, mask: np.ndarray, columns: list[str]) -> Rotation:
    return Rotation.from_quat(rows.loc[mask, columns].to_numpy(copy=True))


def _frame_sets(rows: pd.DataFrame, rivals: list[pd.DataFrame]) -> dict[str, np.ndarray]:
    """Masks of `all` frames and, where there are other estimators, of the `common` ones that all have answered."""
    sets = {"all": np.ones(len(rows), bool)}
    if rivals:
        sets["common"] = np.all([_is_scored(rows), *(_answered_by(rows, rival) for rival in rivals)], axis=0)
    return sets


def _answered_by(rows: pd.DataFrame, rival: pd.DataFrame) -> np.ndarray:
    """Whether another estimator answered the nearest of its own camera's frames."""
    answered = np.zeros(len(rows), bool)
    for session, rival_rows in rival.groupby("session"):
        in_session = (rows["session"] == session).to_numpy()
        nearest = sample(rival_rows[["t", ESTIMATE[0]]], rows["t"].to_numpy()[in_session], "nearest", None)
        answered[in_session] = nearest[ESTIMATE[0]].notna()
    return answered


def _groupings(rows: pd.DataFrame, driver: str) -> dict[str, str | pd.Categorical | np.ndarray]:
    """For each way of grouping frames, each frame's group, or the one group of them all."""
    trusted = rows["trusted"].to_numpy()
    turn = spread(np.degrees(_rotations(rows, trusted, QUATERNION).magnitude()), trusted)
    return {
        "all": "all",
        "rotation": pd.cut(turn, [*TURNS.values(), BEYOND_ANY_TURN], right=False, labels=list(TURNS)),
        "driver": driver,
        "glasses": rows["glasses"].to_numpy(),
        "activity": rows["activity"].to_numpy(),
    }


def _without_offsets(estimates: Rotation, labels: Rotation) -> dict[str, Rotation]:
    """Estimates E of labels L, less a mean rotation of the head's frame, E mean(E⁻¹ L), or the cabin's, mean(L E⁻¹) E.

    An estimator may differ from the labels in where it puts the head's zero, or in how it takes the camera to sit.
    """
    if not len(estimates):
        return {"head": estimates, "cabin": estimates}
    return {
        "head": estimates * (estimates.inv() * labels).mean(),
        "cabin": (labels * estimates.inv()).mean() * estimates,
    }


def _frame_errors(rows: pd.DataFrame, absolute: bool) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each kind of offset, what each frame adds to the sums: its errors in degrees, their squares, and counts."""
    trusted, scored = rows["trusted"].to_numpy(), _is_scored(rows)
    labels, estimates = _rotations(rows, scored, QUATERNION), _rotations(rows, scored, ESTIMATE)
    by_offset = {"none": estimates} if absolute else _without_offsets(estimates, labels)
    for offset, corrected in by_offset.items():
        wrapped = (angles_of(corrected) - rows.loc[scored, ANGLES].to_numpy() + 180) % 360 - 180
        errors = spread(np.column_stack([np.abs(wrapped), degrees_between(corrected, labels)]), scored)  # (frames, 4)
        terms = pd.DataFrame(np.hstack([errors, errors**2]), columns=[*AXES, *(f"{axis}²" for axis in AXES)])
        yield offset, terms.assign(n_frames=trusted, answered=scored, left_out=~trusted)


def _with_best_offset(sums: pd.DataFrame) -> pd.DataFrame:
    """Each estimator's sums for the kind of offset that leaves the least squared error, over all of its drivers."""
    totals = sums.query("frames == 'all' and by == 'all'").groupby(["estimator", "offset"])["geodesic²"].sum()
    best = totals.sort_values(kind="stable").reset_index().drop_duplicates("estimator")
    return sums.merge(best[["estimator", "offset"]])


def _over_drivers(sums: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat({axis: _axis_figures(sums, axis) for axis in AXES}, names=["axis"]).reset_index()
    return table[[*KEYS, *table.columns.drop(KEYS)]]


def _axis_figures(sums: pd.DataFrame, axis: str) -> pd.DataFrame:
    """Means over drivers. `low` and `high` are the 95% Student's t interval of `mae`."""
    drivers = sums.assign(
        mae=sums[axis] / sums["answered"],
        mse=sums[f"{axis}²"] / sums["answered"],
        missed=1 - sums["answered"] / sums["n_frames"],
    ).groupby([*KEYS, "offset"], sort=False)
    mae, n_drivers = drivers["mae"].mean(), drivers["mae"].count()
    half_interval = drivers["mae"].sem() * stdtrit(n_drivers - 1, UPPER_QUANTILE)
    return pd.DataFrame(
        {
            "mae": mae,
            "rmse": drivers["mse"].mean() ** 0.5,
            "missed": drivers["missed"].mean(),
            "low": (mae - half_interval).clip(0),
            "high": mae + half_interval,
            "n_drivers": n_drivers,
            "n_frames": drivers["n_frames"].sum(),
            "left_out": drivers["left_out"].sum(),
        }
    )
