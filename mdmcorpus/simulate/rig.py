"""A simulated rig folder."""

from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from mdmcorpus.formats.image import write_image
from mdmcorpus.formats.lens import lens_settings
from mdmcorpus.geometry.pose import Pose, from_angles
from mdmcorpus.progress import progress
from mdmcorpus.simulate.cameras import DepthCamera, Optics, VideoCamera
from mdmcorpus.simulate.car import EYES, FIRST_HELPER, MIDDLE, SKULL, WINDSHIELD, Car, facing, spread_directions
from mdmcorpus.simulate.drive import moving
from mdmcorpus.simulate.files import write_video
from mdmcorpus.simulate.render import Tag, Thing

ZONES = {
    "rear mirror": [14],
    "left mirror": [15],
    "right mirror": [16],
    "speedometer": [19],
    "radio": [20],
    "road": [5, 6, 7, 10, 11],
}
SCAN_FRAMES, SCAN_FPS = 90, 30


def write_rig(folder: Path, car: Car, photos: int = 44, scan: bool = True) -> None:
    """`rig.toml`, `cap.mp4` unless `scan` is off, and a survey of so many photos with the reference stills."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rig.toml").write_text(tomli_w.dumps(rig_settings(car, cabin=photos > 0)))
    rng = np.random.default_rng([car.seed, 3])
    if scan:
        _write_cap_scan(folder / "cap.mp4", car, rng)
    if photos:
        tags = [Thing(car.anchors + car.survey_tags)]
        _write_survey(folder / "survey", car, tags, photos, rng)
        _write_reference_stills(folder / "reference", car, tags, rng)


def _write_cap_scan(path: Path, car: Car, rng: np.random.Generator) -> None:
    camera = VideoCamera(car.lenses[car.cap_camera], [], Optics(), rng)
    pose = car.cameras[car.cap_camera]
    frames = (camera.shoot(pose, lambda t: [moving(car.cap, _turned, t)], n / SCAN_FPS) for n in range(SCAN_FRAMES))
    write_video(path, frames, SCAN_FPS)


def _write_survey(folder: Path, car: Car, tags: list[Thing], photos: int, rng: np.random.Generator) -> None:
    folder.mkdir(exist_ok=True)
    camera = VideoCamera(car.lenses["survey"], tags, Optics(), rng)
    for number, direction in enumerate(progress(spread_directions(photos), "Simulating the survey", photos)):
        place = MIDDLE - 0.25 * direction + rng.uniform(-0.2, 0.2, 3)
        photo = camera.shoot(facing(place, MIDDLE + direction, rng.normal(0, 15)), lambda t: [])
        write_image(folder / f"IMG_{number:04d}.jpg", photo)


def _write_reference_stills(folder: Path, car: Car, tags: list[Thing], rng: np.random.Generator) -> None:
    folder.mkdir(exist_ok=True)
    for name, pose in car.cameras.items():
        if name == "picoflex":
            _, grey = DepthCamera(car.lenses[name], tags, pose, car.seed).shoot([])
            write_image(folder / f"{name}.png", grey)
        else:
            still = VideoCamera(car.lenses[name], tags, Optics(), rng).shoot(pose, lambda t: [])
            write_image(folder / f"{name}.jpg", still)


def _turned(t: float) -> np.ndarray:
    """`cabin_from_cap` during its scan."""
    phase = 2 * np.pi * t * SCAN_FPS / SCAN_FRAMES
    rotation = from_angles([85 * np.sin(phase), 25 * np.sin(2 * phase) - 10, 0])
    return Pose.from_components(EYES + SKULL, rotation).as_matrix()


def rig_settings(car: Car, cabin: bool) -> dict[str, Any]:
    cap = [part for part in car.cap if isinstance(part, Tag)]
    settings: dict[str, Any] = {
        "family": car.family,
        "cap": {"camera": car.cap_camera, "tag_size": cap[0].size, "tags": [tag.number for tag in cap]},
        "cameras": {name: lens_settings(lens) for name, lens in car.lenses.items()},
    }
    if not cabin:
        return settings
    markers = [tag for tag in car.survey_tags if tag.number < FIRST_HELPER]
    return settings | {
        "tag_size": car.survey_tags[-1].size,
        "anchors": {"tag_size": car.anchors[0].size, "tags": [tag.number for tag in car.anchors]},
        "markers": {
            "tag_size": markers[0].size,
            "tags": {str(name): tag.number for name, tag in enumerate(markers, 1)},
            "windshield": [str(name + 1) for name in range(len(WINDSHIELD))],
        },
        "zones": {name: {"markers": list(map(str, numbers)), "margin": 0.1} for name, numbers in ZONES.items()},
        "board": {"camera": "road", "tag": car.board.number, "tag_size": car.board.size},
    }
