"""Section V of the gaze paper for any data: leave one driver out, with another as the development driver."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError
from mdmcorpus.models.catalog import MODELS
from mdmcorpus.models.gaze.base import GazeModel, subsample
from mdmcorpus.models.gaze.dataset import INPUT_SETS, Dataset
from mdmcorpus.models.gaze.predictor import FEWEST_FRAMES, fit_model, make_model
from mdmcorpus.models.gaze.regions import distances, sphere_share
from mdmcorpus.progress import parallel

RADII = np.append(0, np.geomspace(0.05, 30, 160))  # standard deviations, at which accuracy and area are taken
LEVELS = np.arange(1, 100) / 100  # stated levels, at which coverage is taken
ACCURACIES = (0.5, 0.75, 0.95)  # the columns of the paper's table I
AREAS = (0.01, 0.02, 0.04)  # those of its table II, as shares of the sphere
SHARES = (0.03, 0.1, 0.3)  # of the training frames, in the runs with less data
STUDIED = tuple(name for name, model in MODELS.items() if model.studied)
KEYS = ["condition", "model", "inputs", "share"]
FEWEST_DRIVERS = 3  # one each to train, develop and test
AREA_FRAMES = 500  # test frames over which the mean area is taken, since areas are slow to find
TIMED_PREDICTIONS = 20


def folds(data: Dataset) -> list[tuple[Any, Any]]:
    """Each driver, and the next as its development driver."""
    drivers = sorted(data.rows["driver"].unique())
    return list(zip(drivers, drivers[1:] + drivers[:1]))


@dataclass(frozen=True)
class Trial:
    """One model, on one fold."""

    data: Dataset
    keys: dict[str, Any]  # a value for each of `KEYS`
    test: Any  # a driver
    development: Any  # another
    gp_samples: int

    def split(self) -> tuple[Dataset, Dataset, Dataset]:
        """The training, development and test data."""
        drivers = self.data.rows["driver"]
        training = self.data.where(~drivers.isin([self.test, self.development]))
        if self.keys["share"] < 1:
            most = max(FEWEST_FRAMES, round(len(training) * self.keys["share"]))
            training = training.where(np.isin(np.arange(len(training)), subsample(len(training), most, 0)))
        return training, self.data.where(drivers == self.development), self.data.where(drivers == self.test)

    def run(self) -> dict[str, Any]:
        training, development, test = self.split()
        model = make_model(self.keys["model"], max(FEWEST_FRAMES, round(self.gp_samples * self.keys["share"])))
        start = time.thread_time()
        fit_model(model, training, development)
        fit_seconds = time.thread_time() - start
        predict_ms = _prediction_ms(model, test.inputs[:1])

        mean, sd = model.predict(test.inputs, return_std=True)
        errors = np.sort(distances(test.targets, mean, sd))  # in standard deviations
        sampled = subsample(len(test), AREA_FRAMES, 0)
        return self.keys | {
            "fit_seconds": fit_seconds,
            "predict_ms": predict_ms,
            "driver": self.test,
            "frames": min(len(training), getattr(model, "max_samples", len(training))),
            "log_loss": np.mean(errors**2 / 2) + np.log(sd * np.sqrt(2 * np.pi)).sum(1).mean(),
            "accuracy": np.searchsorted(errors, RADII) / len(errors),
            "area": np.array([sphere_share(mean[sampled], sd[sampled], radius).mean() for radius in RADII]),
            "coverage": np.searchsorted(errors, model.radius(LEVELS)) / len(errors),
        }


def _prediction_ms(model: GazeModel, frame: np.ndarray) -> float:
    start = time.thread_time()
    for _ in range(TIMED_PREDICTIONS):
        model.predict(frame, return_std=True)
    return 1000 * (time.thread_time() - start) / TIMED_PREDICTIONS


def evaluate(data: Dataset, models: Sequence[str], gp_samples: int, pool: Executor) -> pd.DataFrame:
    """A row for each trial, with its curves."""
    for model in models:
        make_model(model, gp_samples)  # refuses a wrong name before any work
    trials = []
    for condition, part in data.complete().conditions().items():
        if len(pairs := folds(part)) < FEWEST_DRIVERS:
            continue
        for model in models:
            for inputs, share, variant in _variants(part, model):
                keys = dict(zip(KEYS, (condition, model, inputs, share)))
                trials += [Trial(variant, keys, test, development, gp_samples) for test, development in pairs]
    if not trials:
        raise MdmError(
            "evaluation needs labelled frames of three drivers: one each to train, develop and test. Add more."
        )
    return pd.DataFrame(parallel(pool, Trial.run, trials, "Evaluating"))


def _variants(data: Dataset, model: str) -> Iterator[tuple[str, float, Dataset]]:
    """A model's runs: the name of the inputs, the share of the training frames, and the data with those inputs."""
    given = "pose" if data.columns.inputs == INPUT_SETS["pose"] else "given"
    yield given, 1.0, data
    if model not in STUDIED:
        return
    if given == "pose":
        yield from ((name, 1.0, data.using(inputs)) for name, inputs in INPUT_SETS.items() if name != "pose")
    yield from ((given, share, data) for share in SHARES)


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Tables I and II and equation 16, from the mean curve over drivers; each `_sd` is over the drivers' own curves."""
    rows = []
    for key, by_driver in trials.groupby(KEYS, sort=False):
        accuracy, area, coverage = (np.array(by_driver[name].tolist()) for name in ("accuracy", "area", "coverage"))
        coverage_95 = coverage[:, np.abs(LEVELS - 0.95).argmin()]
        rows.append(
            {
                **dict(zip(KEYS, key)),
                "drivers": len(by_driver),
                **_read_off("area_at", ACCURACIES, accuracy, area),
                **_read_off("accuracy_at", AREAS, area, accuracy),
                "coverage_95%": coverage_95.mean(),
                "coverage_95%_sd": coverage_95.std(ddof=1),
                "calibration_area": np.abs(coverage.mean(0) - LEVELS).mean(),
                "calibration_area_sd": np.abs(coverage - LEVELS).mean(1).std(ddof=1),
                "log_loss": by_driver["log_loss"].mean(),
                "log_loss_sd": by_driver["log_loss"].std(),
                **{name: by_driver[name].median() for name in ("frames", "fit_seconds", "predict_ms")},
            }
        )
    return pd.DataFrame(rows)


def _read_off(prefix: str, points: Sequence[float], xs: np.ndarray, ys: np.ndarray) -> dict[str, Any]:
    """The mean of (drivers, radii) curves at each point, and the curves' spread there."""
    columns = {}
    for point in points:
        columns[f"{prefix}_{point:.0%}"] = np.interp(point, xs.mean(0), ys.mean(0))
        columns[f"{prefix}_{point:.0%}_sd"] = np.std([np.interp(point, x, y) for x, y in zip(xs, ys)], ddof=1)
    return columns


def curves(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each driver's accuracy against area, and coverage against the stated level."""
    return {
        "accuracy": _long_table(trials, "radius", RADII, ["area", "accuracy"]),
        "calibration": _long_table(trials, "level", LEVELS, ["coverage"]),
    }


def _long_table(trials: pd.DataFrame, axis: str, points: np.ndarray, names: list[str]) -> pd.DataFrame:
    """A row for each trial and point of its curves."""
    table = trials[[*KEYS, "driver"]].iloc[np.arange(len(trials)).repeat(len(points))].reset_index(drop=True)
    table[axis] = np.tile(points, len(trials))
    for name in names:
        table[name] = np.concatenate(trials[name].tolist())
    return table
