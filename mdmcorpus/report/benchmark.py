"""A head-pose benchmark as tables and a figure."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdmcorpus.analysis.benchmark import AXES, TURNS
from mdmcorpus.export.owned import write_figure, write_frame

OFFSETS = {
    "head": "one mean rotation of the head's frame is removed for each driver",
    "cabin": "one mean rotation of the cabin's frame is removed for each driver",
    "none": "errors are absolute",
}
MOST_GROUPS = 8  # in one panel
LONGEST_LABEL = 18  # characters
GROUP_WIDTH = 0.8  # that a group's bars fill, of the distance between groups


def write_benchmark(table: pd.DataFrame, out: Path) -> str:
    """Gives table III as text."""
    overall = table[table["by"] == "all"].drop(columns=["by", "group"])
    write_frame(out / "errors.parquet", overall[overall["axis"] != "geodesic"])
    write_frame(out / "breakdown.parquet", table)
    write_figure(out / "errors.png", _figure(table[table["frames"] == "all"]))
    return "\n".join([*_table_lines(overall), f"Frames that are left_out have no trusted label. Wrote {out}"])


def _table_lines(overall: pd.DataFrame) -> list[str]:
    rows = overall.set_index(["frames", "estimator"])
    errors = rows.pivot(columns="axis", values="mae")[["roll", "yaw", "pitch", "geodesic"]]
    counts = rows.query("axis == 'yaw'")  # which are the same for every axis
    shown = errors.assign(**{"missed %": 100 * counts["missed"]}).join(counts[["n_drivers", "n_frames", "left_out"]])
    return [
        "Mean absolute errors in degrees:",
        shown.round(2).rename_axis(columns=None).to_string(na_rep=""),
        *(f"{name}: {OFFSETS[offset]}" for name, offset in counts.loc["all"]["offset"].items()),
    ]


def _figure(table: pd.DataFrame) -> Figure:
    figure = Figure((13, 7.5), layout="constrained")
    figure.suptitle("Mean absolute error on all frames. Whiskers are 95% intervals over drivers.")
    panels = figure.subplot_mosaic([["axis", "rotation", "missed"], ["glasses", "activity", "activity"]])
    estimators = list(table["estimator"].unique())

    overall = table[table["by"] == "all"]
    bars = _draw_bars(panels["axis"], overall.assign(group=overall["axis"]), AXES, estimators)
    panels["axis"].set_ylabel("error (deg)")

    geodesic = table[table["axis"] == "geodesic"]
    by_rotation = geodesic[geodesic["by"] == "rotation"]
    turns = [name for name in TURNS if name in _largest_groups(by_rotation)]
    _draw_bars(panels["rotation"], by_rotation, turns, estimators)
    panels["rotation"].set(ylabel="geodesic error (deg)", xlabel="rotation (deg)")
    _draw_bars(panels["missed"], by_rotation.assign(mae=100 * by_rotation["missed"], high=np.nan), turns, estimators)
    panels["missed"].set(ylabel="missed frames (%)", xlabel="rotation (deg)")

    for by in ("glasses", "activity"):
        rows = geodesic[geodesic["by"] == by]
        _draw_bars(panels[by], rows, _largest_groups(rows), estimators)
        panels[by].set(ylabel="geodesic error (deg)", xlabel=by)
    for text in figure.legend(bars, estimators, loc="outside lower center", ncols=4).get_texts():
        text.set_parse_math(False)
    return figure


def _largest_groups(rows: pd.DataFrame) -> list[str]:
    return list(rows.groupby("group")["n_frames"].sum().nlargest(MOST_GROUPS).index)


def _draw_bars(panel: Axes, rows: pd.DataFrame, groups: list[str], estimators: list[str]) -> list[Any]:
    """Bars of `mae`, with whiskers from `low` to `high`. Gives each estimator's handle for a legend."""
    width = GROUP_WIDTH / len(estimators)
    bars = []
    for number, name in enumerate(estimators):
        scores = rows[rows["estimator"] == name].set_index("group").reindex(groups)
        places = np.arange(len(groups)) - GROUP_WIDTH / 2 + (number + 0.5) * width
        bars.append(panel.bar(places, scores["mae"], width))
        panel.vlines(places, scores["low"].where(scores["high"].notna()), scores["high"], "black", lw=1)
    panel.set_xticks(range(len(groups)), [name[:LONGEST_LABEL] for name in groups], parse_math=False, size=9)
    panel.set(xlim=(-0.6, max(len(groups), 3) - 0.4), ylim=(0, None))
    panel.grid(axis="y", alpha=0.3)
    return bars
