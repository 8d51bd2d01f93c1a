"""From pictures of tags to their poses in one frame."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdmcorpus.geometry.bundle import Bundle, Sightings, sighting_errors, solve_bundle, tag_position_sd
from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import Pose, columns_of
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.tags.corners import Sighting

PRINT_ERROR = 0.0003  # of a tag's size: what more views do not average away; a rule of thumb


class View(NamedTuple):
    """One picture, and the tags that it shows."""

    name: str
    camera: str
    lens: Lens
    sightings: list[Sighting]
    time: float = np.nan  # seconds, in a video


@dataclass(frozen=True)
class Sized:
    """The tags with a known size that have one of some roles."""

    settings: RigSettings
    roles: Container[str]

    def __contains__(self, tag: object) -> bool:
        if not isinstance(tag, int | np.integer):
            return False
        return self.settings.role(int(tag)) in self.roles and bool(self.settings.size(int(tag)))


@dataclass(frozen=True)
class TagMap:
    """A solved bundle, with the views and the tag numbers that its indices stand for."""

    views: Sequence[View]
    tags: np.ndarray
    bundle: Bundle

    @classmethod
    def solved(cls, views: Sequence[View], settings: RigSettings, unknown_lens: Lens | None = None) -> "TagMap":
        """`views` must show at least one tag."""
        seen = [sighting for view in views for sighting in view.sightings]
        tags, tag_indices = np.unique([sighting.tag for sighting in seen], return_inverse=True)
        sightings = Sightings(
            view=np.repeat(np.arange(len(views)), [len(view.sightings) for view in views]),
            tag=tag_indices,
            corners=np.array([sighting.corners for sighting in seen]),
            covariance=np.array([sighting.covariance for sighting in seen]),
        )
        lenses = list(dict.fromkeys(view.lens for view in views))
        bundle = Bundle(
            sightings,
            sizes=np.array([settings.size(tag) for tag in tags]),
            lenses=lenses,
            lens_of=np.array([lenses.index(view.lens) for view in views]),
            times=np.array([view.time for view in views]),
            unknown_lens=None if unknown_lens is None else lenses.index(unknown_lens),
        )
        solve_bundle(bundle)
        return cls(views, tags, bundle)

    def tag_rows(self, frame_from_world: Pose) -> pd.DataFrame:
        """The tags that most of their sightings agree on."""
        bundle = self.bundle
        inlier_counts = np.bincount(bundle.sightings.tag, sighting_errors(bundle).inliers)
        agreed = inlier_counts > np.bincount(bundle.sightings.tag) / 2
        poses = frame_from_world * Pose.from_matrix(bundle.world_from_tag[agreed])
        position_sd = np.hypot(tag_position_sd(bundle), PRINT_ERROR * bundle.sizes)
        columns = {"tag": self.tags[agreed], "size": bundle.sizes[agreed], "position_sd": position_sd[agreed]}
        return pd.DataFrame(columns | columns_of(poses))

    def error_rows(self, part: str) -> pd.DataFrame:
        """Rows of `calibration_errors`: the first for all sightings, then one for each camera, photo and tag."""
        pixels, inliers = sighting_errors(self.bundle)
        sightings = pd.DataFrame(
            {"square": np.where(inliers, pixels**2, np.nan), "rejected": np.isfinite(pixels) & ~inliers}
        )
        views = [self.views[index] for index in self.bundle.sightings.view]
        groupings = {
            "all": np.full(len(sightings), part),
            "camera": np.array([view.camera for view in views]),
            "photo": np.array([view.name for view in views]),
            "tag": self.tags[self.bundle.sightings.tag].astype(str),
        }
        summaries = {
            by: sightings.groupby(names, sort=False).agg(
                sightings=("square", "count"), rejected=("rejected", "sum"), mean_square=("square", "mean")
            )
            for by, names in groupings.items()
        }
        table = pd.concat(summaries, names=["by", "name"]).reset_index()
        table["rms"] = np.sqrt(table.pop("mean_square"))
        return table.assign(part=part)


def overall_rms(errors: pd.DataFrame) -> float:
    """In pixels, from `error_rows`."""
    return errors["rms"][errors["by"] == "all"].iloc[0]


def error_summary(errors: pd.DataFrame) -> str:
    """`error_rows` in a line."""
    overall = errors[errors["by"] == "all"].iloc[0]
    worst_rows = [errors[errors["by"] == by].dropna().nlargest(1, "rms").iloc[0] for by in ("photo", "tag", "camera")]
    worst = ", ".join(f"{row['by']} {row['name']} {row['rms']:.2f}" for row in worst_rows)
    return (
        f"{overall['rms']:.2f} px RMS over {overall['sightings']} sightings, {overall['rejected']} rejected "
        f"(worst: {worst})"
    )
