"""Writing simulated recordings in the formats that real devices use."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import can
import cantools
import numpy as np
import pympi

SOUND_RATE = 48000
DBC = """VERSION ""

BU_: ECU

BO_ 291 Chassis: 8 ECU
 SG_ Speed : 7|16@0+ (0.01,0) [0|300] "km/h" ECU
 SG_ SteeringAngle : 16|14@1- (0.1,0) [-800|800] "deg" ECU

BO_ 768 Pedals: 2 ECU
 SG_ Brake : 0|10@1+ (0.1,0) [0|100] "bar" ECU
"""


def write_video(
    path: Path, frames: Iterable[np.ndarray], fps: float, sound: np.ndarray | None = None, bitrate: int | None = None
) -> None:
    """Grey frames as H.264 with a keyframe every second, and mono sound at `SOUND_RATE` as AAC."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(str(path), "w") as container:
        quality = {"preset": "superfast", "b": str(bitrate)} if bitrate else {"preset": "ultrafast", "crf": "23"}
        video: Any = container.add_stream(
            "libx264", rate, options=quality | {"bf": "0", "g": str(round(fps)), "threads": "1"}
        )
        audio: Any = None if sound is None else container.add_stream("aac", SOUND_RATE, layout="mono")
        for number, grey in enumerate(frames):
            if number == 0:
                video.codec_context.height, video.codec_context.width = grey.shape
                video.codec_context.pix_fmt = "yuvj420p"
            frame = av.VideoFrame.from_ndarray(np.vstack([grey, np.full_like(grey[::2], 128)]), "yuvj420p")
            frame.pts = number
            frame.time_base = 1 / rate
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound is not None:
            samples = av.AudioFrame.from_ndarray(sound[None].astype("f4"), "fltp", "mono")
            samples.sample_rate = SOUND_RATE
            samples.pts = 0
            container.mux(audio.encode(samples) + audio.encode())


def loop_video(sources: list[Path], path: Path, times: int) -> None:
    """A long video, made quickly by copying short ones' packets over and over."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        elapsed = 0
        for source in sources * times:
            with av.open(str(source)) as short:
                stream = short.streams.video[0]
                copy = container.streams.video[0] if elapsed else container.add_stream_from_template(stream)
                for packet in short.demux(stream):
                    if packet.size:
                        packet.pts += elapsed
                        packet.dts += elapsed
                        packet.stream = copy
                        container.mux(packet)
                elapsed += stream.duration


def write_can(folder: Path, times: np.ndarray, signals: dict[str, np.ndarray]) -> None:
    """`can.asc` and its DBC. As on a real bus, some frames are in no DBC."""
    (folder / "vehicle.dbc").write_text(DBC)
    database: Any = cantools.database.load_string(DBC, "dbc")
    with can.ASCWriter(folder / "can.asc") as log:
        for row, time in enumerate(times):
            payloads = {
                message.frame_id: message.encode({signal.name: signals[signal.name][row] for signal in message.signals})
                for message in database.messages
            }
            for frame_id, data in (payloads | {0x7E8: bytes(8)}).items():
                log(can.Message(1.7e9 + time, frame_id, is_extended_id=False, data=data, channel=0))


def write_eaf(
    path: Path, annotations: Iterable[tuple[str, float, float, str]], media: str | None, origin: float = 0
) -> None:
    """Annotations are given in the media's time."""
    eaf = pympi.Elan.Eaf(author="simulated")
    if media:
        eaf.add_linked_file(f"file:///recordings/{media}", f"./{media}", "video/mp4", round(origin * 1000))
    for tier, start, end, value in annotations:
        if tier not in eaf.tiers:
            eaf.add_tier(tier)
        eaf.add_annotation(tier, round((start - origin) * 1000), round((end - origin) * 1000), value)
    eaf.to_file(str(path))
