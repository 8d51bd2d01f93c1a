"""Section V of the gaze paper for any data: leave one driver out, with another as the development driver."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError
from mdmcorpus.models.catalog import MODELS
from mdmcorpus.models.gaze.base import subsample
from mdmcorpus.models.gaze.dataset import INPUT_SETS, Dataset
from mdmcorpus.models.gaze.predictor import FEWEST_FRAMES, fit_model, make_model
from mdmcorpus.models.gaze.regions import distances, sphere_share
from mdmcorpus.progress import parallel

RADII = np.append(0, np.geomspace(0.05, 30, 160))  # standard deviations
LEVELS = np.arange(1, 100) / 100
ACCURACIES, AREAS = (0.5, 0.75, 0.95), (0.01, 0.02, 0.04)
SHARES = (0.03, 0.1, 0.3)
STUDIED = tuple(name for name, model in MODELS.items() if model.studied)
KEYS = ["condition", "model", "inputs", "share"]


def folds(data: Dataset) -> list[tuple[Any, Any]]:
    """Each driver, and the next as its development driver."""
    drivers = sorted(data.rows["driver"].unique())
    return list(zip(drivers, drivers[1:] + drivers[:1]))


@dataclass(frozen=True)
class Trial:
    """One model, on one fold."""

    data: Dataset
    keys: dict[str, Any]
    test: Any
    development: Any
    gp_samples: int

    def split(self) -> tuple[Dataset, Dataset, Dataset]:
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
        trained, one = time.thread_time(), test.inputs[:1]
        for _ in range(20):
            model.predict(one, return_std=True)
        timing = {"fit_seconds": trained - start, "predict_ms": (time.thread_time() - trained) * 50}

        mean, sd = model.predict(test.inputs, return_std=True)
        apart, some = np.sort(distances(test.targets, mean, sd)), subsample(len(test), 500, 0)
        return self.keys | timing | {
            "driver": self.test,
            "frames": min(len(training), getattr(model, "max_samples", len(training))),
            "log_loss": np.mean(apart**2 / 2) + np.log(sd * np.sqrt(2 * np.pi)).sum(1).mean(),
            "accuracy": np.searchsorted(apart, RADII) / len(apart),
            "area": np.array([sphere_share(mean[some], sd[some], radius).mean() for radius in RADII]),
            "coverage": np.searchsorted(apart, model.radius(LEVELS)) / len(apart),
        }  # fmt: skip


def evaluate(data: Dataset, models: Sequence[str], gp_samples: int, pool: Executor) -> pd.DataFrame:
    """A row for each trial, with its curves."""
    trials = []
    for condition, own in data.complete().conditions().items():
        if len(pairs := folds(own)) < 3:
            continue
        sets = INPUT_SETS if own.columns.inputs == INPUT_SETS["pose"] else {}
        given = "pose" if sets else "given"
        for model in models:
            make_model(model, gp_samples)
            variants = [(given, 1.0)]
            if model in STUDIED:
                variants += [(name, 1.0) for name in sets if name != given] + [(given, share) for share in SHARES]
            for inputs, share in variants:
                keys, used = (
                    dict(zip(KEYS, (condition, model, inputs, share))),
                    own.using(sets.get(inputs, own.columns.inputs)),
                )
                trials += [Trial(used, keys, *pair, gp_samples) for pair in pairs]
    if not trials:
        raise MdmError(
            "evaluation needs labelled frames of three drivers: one each to train, develop and test. Add more."
        )
    return pd.DataFrame(parallel(pool, Trial.run, trials, "Evaluating"))


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Tables I and II and equation 16, from the mean curve over drivers; each `_sd` is over the drivers' own curves."""
    rows = []
    for key, own in trials.groupby(KEYS, sort=False):
        accuracy, area, coverage = (np.array(own[name].tolist()) for name in ("accuracy", "area", "coverage"))
        row = dict(zip(KEYS, key)) | {"drivers": len(own)}
        for prefix, points, xs, ys in (("area_at", ACCURACIES, accuracy, area), ("accuracy_at", AREAS, area, accuracy)):
            for point in points:
                row[f"{prefix}_{point:.0%}"] = np.interp(point, xs.mean(0), ys.mean(0))
                row[f"{prefix}_{point:.0%}_sd"] = np.std([np.interp(point, *curve) for curve in zip(xs, ys)], ddof=1)
        held = coverage[:, np.abs(LEVELS - 0.95).argmin()]
        row |= {"coverage_95%": held.mean(), "coverage_95%_sd": held.std(ddof=1)}
        row["calibration_area"] = np.abs(coverage.mean(0) - LEVELS).mean()
        row["calibration_area_sd"] = np.abs(coverage - LEVELS).mean(1).std(ddof=1)
        row |= {"log_loss": own["log_loss"].mean(), "log_loss_sd": own["log_loss"].std()}
        rows.append(row | own[["frames", "fit_seconds", "predict_ms"]].median().to_dict())
    return pd.DataFrame(rows)


def curves(trials: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each driver's accuracy against area, and coverage against the stated level."""
    about = trials[[*KEYS, "driver"]]
    accuracy = about.assign(radius=[RADII] * len(trials), area=trials["area"], accuracy=trials["accuracy"])
    calibration = about.assign(level=[LEVELS] * len(trials), coverage=trials["coverage"])
    tables = {"accuracy": accuracy, "calibration": calibration}
    return {
        name: rows.explode(list(rows.columns[5:]), ignore_index=True).infer_objects() for name, rows in tables.items()
    }
