"""An evaluation of gaze models as tables and figures. Bands and bars are one standard deviation over drivers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdmcorpus.export.owned import write_figure, write_frame
from mdmcorpus.models.catalog import MODELS
from mdmcorpus.models.gaze.evaluation import LEVELS, STUDIED, curves

LINES = {"picture": "--", "orientation": ":"}  # by set of inputs
SHOWN_ACCURACY = 97  # per cent; the area axis ends where the last model reaches this


def write_evaluation(trials: pd.DataFrame, table: pd.DataFrame, whole: str, out: Path) -> None:
    """`table` is the summary of the trials, and `whole` is what areas are a share of."""
    write_frame(out / "summary.parquet", table)
    for name, rows in curves(trials).items():
        write_frame(out / f"{name}.parquet", rows)

    all_frames = trials[trials["share"] == 1]
    all_inputs = all_frames[all_frames["inputs"] == all_frames["inputs"].iloc[0]]
    is_exact_gp = all_inputs["model"].str.startswith("gp-")
    compared = all_inputs[~is_exact_gp | all_inputs["model"].isin(STUDIED)]
    accuracy = partial(_draw_accuracy, whole=whole)
    _write_panels(out / "gp_variants.png", all_inputs[is_exact_gp], accuracy)
    _write_panels(out / "accuracy.png", compared, accuracy)
    _write_panels(out / "calibration.png", compared, _draw_calibration)
    if all_frames["inputs"].nunique() > 1:
        _write_panels(out / "inputs.png", all_frames[all_frames["model"].isin(STUDIED)], accuracy)
    sizes = table[table["model"].isin(STUDIED) & (table["inputs"] == table["inputs"].iloc[0])]
    if len(sizes):
        write_figure(out / "training_size.png", _training_size_figure(sizes, whole))


def _write_panels(path: Path, trials: pd.DataFrame, draw: Callable[[Axes, pd.DataFrame], None]) -> None:
    """A figure with a panel for each condition; none without trials."""
    if trials.empty:
        return
    conditions = trials.groupby("condition", sort=False)
    figure = Figure((6.5 * len(conditions), 5), layout="constrained")
    for panel, (condition, rows) in zip(figure.subplots(1, len(conditions), squeeze=False)[0], conditions):
        draw(panel, rows)
        panel.set_title(condition)
        panel.grid(alpha=0.3)
        panel.legend(loc="lower right", fontsize=8)
    write_figure(path, figure)


def _draw_band(panel: Axes, x: np.ndarray, ys: np.ndarray, model: str, label: str, line: str = "-") -> None:
    """The mean and the spread of (drivers, points) curves."""
    mean, sd = ys.mean(0), ys.std(0)
    panel.plot(x, mean, line, color=MODELS[model].colour, label=label)
    panel.fill_between(x, mean - sd, mean + sd, color=MODELS[model].colour, alpha=0.06, lw=0)


def _draw_accuracy(panel: Axes, trials: pd.DataFrame, whole: str) -> None:
    widest = 0.0
    for key, by_driver in trials.groupby(["model", "inputs"], sort=False):
        model, inputs = map(str, key)
        area = 100 * np.mean(by_driver["area"].tolist(), axis=0)
        accuracy = 100 * np.array(by_driver["accuracy"].tolist())
        label = f"{model}, {inputs}" if trials["inputs"].nunique() > 1 else model
        _draw_band(panel, area, accuracy, model, label, LINES.get(inputs, "-"))
        widest = max(widest, np.interp(SHOWN_ACCURACY, accuracy.mean(0), area))
    panel.set(xlim=(0, widest), ylim=(50, 100), xlabel=f"area (% of the {whole})", ylabel="gaze inside the region (%)")


def _draw_calibration(panel: Axes, trials: pd.DataFrame) -> None:
    panel.plot([0, 1], [0, 1], color="grey", lw=0.8)
    for key, by_driver in trials.groupby("model", sort=False):
        model = str(key)
        coverage = np.array(by_driver["coverage"].tolist())
        _draw_band(panel, LEVELS, coverage, model, f"{model} ({np.abs(coverage.mean(0) - LEVELS).mean():.3f})")
    panel.set(xlim=(0, 1), ylim=(0, 1), xlabel="the region's stated level", ylabel="gaze inside it")


def _training_size_figure(table: pd.DataFrame, whole: str) -> Figure:
    figure = Figure((14, 4.5), layout="constrained")
    titles = {
        "fit_seconds": "training (s)",
        "predict_ms": "one prediction (ms)",
        "accuracy_at_4%": f"gaze inside 4% of the {whole}",
    }
    for panel, (column, title) in zip(figure.subplots(1, 3), titles.items()):
        for (condition, model), runs in table.sort_values("frames").groupby(["condition", "model"]):
            line = "--" if condition == "parked" else "-"
            panel.errorbar(
                runs["frames"],
                runs[column],
                runs.get(f"{column}_sd"),
                label=f"{model}, {condition}",
                color=MODELS[str(model)].colour,
                ls=line,
                marker="o",
                capsize=2,
            )
        panel.set(xscale="log", xlabel="frames trained on", ylabel=title)
        panel.grid(alpha=0.3)
    panel.legend(fontsize=8)
    return figure
