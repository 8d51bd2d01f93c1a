"""A session's predicted gaze regions in its cabin: on its zones, its windshield and its road camera."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
ROAD_COLUMNS = 96  # of the coarse picture on which levels are computed
LEVELS = np.linspace(0, 0.999, 200)  # at which a model's radius is tabulated, to be inverted
FRAME_TOLERANCE = 0.05  # seconds between a time and the frame that stands for it; a rule of thumb


class Windshield(NamedTuple):
    plane: Plane
    markers: pd.DataFrame  # by name: metres to the right and up, on the plane


@dataclass(frozen=True)
class Region:
    """One frame's predicted gaze."""

    model: GazeModel
    eyes: np.ndarray  # (3,) metres in the cabin
    mean: np.ndarray  # (2,) degrees of azimuth and elevation
    sd: np.ndarray  # (2,) degrees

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
    def times(self) -> np.ndarray:
        return self.data.rows["t"].to_numpy()

    @cached_property
    def eyes(self) -> np.ndarray:
        return self.session.table("head_pose", POSITION).to_numpy()

    @cached_property
    def _mean_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        """Each is (frames, 2) degrees."""
        if self.predictor.columns.targets != TARGETS:
            raise MdmError(
                "zones and projections need a model of azimuth and elevation. Train one with the default targets."
            )
        values = self.predictions.to_numpy()
        return values[:, :2], values[:, 2:4]

    def zones(self, zones: Mapping[str, Zone]) -> pd.DataFrame:
        """`p_<zone>` for each frame, and `p_other`."""
        mean, sd = self._mean_and_sd
        is_predicted = np.isfinite(mean[:, 0]) & np.isfinite(self.eyes[:, 0])
        shares = np.full((len(self.data), len(zones) + 1), np.nan)
        for condition, model in self.predictor.models.items():
            rows = self._conditions[condition] & is_predicted
            if rows.any():
                shares[rows] = zone_probabilities(model, mean[rows], sd[rows], self.eyes[rows], self._patches(zones))
        return pd.DataFrame(shares, self.data.rows.index, [f"p_{name}" for name in [*zones, "other"]])

    def table(self, zones: Mapping[str, Zone]) -> pd.DataFrame:
        """Each frame's prediction; with the zones' probabilities, if the model is one of azimuth and elevation."""
        parts = [self.data.rows[["session", "frame", "t", "driving"]], self.predictions]
        if zones and self.predictor.columns.targets == TARGETS:
            parts.append(self.zones(zones))
        return pd.concat(parts, axis=1)

    def _patches(self, zones: Mapping[str, Zone]) -> dict[str, Patch]:
        markers = self.session.table("markers")
        return {name: Patch.of(name, zone, markers, self._usual_eyes) for name, zone in zones.items()}

    @cached_property
    def _usual_eyes(self) -> np.ndarray:
        return np.nanmedian(self.eyes, axis=0)

    @cached_property
    def _conditions(self) -> dict[str, np.ndarray]:
        """For each of the predictor's models, a mask of the frames that it serves."""
        return {condition: self.data.is_in(condition) for condition in self.predictor.models}

    def region(self, t: float) -> Region | None:
        """That of the nearest frame, if one is near and has a prediction."""
        mean, sd = self._mean_and_sd
        seconds_off = np.nan_to_num(np.abs(self.times - t), nan=np.inf)
        frame = int(seconds_off.argmin())
        if seconds_off[frame] >= FRAME_TOLERANCE or np.isnan(mean[frame, 0]):
            return None
        [model] = (self.predictor.models[condition] for condition, rows in self._conditions.items() if rows[frame])
        return Region(model, self.eyes[frame], mean[frame], sd[frame])

    @cached_property
    def windshield(self) -> Windshield | None:
        """The plane that fits the windshield's markers, and their places on it."""
        names = self.session.rig.settings.markers.windshield
        markers = self.session.table("markers").set_index("marker").reindex(names)[POSITION].dropna()
        if len(markers) < 3:
            return None
        plane = Plane.through(markers.to_numpy(), self._usual_eyes)
        return Windshield(plane, pd.DataFrame(plane.flat(markers.to_numpy()), markers.index))

    @cached_property
    def road(self) -> PlacedCamera | None:
        return road_camera(self.session)

    @cached_property
    def _road_points(self) -> np.ndarray:
        """(distances, rows, columns, 3) points in the road camera's frame."""
        assert self.road
        width, height = self.road.lens.size
        rays = self.road.lens.scaled((ROAD_COLUMNS, round(ROAD_COLUMNS * height / width))).pixel_rays
        return rays * ROAD_DISTANCES[:, None, None, None]

    def road_levels(self, t: float) -> np.ndarray | None:
        """`Region.level` over a coarse picture of the road camera, averaged over `ROAD_DISTANCES`."""
        region = self.region(t)
        if region is None or self.road is None:
            return None
        cabin_from_camera = self.road.pose(np.array([t]))[0][0]  # (4, 4)
        if np.isnan(cabin_from_camera).any():
            return None
        return region.level(self._road_points @ cabin_from_camera[:3, :3].T + cabin_from_camera[:3, 3]).mean(0)


def projections(sessions: Sequence[SessionView], predictor: Predictor) -> Iterator[Projection]:
    for driver_sessions in by_driver(sessions):
        rows = head_rows(driver_sessions, predictor.columns)
        for session in driver_sessions:
            yield Projection(session, predictor, Dataset(rows[rows["session"] == session.name], predictor.columns))
