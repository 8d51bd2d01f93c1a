"""A simulated raw session, and its truth."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import tomli_w

from mdmcorpus.formats.image import write_image
from mdmcorpus.geometry.pose import POSITION, columns_of, direction_of, stack
from mdmcorpus.progress import parallel
from mdmcorpus.simulate import sound
from mdmcorpus.simulate.cameras import DepthCamera, Optics, VideoCamera
from mdmcorpus.simulate.car import EYES, MARKERS, Car
from mdmcorpus.simulate.drive import CLAP, OUTSIDE_CLAP, SLAM, Drive, Script
from mdmcorpus.simulate.files import SOUND_RATE, write_can, write_eaf, write_video
from mdmcorpus.simulate.render import Thing, ellipsoid, panel

MICROPHONES = (-0.45, 0.1, 0.4)
DEPTH_FPS = 45


def write_session(folder: Path, car: Car, drive: Drive) -> dict[str, pd.DataFrame]:
    """Write a raw session. Gives its true tables, with the names and columns of the corpus's."""
    session = Simulation(Script(car, drive))
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        parallel(pool, partial(session.write_device, folder), list(session.recorders), f"Simulating {folder.name}")
    session.write_annotations(folder)
    (folder / "session.toml").write_text(tomli_w.dumps({"driver": session.about_driver}))
    return session.truth()


@dataclass(frozen=True)
class Simulation:
    script: Script

    @property
    def about_driver(self) -> dict[str, object]:
        drive = self.script.drive
        return {"id": f"driver{drive.driver}", "glasses": "clear" if drive.glasses else "none", "simulated": True}

    @cached_property
    def recorders(self) -> dict[str, sound.Recorder]:
        """Every device's clock. All stop together; the cap's camera defines session time."""
        car, drive = self.script.car, self.script.drive
        rng = self.script.rng(3)
        recorders = {}
        for name in (car.cap_camera if name == "cap" else name for name in drive.devices):
            offset, drift = (0, 0) if name == car.cap_camera else (rng.uniform(-1.5, 0.4), rng.uniform(-1e-4, 1e-4))
            place = car.cameras[name][:3, 3] if name in car.cameras else MICROPHONES
            recorders[name] = sound.Recorder(place, offset, 1 + drift, drive.seconds - offset)
        return recorders

    @cached_property
    def sources(self) -> list[sound.Source]:
        rng = self.script.rng(4)
        seconds = self.script.drive.seconds
        engine_start, _ = self.script.activities["driving: markers"]
        return [
            sound.clap(rng, EYES + (0.2, -0.1, 0), CLAP),
            sound.slam(rng, (-0.8, -0.9, 0), SLAM),
            sound.clap(rng, (2.5, 0, 0.3), OUTSIDE_CLAP),
            sound.speech(rng, (-0.7, -0.35, 0.2), -2, seconds + 2),
            sound.engine(rng, (0.8, 0, -0.4), engine_start, seconds - engine_start),
        ]

    def device_times(self, name: str) -> np.ndarray:
        seconds = self.recorders[name].seconds
        if name != "picoflex":
            return np.arange(round(seconds * self.script.car.fps)) / self.script.car.fps
        steps = self.script.rng(5).uniform(0.85, 1.15, int(seconds * DEPTH_FPS)) / DEPTH_FPS
        return (steps.cumsum() - steps[0]).round(6)

    def times(self, name: str) -> np.ndarray:
        return self.recorders[name].session_time(self.device_times(name))

    @cached_property
    def depth_camera(self) -> DepthCamera:
        script = self.script
        cabin = Thing(
            [
                panel((-1.5, -0.6, -0.5), (0, 2, 0), (0, 0, 1.6), 0.08),
                ellipsoid(EYES + (-0.3, 0, -0.03), (0.05, 0.13, 0.1), 0.1),
            ]
        )
        pose = script.cabin_from_camera("picoflex", 0).as_matrix()
        return DepthCamera(script.car.lenses["picoflex"], [cabin, *script.car.fixed], pose, script.drive.driver)

    def write_device(self, folder: Path, name: str) -> None:
        (folder / name).mkdir(exist_ok=True)
        rng = self.script.rng(10 + list(self.recorders).index(name))
        if name == "picoflex":
            self._write_depth(folder / name)
        elif name == "dewetron":
            self._write_logger(folder / name, rng)
        else:
            self._write_camera(folder / name, rng)

    def _write_camera(self, folder: Path, rng: np.random.Generator) -> None:
        """The cap's camera writes two chapters, and only it has the drive's optics and bitrate."""
        script, name, fps = self.script, folder.name, self.script.car.fps
        is_cap = name == script.car.cap_camera
        optics = script.drive.optics if is_cap else Optics()
        bitrate = script.drive.bitrate if is_cap else None
        camera = VideoCamera(script.car.lenses[name], script.car.fixed, optics, rng)
        heard = self.recorders[name].record(self.sources, rng, SOUND_RATE) if script.drive.sound else None
        times = self.times(name)
        for chapter, numbers in enumerate(np.array_split(np.arange(len(times)), 2 if is_cap else 1), 1):
            frames = (
                camera.shoot(script.cabin_from_camera(name, t).as_matrix(), partial(script.things, name), t)
                for t in times[numbers]
            )
            samples = slice(round(numbers[0] / fps * SOUND_RATE), round((numbers[-1] + 1) / fps * SOUND_RATE))
            chapter_sound = None if heard is None else heard[samples]
            write_video(folder / f"GH{chapter:02d}0007.MP4", frames, fps, chapter_sound, bitrate)

    def _write_depth(self, folder: Path) -> None:
        for frame, t in enumerate(self.times("picoflex")):
            pictures = self.depth_camera.shoot(self.script.things("picoflex", t), frame)
            for kind, picture in zip(("depth", "gray"), pictures):
                (folder / kind).mkdir(exist_ok=True)
                write_image(folder / kind / f"{frame:06d}.png", picture)
        stamps = 1_700_000_000_000_000 + (self.device_times("picoflex") * 1e6).round().astype(np.int64)
        pd.DataFrame({"timestamp_us": stamps}).to_csv(folder / "timestamps.csv", index_label="frame")

    def _write_logger(self, folder: Path, rng: np.random.Generator) -> None:
        recorder = self.recorders["dewetron"]
        channels = [recorder.record(self.sources, rng) for _ in range(2)]
        soundfile.write(folder / "microphones.flac", np.column_stack(channels), sound.RATE)
        times = np.arange(0, recorder.seconds, 0.02)
        write_can(folder, times, self.script.signals(recorder.session_time(times)))

    @cached_property
    def annotations(self) -> pd.DataFrame:
        script = self.script
        rows = [("Activity", *span, name) for name, span in script.activities.items()]
        rows.append(("Continuous_gaze", *script.activities["parked: board"], "board"))
        rows += [
            ("Gaze_markers" if marker else "Gaze_road", start, end, str(marker or "road sign"))
            for start, end, marker in script.glances
        ]
        return pd.DataFrame(rows, columns=["tier", "start", "end", "value"])

    def write_annotations(self, folder: Path) -> None:
        """Annotated on the face camera's video, where there is one."""
        name = "face" if "face" in self.recorders else self.script.car.cap_camera
        if name in self.recorders:
            clock, rows = self.recorders[name], self.annotations
            spans = rows.assign(**{bound: (rows[bound] - clock.offset) / clock.rate for bound in ("start", "end")})
            write_eaf(folder / "annotations.eaf", spans.itertuples(index=False), f"{name}/GH010007.MP4", origin=0.75)

    def truth(self) -> dict[str, pd.DataFrame]:
        script, cap_camera = self.script, self.script.car.cap_camera
        streams = [name for name in self.recorders if name != "dewetron"]
        frames = {name: pd.DataFrame({"t": self.times(name)}).rename_axis("frame").reset_index() for name in streams}
        t = frames[cap_camera]["t"].to_numpy()
        head = script.cabin_from_head(t)
        cap = script.cabin_from_camera(cap_camera, t).inv() * script.cabin_from_cap(t)
        return {
            "frames": pd.concat(frames, names=["stream"]).reset_index(0).reset_index(drop=True),
            "clocks": pd.DataFrame(
                [(name, clock.offset, clock.rate) for name, clock in self.recorders.items()],
                columns=["device", "offset", "rate"],
            ),
            "annotations": self.annotations,
            "markers": pd.DataFrame(MARKERS, columns=POSITION).assign(marker=[str(n + 1) for n in range(len(MARKERS))]),
            "cameras": pd.DataFrame(
                {"stream": streams} | columns_of(stack(script.cabin_from_camera(name, 0) for name in streams))
            ),
            "cap_pose": frames[cap_camera].assign(**columns_of(cap)),
            "head_pose": frames[cap_camera].assign(**columns_of(head)),
            "gaze": self._true_gaze(frames[cap_camera], head.translation),
        }

    def _true_gaze(self, frames: pd.DataFrame, eyes: np.ndarray) -> pd.DataFrame:
        """For the frames that look at the board or a marker. `eyes` is (frames, 3) in the cabin."""
        script = self.script
        t = frames["t"].to_numpy()
        looks = [("board", "board", *script.activities["parked: board"], script.board(t))]
        for glance in script.glances:
            if glance.marker:
                looks.append(("marker", str(glance.marker), glance.start, glance.end, script.target(glance)))
        parts = []
        for source, target, start, end, place in looks:
            azimuth, elevation = direction_of(place - eyes)
            rows = frames.assign(source=source, target=target, azimuth=azimuth, elevation=elevation)
            parts.append(rows[(t >= start) & (t < end)])
        return pd.concat(parts, ignore_index=True)
