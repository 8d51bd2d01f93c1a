"""Long raw sessions made from a short one, and a corpus of full size made from one of those."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pandas as pd
import tomli_w

from benchmarks.can import write_bus
from benchmarks.common import fresh, made, mdm, simulated
from mdmcorpus.simulate import Car, Drive, write_rig
from mdmcorpus.simulate.cameras import Optics
from mdmcorpus.simulate.drive import CLAP
from mdmcorpus.simulate.files import loop_video, write_eaf
from mdmcorpus.simulate.hard_sound import write_hard_session

BUS_RATE = 1650  # frames a second, as in a real car's log
BOARD_MINUTES = 0.08  # for each minute of the session: the protocol's four of fifty


class Footage(NamedTuple):
    name: str
    car: Car
    drive: Drive


LOOP = Drive(seconds=12.012, slip=0, sound=False, devices=("cap", "road", "face", "picoflex"))
LIGHT = Footage("light", Car(fps=60000 / 1001), LOOP)
GOPRO_RATE = Footage(
    "45 Mbit/s", replace(LIGHT.car, size=(1920, 1080)), replace(LOOP, bitrate=45_000_000, optics=Optics(noise=4))
)


def long_session(work: Path, footage: Footage, minutes: int) -> tuple[Path, Path]:
    """A raw session and its rig. Pictures repeat every 12 s. Sound and CAN do not, and each camera has a sound file."""
    folder = work / "scale" / "".join(filter(str.isalnum, footage.name))
    rig = made(folder / "rig", lambda rig: write_rig(rig, footage.car))
    truth = simulated(short := folder / "short", footage.car, footage.drive)
    laps = round(60 * minutes / LOOP.seconds)

    def make(raw: Path) -> None:
        write_hard_session(raw, minutes, laps * LOOP.seconds, plain=True)
        for device, sound in zip(("back", "face", "dewetron", "road"), "abcb"):
            (raw / device).mkdir()
            shutil.copy(raw / f"{sound}.wav", raw / device / "sound.wav")
            if device != "dewetron":
                loop_video(sorted((short / device).iterdir()), raw / device / "video.mp4", _laps(short / device, laps))
        for sound in raw.glob("*.wav"):
            sound.unlink()
        write_bus(raw / "dewetron", round(BUS_RATE * laps * LOOP.seconds), BUS_RATE, known=1 / 3)
        start = _loop_depth(short / "picoflex", raw / "picoflex", truth["frames"].query("stream == 'picoflex'"), laps)
        spans = pd.concat(truth["annotations"].assign(lap=lap) for lap in range(laps))
        board = spans["tier"] == "Continuous_gaze"
        spans = spans[
            ~board | ((spans["end"] - spans["start"]).where(board, 0).cumsum() < 60 * BOARD_MINUTES * minutes)
        ]
        shift = spans.pop("lap") * LOOP.seconds
        write_eaf(
            raw / "annotations.eaf",
            spans.assign(start=spans["start"] + shift, end=spans["end"] + shift).itertuples(index=False),
            None,
        )
        settings = {"claps": {"back": CLAP, "picoflex": CLAP - start}, "driver": {"simulated": True}}
        settings["can"] = {"signals": {"speed": {"signals": ["S0_0"], "unit": "km/h"}, "brake": {"signals": ["S1_2"]}}}
        (raw / "session.toml").write_text(tomli_w.dumps(settings))

    return made(folder / f"minutes{minutes}", make), rig


def _laps(camera: Path, laps: int) -> int:
    """A camera that started at another time has a loop of another length."""
    seconds = 0.0
    for file in camera.iterdir():
        with av.open(str(file)) as container:
            seconds += container.duration / av.time_base
    return round(laps * LOOP.seconds / seconds)


def _loop_depth(source: Path, target: Path, frames: pd.DataFrame, laps: int) -> float:
    """Gives the session time of its first frame."""
    frames = frames[frames["t"].between(0, LOOP.seconds - 0.01)]
    for kind in ("depth", "gray"):
        (target / kind).mkdir(parents=True)
        for number, frame in enumerate(np.tile(frames["frame"], laps)):
            (target / kind / f"{number}.png").hardlink_to(source / kind / f"{frame:06d}.png")
    times = np.add.outer(np.arange(laps) * LOOP.seconds, frames["t"].to_numpy()).ravel()
    pd.DataFrame({"timestamp_s": times}).to_csv(target / "timestamps.csv", index_label="frame")
    return float(times[0])


def copied_corpus(work: Path, sessions: int, minutes: int) -> tuple[Path, list[Path]]:
    """A corpus, and its raw folders. Every session links to the tables and the raw files of one that was labelled."""
    raw, rig = long_session(work, LIGHT, minutes)
    one = made(
        raw.with_name(f"one{minutes}"),
        lambda corpus: mdm(corpus, "run", raw, "--rig", rig, "--out", fresh(work / "export")),
    )
    folder = raw.with_name(f"{sessions}x{minutes}")
    raws = [folder / "raw" / f"session{number:02d}" for number in range(sessions)]

    def make(folder: Path) -> None:
        shutil.copytree(one, folder / "corpus", ignore=shutil.ignore_patterns("sessions"))
        (folder / "raw").mkdir()
        for own in raws:
            own.symlink_to(raw)
            session = shutil.copytree(
                one / "sessions" / raw.name, folder / "corpus/sessions" / own.name, copy_function=os.link
            )
            record = json.loads((session / "ingest.json").read_text())
            record["facts"]["raw"] = str(own)
            (session / "ingest.json").unlink()
            (session / "ingest.json").write_text(json.dumps(record))
        mdm(
            folder / "corpus", "ingest", *raws
        )  # the first look at a folder lists all its frames, and later ones do not

    return made(folder, make) / "corpus", raws
