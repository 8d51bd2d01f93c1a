"""An evaluation of gaze models as tables and figures. Bands and bars are one standard deviation over drivers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mdmcorpus.export.owned import write_figure, write_frame
from mdmcorpus.models.catalog import MODELS
from mdmcorpus.models.gaze.evaluation import LEVELS, STUDIED, curves

COLOURS = {name: model.colour for name, model in MODELS.items()}
LINES = {"picture": "--", "orientation": ":"}


def write_evaluation(trials: pd.DataFrame, table: pd.DataFrame, whole: str, out: Path) -> None:
    """`whole` is what areas are a share of."""
    write_frame(out / "summary.parquet", table)
    for name, rows in curves(trials).items():
        write_frame(out / f"{name}.parquet", rows)
    full = trials[trials["share"] == 1]
    main = full[full["inputs"] == full["inputs"].iloc[0]]
    exact = main["model"].str.startswith("gp-")

    def accuracy(panel: Any, rows: pd.DataFrame) -> None:
        _accuracy(panel, rows, whole)

    figures: dict[str, tuple[pd.DataFrame, Callable[[Any, pd.DataFrame], None]]] = {
        "gp_variants": (main[exact], accuracy),
        "accuracy": (main[~exact | main["model"].isin(STUDIED)], accuracy),
        "calibration": (main[~exact | main["model"].isin(STUDIED)], _calibration),
        "inputs": (full[full["model"].isin(STUDIED) & (full["inputs"].nunique() > 1)], accuracy),
    }
    for name, (rows, draw) in figures.items():
        if len(rows):
            figure = Figure((6.5 * rows["condition"].nunique(), 5), layout="constrained")
            for panel, (condition, own) in zip(
                figure.subplots(1, rows["condition"].nunique(), squeeze=False)[0], rows.groupby("condition", sort=False)
            ):
                draw(panel, own)
                panel.set_title(condition), panel.grid(alpha=0.3), panel.legend(loc="lower right", fontsize=8)
            write_figure(out / f"{name}.png", figure)
    if len(sizes := table[table["model"].isin(STUDIED) & (table["inputs"] == table["inputs"].iloc[0])]):
        write_figure(out / "training_size.png", _sizes(sizes, whole))


def _band(panel: Any, x: np.ndarray, ys: np.ndarray, model: str, label: str, line: str = "-") -> None:
    panel.plot(x, ys.mean(0), line, color=COLOURS[model], label=label)
    panel.fill_between(x, ys.mean(0) - ys.std(0), ys.mean(0) + ys.std(0), color=COLOURS[model], alpha=0.06, lw=0)


def _accuracy(panel: Any, rows: pd.DataFrame, whole: str) -> None:
    reach = 0.0
    for (model, inputs), own in rows.groupby(["model", "inputs"], sort=False):
        area, accuracy = 100 * np.mean(own["area"].tolist(), axis=0), 100 * np.array(own["accuracy"].tolist())
        label = f"{model}, {inputs}" if rows["inputs"].nunique() > 1 else model
        _band(panel, area, accuracy, model, label, LINES.get(inputs, "-"))
        reach = max(reach, np.interp(97, accuracy.mean(0), area))
    panel.set(xlim=(0, reach), ylim=(50, 100), xlabel=f"area (% of the {whole})", ylabel="gaze inside the region (%)")


def _calibration(panel: Any, rows: pd.DataFrame) -> None:
    panel.plot([0, 1], [0, 1], color="grey", lw=0.8)
    for model, own in rows.groupby("model", sort=False):
        coverage = np.array(own["coverage"].tolist())
        _band(panel, LEVELS, coverage, model, f"{model} ({np.abs(coverage.mean(0) - LEVELS).mean():.3f})")
    panel.set(xlim=(0, 1), ylim=(0, 1), xlabel="the region's stated level", ylabel="gaze inside it")


def _sizes(table: pd.DataFrame, whole: str) -> Figure:
    figure = Figure((14, 4.5), layout="constrained")
    titles = {
        "fit_seconds": "training (s)",
        "predict_ms": "one prediction (ms)",
        "accuracy_at_4%": f"gaze inside 4% of the {whole}",
    }
    for panel, (column, title) in zip(figure.subplots(1, 3), titles.items()):
        for (condition, model), own in table.sort_values("frames").groupby(["condition", "model"]):
            style = {"color": COLOURS[model], "ls": "--" if condition == "parked" else "-", "marker": "o", "capsize": 2}
            panel.errorbar(own["frames"], own[column], own.get(f"{column}_sd"), label=f"{model}, {condition}", **style)
        panel.set(xscale="log", xlabel="frames trained on", ylabel=title), panel.grid(alpha=0.3)
    panel.legend(fontsize=8)
    return figure
