"""A session's predicted gaze regions in its cabin: on its zones, its windshield and its road camera."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.pose import POSITION
from mdmcorpus.models.gaze.base import GazeModel
from mdmcorpus.models.gaze.dataset import TARGETS, Dataset, by_driver, head_rows
from mdmcorpus.models.gaze.predictor import Predictor
from mdmcorpus.models.gaze.regions import distances_to
from mdmcorpus.models.gaze.zones import Patch, Plane, zone_probabilities
from mdmcorpus.query.cameras import PlacedCamera, road_camera
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.rig import Zone

ROAD_DISTANCES = np.arange(10, 201, 10)  # metres, as in the paper
ROAD_COLUMNS = 96
LEVELS = np.linspace(0, 0.999, 200)


@dataclass(frozen=True)
class Region:
    model: GazeModel
    eyes: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    def level(self, points: np.ndarray) -> np.ndarray:
        """For each point of the cabin, the level of the smallest region that holds it."""
        return np.interp(distances_to(points, self.eyes, self.mean, self.sd), self.model.radius(LEVELS), LEVELS)


@dataclass(frozen=True)
class Projection:
    session: SessionView
    predictor: Predictor
    data: Dataset  # the session's frames, in order

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.predictor.predict(self.data)

    @cached_property
    def eyes(self) -> np.ndarray:
        return self.session.table("head_pose", POSITION).to_numpy()

    @cached_property
    def _angles(self) -> tuple[np.ndarray, np.ndarray]:
        if self.predictor.columns.targets != TARGETS:
            raise MdmError(
                "zones and projections need a model of azimuth and elevation. Train one with the default targets."
            )
        values = self.predictions.to_numpy()
        return values[:, :2], values[:, 2:4]

    def zones(self, zones: Mapping[str, Zone]) -> pd.DataFrame:
        """`p_<zone>` for each frame, and `p_other`."""
        (mean, sd), shares = self._angles, np.full((len(self.data), len(zones) + 1), np.nan)
        for condition, model in self.predictor.models.items():
            if (rows := self.data.is_in(condition) & np.isfinite(mean[:, 0] + self.eyes[:, 0])).any():
                markers, usual = self.session.table("markers"), np.nanmedian(self.eyes, axis=0)
                patches = {name: Patch.of(name, zone, markers, usual) for name, zone in zones.items()}
                shares[rows] = zone_probabilities(model, mean[rows], sd[rows], self.eyes[rows], patches)
        return pd.DataFrame(shares, self.data.rows.index, [f"p_{name}" for name in [*zones, "other"]])

    @cached_property
    def _conditions(self) -> dict[str, np.ndarray]:
        return {condition: self.data.is_in(condition) for condition in self.predictor.models}

    def region(self, t: float) -> Region | None:
        """That of the nearest frame, if one is near and has a prediction."""
        (mean, sd), times = self._angles, self.data.rows["t"].to_numpy()
        frame = int(np.nan_to_num(np.abs(times - t), nan=np.inf).argmin())
        if not abs(times[frame] - t) < 0.05 or np.isnan(mean[frame, 0]):
            return None
        [model] = (self.predictor.models[condition] for condition, rows in self._conditions.items() if rows[frame])
        return Region(model, self.eyes[frame], mean[frame], sd[frame])

    @cached_property
    def windshield(self) -> tuple[Plane, pd.DataFrame] | None:
        """The plane that fits the windshield's markers, and their places on it."""
        names = self.session.rig.settings.markers.windshield
        markers = self.session.table("markers").set_index("marker").reindex(names)[POSITION].dropna()
        if len(markers) < 3:
            return None
        plane = Plane.through(markers.to_numpy(), np.nanmedian(self.eyes, axis=0))
        return plane, pd.DataFrame(plane.flat(markers.to_numpy()), markers.index)

    @cached_property
    def road(self) -> PlacedCamera | None:
        return road_camera(self.session)

    @cached_property
    def _road_points(self) -> np.ndarray:
        assert self.road
        width, height = self.road.lens.size
        rays = self.road.lens.scaled((ROAD_COLUMNS, round(ROAD_COLUMNS * height / width))).pixel_rays
        return rays * ROAD_DISTANCES[:, None, None, None]

    def road_levels(self, t: float) -> np.ndarray | None:
        """`Region.level` over a coarse picture of the road camera, averaged over `ROAD_DISTANCES`."""
        region = self.region(t)
        if region is None or self.road is None or np.isnan(pose := self.road.pose(np.array([t]))[0][0]).any():
            return None
        return region.level(self._road_points @ pose[:3, :3].T + pose[:3, 3]).mean(0)


def projections(sessions: Sequence[SessionView], predictor: Predictor) -> Iterator[Projection]:
    for own in by_driver(sessions):
        rows = head_rows(own, predictor.columns)
        for session in own:
            yield Projection(session, predictor, Dataset(rows[rows["session"] == session.name], predictor.columns))
