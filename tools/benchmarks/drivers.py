"""Labels of several drivers against the truth, and the depth camera's clock over a long drive."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import fresh, made, mdm, simulated
from mdmcorpus import open_corpus
from mdmcorpus.geometry.pose import Pose, Rotation, degrees_between
from mdmcorpus.geometry.trajectory import Trajectory
from mdmcorpus.label.face.clouds import depth_points
from mdmcorpus.label.face.fit import fit_to_depth
from mdmcorpus.simulate import Car, Drive, errors_against, write_rig
from mdmcorpus.simulate.compare import paired, rotation_errors
from mdmcorpus.simulate.drive import CLAP, Script
from mdmcorpus.simulate.session import Simulation
from mdmcorpus.store.clocks import Stretch

SLIPS_DEGREES = (4, 2, 8)  # that the drivers' caps take in turn

LONG_DRIVE_SECONDS = 3000
DEPTH_FRAMES, DEPTH_RATE = 134_000, 45  # frames, and frames a second: nearly all of that drive
DEPTH_JITTER = 0.15  # of the interval between two frames
DEPTH_START = 0.3  # the session time at which the depth camera's clock reads zero
CLAP_ERROR = 0.005  # seconds, in the time of the clap that it saw
CAP_PERIOD = 1001 / 60000  # seconds between the frames of the cap's camera
CAP_NOISE_DEGREES = 0.015  # about each axis
LONGEST_CAP_STEP = 0.04  # seconds
EYE_OFFSET = np.array([0.085, 0, -0.03])  # metres, in the cap's frame


def labels(work: Path) -> Iterator[dict[str, object]]:
    """Six drivers with their own faces, seats, postures and cap fits. The first is the reference."""
    car = Car(seed=2)
    folder = work / "drivers"
    rig = made(folder / "rig", lambda rig: write_rig(rig, car))
    drives = {f"driver{number}": _short_drive(number) for number in range(21, 27)}
    truths = {name: simulated(folder / name, car, drive) for name, drive in drives.items()}
    corpus = fresh(folder / "corpus")
    mdm(corpus, "run", *(folder / name for name in drives), "--rig", rig, "--out", fresh(folder / "export"))

    sessions = {name: open_corpus(corpus)[name] for name in drives}
    head_poses = {name: session.table("head_pose") for name, session in sessions.items()}
    zeros = Rotation.concatenate([_zero(head_poses[name], truths[name]["head_pose"]) for name in drives])
    for name, zero in zip(drives, zeros):
        errors = errors_against(sessions[name], truths[name])
        number = name.removeprefix("driver")
        yield {
            "driver": f"{number}, glasses" if drives[name].glasses else number,
            "head, deg": "{median:.3f} / {95%:.3f} / {worst:.2f}".format(**errors.loc["head rotation"]),
            "zero from the mean, deg": degrees_between(zero, zeros.mean()),
            "from the first's": degrees_between(zero, zeros[0]),
            "zero_sd": head_poses[name]["zero_sd"].max(),
            "eyes, worst mm": errors.loc["eye position", "worst"],
            "gaze at markers, deg": "{median:.2f} / {95%:.2f}".format(**errors.loc["gaze at marker"]),
            "at the board, 95%": errors.loc["gaze at board", "95%"],
            "frame time, worst ms": errors.loc["frame time", "worst"],
            "unposed %": 100 - errors.loc["head rotation", "labelled %"],
        }


def _short_drive(driver: int) -> Drive:
    """Every third driver wears glasses."""
    slip = SLIPS_DEGREES[driver % len(SLIPS_DEGREES)]
    return Drive(32, driver, glasses=driver % 3 == 2, slip=slip, devices=("cap", "road", "picoflex"))


def _zero(head_pose: pd.DataFrame, true_head_pose: pd.DataFrame) -> Rotation:
    """The constant rotation between a driver's labelled head frame and the true one."""
    _, zero = rotation_errors(*paired(head_pose, true_head_pose, ["frame"], "x"))
    return zero


def depth_clock(work: Path) -> Iterator[dict[str, object]]:
    """50 minutes from one clap. Depth is rendered on demand, and the cap's pose is the truth plus noise."""
    yield _long_drive(driver=1, drift=100e-6, glasses=False)
    yield _long_drive(driver=2, drift=-100e-6, glasses=True)


def _long_drive(driver: int, drift: float, glasses: bool) -> dict[str, object]:
    rng = np.random.default_rng(driver)
    script = Script(Car(), Drive(LONG_DRIVE_SECONDS, driver, glasses=glasses))
    camera = Simulation(script).depth_camera
    device_times = np.cumsum(rng.uniform(1 - DEPTH_JITTER, 1 + DEPTH_JITTER, DEPTH_FRAMES)) / DEPTH_RATE
    true_times = DEPTH_START + (1 + drift) * device_times

    cap_times = np.arange(0, LONG_DRIVE_SECONDS, CAP_PERIOD)
    noise = Rotation.from_rotvec(rng.normal(0, CAP_NOISE_DEGREES, (len(cap_times), 3)), degrees=True)
    cap = Trajectory(cap_times, script.cabin_from_cap(cap_times) * Pose.from_rotation(noise), LONGEST_CAP_STEP)

    def read_cloud(frame: int) -> np.ndarray:
        millimetres = camera.shoot(script.things("picoflex", true_times[frame]), frame)[0]
        z = millimetres / np.float32(1000)
        return depth_points(camera.lens.points(np.where(z > 0, z, np.nan)), camera.cabin_from_camera)

    def worst_error_ms(clock: Stretch) -> float:
        return 1e3 * np.abs(clock.offset + clock.rate * device_times - true_times).max()

    from_clap = Stretch("picoflex", 0, offset=DEPTH_START + drift * CLAP + CLAP_ERROR, rate=1, method="sight")
    fit = fit_to_depth(read_cloud, device_times, from_clap, cap, EYE_OFFSET)
    return {
        "drift, ppm": round(drift * 1e6),
        "worst error from the clap alone, ms": worst_error_ms(from_clap),
        "refined, ms": worst_error_ms(fit.clock),
        "its own estimate, ms": 1e3 * fit.clock.error,
        "slips found (of 1)": len(fit.placements) - 1,
        "null around the slip, s": fit.placements[-1].start - fit.placements[0].end,
    }
