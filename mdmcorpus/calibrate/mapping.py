"""From pictures of tags to their poses in one frame."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.geometry.bundle import Bundle, Sightings, sighting_errors, solve_bundle, tag_position_sd
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, columns_of
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.tags.corners import Sighting

PRINT_ERROR = 0.0003  # of a tag's size: what more views do not average away


class View(NamedTuple):
    name: str
    camera: str
    lens: Lens
    sightings: list[Sighting]
    time: float = np.nan  # in a video


@dataclass(frozen=True)
class Sized:
    """The tags with a known size that have one of some roles."""

    settings: RigSettings
    roles: Container[str]

    def __contains__(self, tag: Any) -> bool:
        return self.settings.role(tag) in self.roles and bool(self.settings.size(tag))


@dataclass(frozen=True)
class TagMap:
    views: Sequence[View]
    tags: np.ndarray
    bundle: Bundle

    @classmethod
    def solved(cls, views: Sequence[View], settings: RigSettings, unknown_lens: Lens | None = None) -> "TagMap":
        """`views` must show at least one tag."""
        seen = [(index, *sighting) for index, view in enumerate(views) for sighting in view.sightings]
        view, tag, corners, covariance = map(np.array, zip(*seen))
        tags, tag = np.unique(tag, return_inverse=True)
        lenses = list(dict.fromkeys(view.lens for view in views))
        bundle = Bundle(
            Sightings(view, tag, corners, covariance),
            np.array([settings.size(tag) for tag in tags]),
            lenses,
            np.array([lenses.index(view.lens) for view in views]),
            np.array([view.time for view in views]),
            lenses.index(unknown_lens) if unknown_lens else None,
        )
        solve_bundle(bundle)
        return cls(views, tags, bundle)

    def tag_rows(self, frame_from_world: Pose) -> pd.DataFrame:
        """The tags that most of their sightings agree on."""
        bundle, inliers = self.bundle, sighting_errors(self.bundle).inliers
        placed = 2 * np.bincount(bundle.sightings.tag, inliers) > np.bincount(bundle.sightings.tag)
        poses = frame_from_world * Pose.from_matrix(bundle.world_from_tag[placed])
        sd = np.hypot(tag_position_sd(bundle), PRINT_ERROR * bundle.sizes)
        rows = {"tag": self.tags[placed], "size": bundle.sizes[placed], "position_sd": sd[placed]}
        return pd.DataFrame(rows | columns_of(poses))

    def error_rows(self, part: str) -> pd.DataFrame:
        pixels, inliers = sighting_errors(self.bundle)
        views = [self.views[index] for index in self.bundle.sightings.view]
        rows = pd.DataFrame(
            {"square": np.where(inliers, pixels**2, np.nan), "rejected": np.isfinite(pixels) & ~inliers}
        )
        names = {
            "all": np.full(len(rows), part),
            "camera": np.array([view.camera for view in views]),
            "photo": np.array([view.name for view in views]),
            "tag": self.tags[self.bundle.sightings.tag].astype(str),
        }
        sums = {"sightings": ("square", "count"), "rejected": ("rejected", "sum"), "rms": ("square", "mean")}
        table = pd.concat(
            {by: rows.groupby(key, sort=False).agg(**sums) for by, key in names.items()}, names=["by", "name"]
        )
        return table.reset_index().assign(rms=np.sqrt(table["rms"].to_numpy()), part=part)


def error_summary(errors: pd.DataFrame) -> str:
    whole = errors[errors["by"] == "all"].iloc[0]
    worst = [errors[errors["by"] == by].dropna().nlargest(1, "rms").iloc[0] for by in ("photo", "tag", "camera")]
    text = ", ".join(f"{row['by']} {row['name']} {row['rms']:.2f}" for row in worst)
    return (
        f"{whole['rms']:.2f} px RMS over {whole['sightings']} sightings, {whole['rejected']} rejected (worst: {text})"
    )
