import time
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from benchmarks.common import fresh, mdm, timed
from mdmcorpus.geometry.pose import ANGLES, POSITION
from mdmcorpus.models import ExactGP, GazeGP, LinearGaze, load_model
from mdmcorpus.models.gaze.dataset import TARGETS
from mdmcorpus.models.gaze.regions import distances, sphere_share
from mdmcorpus.simulate.gaze import gaze_labels, true_distribution

INPUTS = POSITION + ANGLES


def _points() -> tuple[np.ndarray, np.ndarray]:
    """2,000 standardised frames of different glances."""
    rows = gaze_labels(16, 125, seed=3).groupby("glance").head(1)[[*INPUTS, "azimuth"]]
    values = ((rows - rows.mean()) / rows.std(ddof=0)).to_numpy()
    return values[:, :-1], values[:, -1]


def _scikit_learn(**options: Any) -> GaussianProcessRegressor:
    with warnings.catch_warnings(action="ignore"):
        return GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(6)) + WhiteKernel(), **options).fit(*_points())


def _gpytorch() -> float:
    """Exact Cholesky steps under L-BFGS, its quickest way to the optimum at this size."""
    import gpytorch
    import torch

    X, y = map(torch.tensor, _points())

    class Model(gpytorch.models.ExactGP):
        def forward(self, inputs: Any) -> Any:
            return gpytorch.distributions.MultivariateNormal(0 * inputs[:, 0], self.kernel(inputs))

    model = Model(X, y, gpytorch.likelihoods.GaussianLikelihood())
    model.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=6))
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.double().likelihood, model)
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=100, tolerance_change=1e-7, line_search_fn="strong_wolfe"
    )

    def loss() -> Any:
        optimiser.zero_grad()
        (value := -likelihood(model(X), y)).backward()
        return value

    with gpytorch.settings.max_cholesky_size(10**6):
        optimiser.step(loss)
        return -loss().item() * len(y)


def exact(work: Path) -> Iterator[dict[str, Any]]:
    """GPyTorch runs if it is installed."""
    fits = {
        "mdm": lambda: ExactGP("zero").fit(*_points()).log_likelihood_[0],
        "scikit-learn": lambda: _scikit_learn().log_marginal_likelihood_value_,
    }
    seconds = {}
    for name, fit in (fits | ({"GPyTorch": _gpytorch} if find_spec("gpytorch") else {})).items():
        start = time.perf_counter()
        likelihood, seconds[name] = fit(), time.perf_counter() - start
        yield {
            "fit by": name,
            "log likelihood": f"{likelihood:.2f}",
            "seconds": seconds[name],
            "/ mdm": seconds[name] / seconds["mdm"],
        }


def _smallest_areas(rows: pd.DataFrame) -> np.ndarray:
    """The mean areas of the true distribution's regions that hold 95% of these frames' gaze: at every head pose, and
    only over all of them, which lets a region give up on the noisiest poses."""
    mean, covariance = true_distribution(rows)
    errors, size = (rows[TARGETS].to_numpy() - mean)[..., None], np.linalg.det(covariance)
    squares, areas = (errors.mT @ np.linalg.solve(covariance, errors)).ravel(), []
    for cost in (0, np.log(size)):
        reach = np.clip(np.quantile(squares + cost, 0.95) - cost, 0, None)
        areas.append(np.mean(np.pi * np.sqrt(size) * reach * np.cos(np.radians(mean[:, 1]))))
    return np.array(areas) * np.radians(1) ** 2 / (4 * np.pi)


def default(work: Path) -> Iterator[dict[str, Any]]:
    """`GazeGP`'s speed."""
    work.mkdir(parents=True, exist_ok=True)
    (rows := gaze_labels(59, 850, seed=4)).to_parquet(work / "million.parquet")
    cost = mdm(work, "gaze", "train", "--table", work / "million.parquet", "--together", "--out", work / "million.npz")
    yield {
        "figure": f"`mdm gaze train` on {len(rows):,} frames: seconds, MB",
        "value": f"{cost.seconds:.0f}, {cost.megabytes:.0f}",
    }
    model, X, peer = load_model(work / "million.npz"), rows[INPUTS].to_numpy(), _scikit_learn(optimizer=None)
    yield {
        "figure": "predicting them with variance, seconds",
        "value": timed(lambda: model.predict(X, return_std=True)),
    }
    ours, theirs = (timed(lambda own=own: own.predict(X[:1], return_std=True), 200) for own in (model, peer))
    yield {"figure": "one prediction of two angles, ms", "value": 1e3 * ours}
    yield {"figure": "scikit-learn's of one angle on 2,000 points / that", "value": theirs / ours}


def regions(work: Path) -> Iterator[dict[str, Any]]:
    """Trained on 16 simulated drivers, parked and driving apart, and tested on 400 others."""
    for seed in range(13, 21):
        known, new = gaze_labels(16, seed=seed), gaze_labels(400, 20, seed=100 + seed).iloc[::4]
        for kind in (GazeGP, LinearGaze):
            figures = []
            for driving in (False, True):
                own, test = known[known["driving"] == driving], new[new["driving"] == driving]
                model = kind().fit(own[INPUTS], own[TARGETS], own["driver"], glances=own["glance"])
                mean, sd = model.predict(test[INPUTS], return_std=True)
                apart = distances(test[TARGETS].to_numpy(), mean, sd)
                area = sphere_share(mean, sd, np.quantile(apart, 0.95)).mean()
                figures.append([*area / _smallest_areas(test), 100 * np.mean(apart < model.radius(0.95))])
            names = ("area / smallest at every pose", "/ smallest over all poses", "held by the stated 95%")
            yield {"seed": seed, "model": kind.__name__} | dict(zip(names, np.mean(figures, axis=0)))


def comparison(work: Path) -> Iterator[dict[str, Any]]:
    """The default `mdm gaze evaluate` of 16 drivers."""
    work.mkdir(parents=True, exist_ok=True)
    (rows := gaze_labels(16, seed=8)).to_parquet(work / "sixteen.parquet")
    cost = mdm(work, "gaze", "evaluate", "--table", work / "sixteen.parquet", "--out", fresh(work / "evaluation"))
    yield {"frames": len(rows), "minutes": cost.seconds / 60, "MB": round(cost.megabytes)}
