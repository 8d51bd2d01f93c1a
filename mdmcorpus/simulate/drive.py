"""What happens in a session, as functions of session time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, PPoly

from mdmcorpus.geometry.pose import Pose, direction_of, from_angles
from mdmcorpus.simulate.cameras import Optics
from mdmcorpus.simulate.car import EYES, MARKERS, Car, facing
from mdmcorpus.simulate.driver import Driver
from mdmcorpus.simulate.render import MOMENT, Thing, ellipsoid, panel

CLAP, SLAM, OUTSIDE_CLAP, START = 1.3, 2.0, 2.7, 3.2  # seconds
NECK = np.array([-0.09, 0, -0.11])  # metres in the head's frame: the point that it turns about
HIDDEN = 0.15  # seconds either side of a slip in which a hand covers the cap


@dataclass(frozen=True)
class Drive:
    """The parameters of one simulated session."""

    seconds: float = 16
    driver: int = 0
    glasses: bool = False
    devices: tuple[str, ...] = ("cap", "road", "face", "picoflex", "dewetron")  # `cap` is the cap's camera
    bitrate: int | None = None  # of the cap's camera, in bits a second; None for a steady quality
    optics: Optics = field(default_factory=Optics)
    turn_seconds: float = 0.35  # that a head turn takes
    headrest: bool = False  # hides the lower half of the cap
    slip: float = 4.0  # degrees, three quarters of the way through
    bump: float = 0.0  # degrees that the cap's camera is knocked by, half way through
    stabilised: bool = False  # the cap's camera wanders against the car
    sound: bool = True


class Glance(NamedTuple):
    start: float
    end: float
    marker: int | None  # None for a road target


def _ease(x: Any) -> np.ndarray:
    """A smooth step from 0 to 1, as x goes from 0 to 1."""
    x = np.clip(x, 0, 1)
    return x**3 * (10 - 15 * x + 6 * x * x)


@dataclass(frozen=True)
class Script:
    car: Car
    drive: Drive

    @cached_property
    def driver(self) -> Driver:
        return Driver(self.drive.driver, self.drive.glasses)

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.car.seed, self.drive.driver, purpose])

    @cached_property
    def activities(self) -> dict[str, tuple[float, float]]:
        bounds = START + (self.drive.seconds - START) * np.array([0, 0.22, 0.5, 0.99])
        return dict(zip(("parked: board", "parked: markers", "driving: markers"), pairwise(bounds)))

    @property
    def slip_time(self) -> float:
        return 0.75 * self.drive.seconds if self.drive.slip else -9.0

    @cached_property
    def glances(self) -> list[Glance]:
        rng, turn = self.rng(0), self.drive.turn_seconds
        glances: list[Glance] = []
        start = self.activities["parked: markers"][0] + 2 * turn
        while (end := start + rng.uniform(0.35, 0.7)) < self.drive.seconds - turn - 0.2:
            marker = None if len(glances) % 5 == 4 else int(rng.integers(1, len(MARKERS) + 1))
            glances.append(Glance(round(start, 3), round(end, 3), marker))
            start = end + 2 * turn + rng.uniform(0.1, 0.5) * (1 + min(self.drive.seconds / 20, 10))
        return glances

    def board(self, t: Any) -> np.ndarray:
        return np.stack(
            [3.2 + 0.3 * np.sin(0.7 * t), 0.3 + 1.1 * np.sin(0.9 * t), 0.35 + 0.3 * np.sin(1.3 * t)], axis=-1
        )

    def target(self, glance: Glance) -> np.ndarray:
        return np.array([25.0, -7, 2.5]) if glance.marker is None else MARKERS[glance.marker - 1]

    @cached_property
    def _motion(self) -> PPoly:
        """Angles and the neck's shift. The head goes part of the way to each target, and ends as it began."""
        seconds, turn, rng = self.drive.seconds, self.drive.turn_seconds, self.rng(1)
        t = np.arange(-3, seconds + 3, 1 / 120)
        motion = np.zeros((len(t), 6))
        for hertz in (0.13, 0.4, 1.1):
            phase = 2 * np.pi * (t[:, None] * max(1, round(hertz * seconds)) / seconds + rng.random(6))
            motion += np.sin(phase) * np.repeat([0.5, 0.002], 3) / (1 + hertz)
        looks = [(*self.activities["parked: board"], None), *((g.start, g.end, self.target(g)) for g in self.glances)]
        for start, end, target in looks:
            near = slice(*np.searchsorted(t, [start - turn, end + turn]))
            azimuth, elevation = direction_of(np.atleast_2d(self.board(t[near]) if target is None else target) - EYES)
            amount = _ease((t[near] - start) / turn + 1) * _ease((end - t[near]) / turn + 1) * rng.uniform(0.55, 0.75)
            motion[near, :3] += amount[:, None] * np.column_stack([azimuth, -0.7 * elevation, -0.06 * azimuth])
        return CubicSpline(t, motion)

    def cabin_from_head(self, t: Any) -> Pose:
        motion = self._motion(t)
        neck = Pose.from_components(
            EYES + self.driver.seat + NECK + motion[..., 3:], from_angles(motion[..., :3] + self.driver.posture)
        )
        return neck * Pose.from_translation(-NECK)

    def cabin_from_cap(self, t: Any) -> Pose:
        slipped = self.drive.slip * _ease((np.asarray(t) - self.slip_time) / HIDDEN + 0.5)
        slip = Pose.from_rotation(from_angles(np.multiply.outer(slipped, [0.6, -0.64, 0.48])))
        return self.cabin_from_head(t) * self.driver.head_from_cap * slip

    @cached_property
    def _mounts(self) -> dict[str, Pose]:
        """Cameras are never put back quite where they were calibrated."""
        rng = self.rng(2)
        nudges = {
            name: Pose.from_components(rng.normal(0, 0.004, 3), from_angles(rng.normal(0, 0.7, 3)))
            for name in self.car.cameras
        }
        return {name: Pose.from_matrix(pose) * nudges[name] for name, pose in self.car.cameras.items()}

    def cabin_from_camera(self, name: str, t: Any) -> Pose:
        t = np.asarray(t)
        turn = np.zeros(t.shape)  # degrees
        if name == self.car.cap_camera:
            turn = np.where(t >= self.drive.seconds / 2, self.drive.bump, 0.0)
            if self.drive.stabilised:
                turn = turn + 1.5 * np.sin(2.3 * t)
        return self._mounts[name] * Pose.from_rotation(from_angles(np.multiply.outer(turn, [0.36, 0.8, 0.48])))

    def signals(self, t: np.ndarray) -> dict[str, np.ndarray]:
        going = _ease((t - self.activities["driving: markers"][0]) / 3)
        return {
            "Speed": going * (45 + 8 * np.sin(0.3 * t)),
            "SteeringAngle": going * 20 * np.sin(0.5 * t),
            "Brake": 20 * (1 - going),
        }

    def things(self, camera: str, t: float) -> list[Thing]:
        """What moves in a camera's view."""
        if camera == "road":
            start, end = self.activities["parked: board"]
            board = moving([self.car.board], lambda t: facing(self.board(t), EYES, 180), t)
            return [board] if start - 0.3 < t < end + 0.3 else []
        eyes = EYES + self.driver.seat
        cap = moving(self.car.cap, lambda t: self.cabin_from_cap(t).as_matrix(), t)
        parts = [ellipsoid(eyes + (-0.1, 0, -0.42), (0.13, 0.23, 0.28), 0.15)]  # the body
        if self.drive.headrest:
            parts.append(ellipsoid(eyes + (-0.3, -0.01, -0.045), (0.03, 0.15, 0.11), 0.1))
        if camera == self.car.cap_camera and abs(t - self.slip_time) < HIDDEN:
            hand = 0.55 * cap.world_from_body[:3, 3] + 0.45 * self._mounts[camera].translation
            parts.append(ellipsoid(hand, (0.02, 0.11, 0.11), 0.3))
        if (wave := (t - 6) % 11) < 1:  # a hand passes before the face
            parts.append(ellipsoid(eyes + (0.07, 0.3 * (wave - 0.5), -0.06), (0.015, 0.04, 0.07), 0.35))
        if abs(t - CLAP) < 0.8 and camera != self.car.cap_camera:  # the clapperboard
            angle = 0.55 * (1 - np.clip((t - CLAP) / 0.2 + 1, 0, 1) ** 2)
            hinge = eyes + (0.2, -0.25, -0.08 - 0.4 * _ease((abs(t - CLAP) - 0.4) / 0.4))
            along, up = np.array([[0, np.cos(angle), np.sin(angle)], [0, -np.sin(angle), np.cos(angle)]])
            parts += [panel(hinge, (0, 0.17, 0), (0, 0, -0.12), 0.5), panel(hinge, 0.17 * along, 0.025 * up, 0.3)]
        return [Thing(self.driver.head, self.cabin_from_head(t).as_matrix()), cap, Thing(parts)]


def moving(parts: Any, pose_at: Callable[[float], np.ndarray], t: float) -> Thing:
    pose = pose_at(t)
    return Thing(parts, pose, (pose_at(t + MOMENT) - pose) / MOMENT)
