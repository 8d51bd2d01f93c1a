"""A head-pose benchmark as tables and a figure."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mdmcorpus.analysis.benchmark import AXES, TURNS
from mdmcorpus.export.owned import write_figure, write_frame

OFFSETS = {
    "head": "one mean rotation of the head's frame is removed for each driver",
    "cabin": "one mean rotation of the cabin's frame is removed for each driver",
    "none": "errors are absolute",
}
MOST_GROUPS = 8


def write_benchmark(table: pd.DataFrame, out: Path) -> str:
    """Gives table III as text."""
    overall = table[table["by"] == "all"].drop(columns=["by", "group"])
    write_frame(out / "errors.parquet", overall[overall["axis"] != "geodesic"])
    write_frame(out / "breakdown.parquet", table)
    write_figure(out / "errors.png", _figure(table[table["frames"] == "all"]))
    rows = overall.set_index(["frames", "estimator"])
    shown, counts = (
        rows.pivot(columns="axis", values="mae")[["roll", "yaw", "pitch", "geodesic"]],
        rows.query("axis == 'yaw'"),
    )
    shown = shown.assign(**{"missed %": 100 * counts["missed"]}).join(counts[["n_drivers", "n_frames", "left_out"]])
    lines = ["Mean absolute errors in degrees:", shown.round(2).rename_axis(columns=None).to_string(na_rep="")]
    lines += [f"{name}: {OFFSETS[offset]}" for name, offset in counts.loc["all"]["offset"].items()]
    return "\n".join([*lines, f"Frames that are left_out have no trusted label. Wrote {out}"])


def _figure(table: pd.DataFrame) -> Figure:
    figure = Figure((13, 7.5), layout="constrained")
    figure.suptitle("Mean absolute error on all frames. Whiskers are 95% intervals over drivers.")
    panels = figure.subplot_mosaic([["axis", "rotation", "missed"], ["glasses", "activity", "activity"]])
    geodesic, estimators = table[table["axis"] == "geodesic"], list(table["estimator"].unique())
    bars = _bars(panels["axis"], table[table["by"] == "all"].assign(group=lambda rows: rows["axis"]), AXES, estimators)
    panels["axis"].set_ylabel("error (deg)")
    for by in ("rotation", "glasses", "activity"):
        rows = geodesic[geodesic["by"] == by]
        largest = rows.groupby("group")["n_frames"].sum().nlargest(MOST_GROUPS).index
        groups = [name for name in TURNS if name in largest] if by == "rotation" else list(largest)
        _bars(panels[by], rows, groups, estimators)
        panels[by].set(ylabel="geodesic error (deg)", xlabel=by + " (deg)" * (by == "rotation"))
        if by == "rotation":
            _bars(panels["missed"], rows.assign(mae=100 * rows["missed"], high=np.nan), groups, estimators)
            panels["missed"].set(ylabel="missed frames (%)", xlabel="rotation (deg)")
    for text in figure.legend(bars, estimators, loc="outside lower center", ncols=4).get_texts():
        text.set_parse_math(False)
    return figure


def _bars(panel: Any, rows: pd.DataFrame, groups: list[str], estimators: list[str]) -> list[Any]:
    width, bars = 0.8 / len(estimators), []
    for number, name in enumerate(estimators):
        own = rows[rows["estimator"] == name].set_index("group").reindex(groups)
        places = np.arange(len(groups)) - 0.4 + (number + 0.5) * width
        bars.append(panel.bar(places, own["mae"], width))
        panel.vlines(places, own["low"].where(own["high"].notna()), own["high"], "black", lw=1)
    panel.set_xticks(range(len(groups)), [name[:18] for name in groups], parse_math=False, size=9)
    panel.set(xlim=(-0.6, max(len(groups), 3) - 0.4), ylim=(0, None))
    panel.grid(axis="y", alpha=0.3)
    return bars
