"""The reliability analysis as files."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdmcorpus.export.owned import write_figure, write_frame

TITLES = {"mdm": "mdm's edge tracker", "paper": "The paper's: per-tag poses, Kabsch"}


def write_reliability(table: pd.DataFrame, seen: pd.DataFrame, out: Path) -> None:
    for estimator, name in (("mdm", "reliability"), ("paper", "reliability_paper")):
        write_frame(out / f"{name}.parquet", table[table["estimator"] == estimator].drop(columns="estimator"))
    write_frame(out / "tags_seen.parquet", seen)
    write_figure(out / "reliability.png", reliability_figure(table, seen))


def reliability_figure(table: pd.DataFrame, seen: pd.DataFrame) -> Figure:
    """Figure 9 of the corpus paper for both estimators, and the tags seen in a frame."""
    figure = Figure((13, 7), layout="constrained")
    panels = figure.subplot_mosaic([["mdm mean", "paper mean", "seen"], ["mdm sd", "paper sd", "seen"]])
    for (estimator, axis), rows in table.groupby(["estimator", "axis"], sort=False):
        errors = 2 * rows["standard_error"].fillna(0)
        panels[f"{estimator} mean"].errorbar(
            rows["n_tags"], rows["mean"], errors, marker="o", ms=4, capsize=2, label=axis
        )
        panels[f"{estimator} sd"].plot(rows["n_tags"], rows["sd"], marker="o", ms=4)
    for estimator, title in TITLES.items():
        panels[f"{estimator} mean"].set(title=title, ylabel="mean difference from all tags (deg)")
        panels[f"{estimator} sd"].set(xlabel="tags in the subset", ylabel="its standard deviation (deg)")
        for statistic in ("mean", "sd"):
            panels[f"{estimator} {statistic}"].set_ylim(bottom=0)
    panels["mdm mean"].legend(title="bars: 2 standard errors")
    panels["seen"].bar(seen["n_tags"], 100 * seen["share"], color="grey")
    panels["seen"].set(title="Tags in a frame", xlabel="tags (0: no pose)", ylabel="frames (%)")
    for panel in panels.values():
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.grid(alpha=0.3)
    return figure
