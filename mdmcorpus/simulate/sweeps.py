"""Drivers who turn their heads every way before a depth camera, labelled with the truth instead of a cap."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import tomli_w
from scipy.interpolate import PchipInterpolator, PPoly

from mdmcorpus.geometry.pose import ANGLES, angles_of, columns_of
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.settings.rig import RigSettings
from mdmcorpus.simulate.car import Car
from mdmcorpus.simulate.drive import Drive, Script
from mdmcorpus.simulate.rig import rig_settings
from mdmcorpus.simulate.session import Simulation
from mdmcorpus.store.facts import LensValues, RigFacts
from mdmcorpus.store.session import SessionFolder

CAMERA = "picoflex"
WIDEST = np.array([80, 30, 20, 0.03, 0.03, 0.015])  # yaw, pitch and roll, and the neck's shift


class Sweep(Script):
    @cached_property
    def _motion(self) -> PPoly:
        """A new pose every `turn_seconds`. The widest are held longer, so that yaw is spread about evenly."""
        t = np.arange(-4, self.drive.seconds + 4, self.drive.turn_seconds)
        return PchipInterpolator(t, WIDEST * self.rng(1).uniform(-1.3, 1.3, (len(t), 6)).clip(-1, 1))


@dataclass(frozen=True)
class SweepSession:
    driver: int
    seconds: float
    turn_seconds: float = 1.0

    @cached_property
    def _simulation(self) -> Simulation:
        glasses = self.driver % 3 == 2
        drive = Drive(self.seconds, self.driver, glasses, devices=(CAMERA,), turn_seconds=self.turn_seconds, slip=0)
        return Simulation(Sweep(Car(), drive))

    def write(self, folder: Path) -> None:
        """The raw session."""
        folder.mkdir(parents=True)
        self._simulation.write_device(folder, CAMERA)
        (folder / "session.toml").write_text(tomli_w.dumps({"driver": self._simulation.about_driver}))

    def label(self, session: SessionFolder) -> None:
        """Give the ingested session its true rig, camera and head poses."""
        script, times = self._simulation.script, self._simulation.device_times(CAMERA)
        with session.writing("rig", STEPS["rig"].version) as out:
            settings = RigSettings.model_validate(rig_settings(script.car, False))
            lenses = {CAMERA: LensValues(**asdict(script.car.lenses[CAMERA]))}
            out.keep(RigFacts(number=1, source="simulated", settings=settings, lenses=lenses))
        with session.writing("cameras", STEPS["cameras"].version) as out:
            span = {"stream": CAMERA, "device_start": 0.0, "device_end": times[-1] + 1}
            out.write("cameras", span | columns_of(script.cabin_from_camera(CAMERA, 0)))
        with session.writing("head", STEPS["head"].version) as out:
            poses = script.cabin_from_head(self._simulation.times(CAMERA))
            about = {"frame": np.arange(len(times)), "device_t": times, "stream": CAMERA, "rotation_sd": 0.0}
            out.write("head_pose", about | columns_of(poses) | dict(zip(ANGLES, angles_of(poses.rotation).T)))
