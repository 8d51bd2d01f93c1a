from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import fresh, made, mdm, simulated
from mdmcorpus import open_corpus
from mdmcorpus.geometry.pose import Pose, Rotation, degrees_between
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.label.face.fit import FaceFit
from mdmcorpus.label.face.step import depth_points
from mdmcorpus.simulate import Car, Drive, errors_against, write_rig
from mdmcorpus.simulate.compare import paired, rotation_errors
from mdmcorpus.simulate.drive import CLAP, Script
from mdmcorpus.simulate.session import Simulation
from mdmcorpus.store.clocks import Stretch


def labels(work: Path) -> Iterator[dict[str, Any]]:
    """Six drivers with their own faces, seats, postures and cap fits. The first is the reference."""
    car, folder = Car(seed=2), work / "drivers"
    rig = made(folder / "rig", lambda rig: write_rig(rig, car))
    devices = ("cap", "road", "picoflex")
    drives = {
        f"driver{n}": Drive(32, n, glasses=n % 3 == 2, slip=(4, 2, 8)[n % 3], devices=devices) for n in range(21, 27)
    }
    truths = {name: simulated(folder / name, car, drive) for name, drive in drives.items()}
    mdm(
        corpus := fresh(folder / "corpus"),
        "run",
        *(folder / name for name in drives),
        "--rig",
        rig,
        "--out",
        fresh(folder / "export"),
    )
    poses = {name: open_corpus(corpus)[name].table("head_pose") for name in truths}
    pairs = (paired(poses[name], truth["head_pose"], ["frame"], "x") for name, truth in truths.items())
    zeros = Rotation.concatenate([rotation_errors(*pair)[1] for pair in pairs])
    for zero, (name, truth) in zip(zeros, truths.items()):
        session = open_corpus(corpus)[name]
        errors, head = errors_against(session, truth), poses[name]
        yield {
            "driver": name[6:] + ", glasses" * drives[name].glasses,
            "head, deg": "{median:.3f} / {95%:.3f} / {worst:.2f}".format(**errors.loc["head rotation"]),
            "zero from the mean, deg": degrees_between(zero, zeros.mean()),
            "from the first's": degrees_between(zero, zeros[0]),
            "zero_sd": head["zero_sd"].max(),
            "eyes, worst mm": errors.loc["eye position", "worst"],
            "gaze at markers, deg": "{median:.2f} / {95%:.2f}".format(**errors.loc["gaze at marker"]),
            "at the board, 95%": errors.loc["gaze at board", "95%"],
            "frame time, worst ms": errors.loc["frame time", "worst"],
            "unposed %": 100 - errors.loc["head rotation", "labelled %"],
        }


def depth_clock(work: Path) -> Iterator[dict[str, Any]]:
    """50 minutes from one clap. Depth is rendered on demand, and the cap's pose is the truth plus noise."""
    for driver, drift in ((1, 100e-6), (2, -100e-6)):
        script = Script(Car(), Drive(3000, driver, glasses=driver == 2))
        camera, rng = Simulation(script).depth_camera, np.random.default_rng(driver)
        device_times = np.cumsum(rng.uniform(0.85, 1.15, 134_000)) / 45
        true_times, t = 0.3 + (1 + drift) * device_times, np.arange(0, 3000, 1001 / 60000)
        noise = Rotation.from_rotvec(rng.normal(0, 0.015, (len(t), 3)), degrees=True)

        def cloud(
            frame: int, script: Script = script, camera: Any = camera, times: np.ndarray = true_times
        ) -> np.ndarray:
            z = camera.shoot(script.things("picoflex", times[frame]), frame)[0] / np.float32(1000)
            return depth_points(camera.lens.points(np.where(z > 0, z, np.nan)), camera.cabin_from_camera)

        start = Stretch("picoflex", 0, 0.3 + drift * CLAP + 0.005, 1, "sight")
        fit = FaceFit(
            cloud,
            device_times,
            start,
            Trajectory(t, script.cabin_from_cap(t) * Pose.from_rotation(noise), 0.04),
            np.array([0.085, 0, -0.03]),
        )
        fit.run()
        yield {
            "drift, ppm": round(drift * 1e6),
            "worst error from the clap alone, ms": 1e3 * np.abs(start.offset + device_times - true_times).max(),
            "refined, ms": 1e3 * np.abs(fit.clock.offset + fit.clock.rate * device_times - true_times).max(),
            "its own estimate, ms": 1e3 * fit.clock.error,
            "slips found (of 1)": len(fit.spans) - 1,
            "null around the slip, s": fit.spans[-1].start - fit.spans[0].end,
        }
