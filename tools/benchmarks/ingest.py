from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import fresh, made, mdm
from mdmcorpus.formats.image import write_image
from mdmcorpus.simulate.files import loop_video, write_eaf, write_video


def _write(raw: Path, minutes: int) -> None:
    """Four cameras at 60 fps in five chapters, depth and grey at 45 fps, and an annotation a second."""
    write_video(clip := raw.with_name("clip.mp4"), (np.full((64, 64), n, np.uint8) for n in range(180)), 60)
    for camera in ("back", "face", "mirror", "road"):
        for chapter in range(1, 6):
            loop_video([clip], raw / camera / f"GH{chapter:02d}0001.MP4", 4 * minutes)
    frames = 45 * 60 * minutes
    for kind, dtype in (("depth", np.uint16), ("gray", np.uint8)):
        (folder := raw / "picoflex" / kind).mkdir(parents=True)
        for frame in range(frames):
            if frame % 50_000:
                (folder / f"{frame}.png").hardlink_to(folder / f"{frame - frame % 50_000}.png")
            else:
                write_image(folder / f"{frame}.png", np.ones((171, 224), dtype))
    (raw / "picoflex/timestamps.csv").write_text(
        "frame,timestamp_us\n" + "".join(f"{n},{n * 22222}\n" for n in range(frames))
    )
    write_eaf(
        raw / "annotations.eaf", (("Gaze_markers", t, t + 0.5, "1") for t in range(60 * minutes)), "face/GH010001.MP4"
    )


def long_session(work: Path) -> Iterator[dict[str, Any]]:
    for minutes in (5, 50):
        raw = made(work / f"session{minutes}", lambda raw, minutes=minutes: _write(raw, minutes))
        cost = mdm(corpus := fresh(work / "ingest-corpus"), "ingest", raw)
        again, status = mdm(corpus, "ingest", raw), mdm(corpus, "status")
        yield {
            "minutes": minutes,
            "ingest, s": cost.seconds,
            "MB": round(cost.megabytes),
            "again, s": again.seconds,
            "status, s": status.seconds,
        }
