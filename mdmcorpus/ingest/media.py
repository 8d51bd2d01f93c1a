"""Indexing a device's video, sound and depth frames, without decoding them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mdmcorpus.errors import MdmError
from mdmcorpus.formats import catalog
from mdmcorpus.formats.audio import probe_sound
from mdmcorpus.formats.depth import read_depth
from mdmcorpus.formats.image import read_image
from mdmcorpus.ingest.layout import Layout, RawFile, recordings
from mdmcorpus.settings.session import SessionSettings
from mdmcorpus.store.raw import frame_names
from mdmcorpus.store.records import Output

PICTURES = catalog.suffixes_of("picture")
WITH_SOUND = catalog.suffixes_with(catalog.SOUND_INFO)
GREY_NAME = re.compile(r"gr[ae]y|amplitude|intensity|(?<![a-z])ir(?![a-z])", re.IGNORECASE)


@dataclass
class Media:
    """Rows for the tables `files`, `frames` and `audio`."""

    files: list[dict[str, Any]] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)
    audio: list[dict[str, Any]] = field(default_factory=list)

    def add_sound(self, row: dict[str, Any], path: Path, first_channel: int) -> None:
        """Note a file's sound. A chapter's sound continues the channels of the chapter before."""
        if (sound := probe_sound(path)) is None:
            return
        row.setdefault("duration", sound.duration)
        row.update(channels=sound.channels, first_channel=first_channel, sample_rate=sound.sample_rate)
        for channel in range(first_channel, first_channel + sound.channels):
            span = {"stream": row["device"], "channel": channel, "sample_rate": sound.sample_rate}
            if row.get("continues"):
                span = next((old for old in reversed(self.audio) if old.items() >= span.items()), span)
            if "device_start" not in span:
                self.audio.append(span)
                span["device_start"] = row["start"]
            span["device_end"] = row["start"] + min(sound.duration, row["duration"])


def index_media(layout: Layout, settings: SessionSettings, out: Output) -> Media:
    media = Media()
    for device in sorted({file.device for file in layout.files if file.device}):
        _add_videos(media, layout, device, out)
        _add_depth(media, layout, device, settings, out)
        loggers = [file for file in layout.of("signals", device) if file.path.lower().endswith(WITH_SOUND)]
        for file in layout.of("sound", device) + loggers:
            channels = {span["channel"] for span in media.audio if span["stream"] == device}
            row = file._asdict() | {"kind": "sound", "recording": 0, "start": 0.0}
            media.add_sound(row, layout.root / file.path, len(channels))
            if "channels" in row:
                media.files.append(row)
                out.note(
                    f"{device}: {row['channels']} sound channels at {row['sample_rate']} Hz, {row['duration']:.1f} s"
                )
    for row in media.files:
        row.pop("continues", None)
    return media


def _add_videos(media: Media, layout: Layout, device: str, out: Output) -> None:
    """Recordings follow each other in device time. How long the camera paused between them is for sync to find."""
    found, missing = recordings(layout, device)
    start = 0.0
    count = 0
    for recording, chapters in enumerate(found):
        for file in chapters:
            index = catalog.read(catalog.VIDEO_INDEX, layout.root / file.path)
            row = file._asdict() | {"recording": recording, "start": start, "duration": index.duration}
            row |= {"first_frame": count, "continues": file != chapters[0]}
            media.files.append(row)
            media.add_sound(row, layout.root / file.path, 0)
            frames = {"stream": device, "frame": count + np.arange(len(index.pts)), "device_t": start + index.times}
            media.frames.append(frames | {"pts": index.pts, "keyframe": index.keyframe})
            if index.lost and file != chapters[-1]:
                raise MdmError(f"{layout.root / file.path}: is cut short, yet chapters follow. Copy it again.")
            if index.lost:
                out.warn(f"{file.path} is cut short: its last {index.lost} frames are gone")
            start += index.duration
            count += len(index.pts)
    if found:
        parts = f" in {sum(map(len, found))} files" if len(layout.of("video", device)) > 1 else ""
        parts += f", {len(found)} recordings" if len(found) > 1 else ""
        sound = "with" if any(span["stream"] == device for span in media.audio) else "without"
        out.note(f"{device}: video of {count} frames{parts}, {start:.1f} s, {sound} sound")
    for chapter in missing:
        out.warn(f"{device}: {chapter} is missing, so what follows has a clock of its own. Copy it in if you have it")


def _add_depth(media: Media, layout: Layout, device: str, settings: SessionSettings, out: Output) -> None:
    sequences = {file: frame_names(layout.root / file.path) for file in layout.of("frames", device)}
    depths = [file for file, names in sequences.items() if _is_depth(layout.root, file, names[0])]
    if not depths:
        return
    folder = (layout.root / depths[0].path).parent
    if layout.of("video", device):
        raise MdmError(f"{folder}: the device {device!r} has both video and depth. Give each its own folder.")
    # Of several exports of one recording, pictures are the quickest to read.
    depths.sort(key=lambda file: ("depth" not in file.path.lower(), not file.path.endswith(PICTURES)))
    depth = depths[0]
    names = sequences[depth]
    read_depth((layout.root / depth.path).with_name(names[0]))  # so that an unreadable export is refused now
    stamps = layout.of("timestamps", device)
    times = _depth_times(layout, depth, names, stamps, settings)
    row = {"device": device, "recording": 0, "start": 0.0, "duration": float(times[-1]), "first_frame": 0}
    media.files += [row | {"path": depth.path, "kind": "depth"}, *(file._asdict() for file in stamps)]
    greys = [file for file in sequences if file not in depths and len(sequences[file]) == len(names)]
    greys.sort(key=lambda file: not GREY_NAME.search(file.path))
    media.files += [row | {"path": file.path, "kind": "grey"} for file in greys[:1]]
    media.frames.append({"stream": device, "frame": np.arange(len(names)), "device_t": times})
    out.note(f"{device}: {len(names)} depth{' and grey' if greys else ''} frames, {times[-1]:.1f} s")


def _is_depth(root: Path, file: RawFile, first: str) -> bool:
    if GREY_NAME.search(file.path.split("/", 1)[-1]):
        return False
    return not file.path.endswith(PICTURES) or read_image((root / file.path).with_name(first)).dtype == np.uint16


def _depth_times(
    layout: Layout, depth: RawFile, names: list[str], stamps: list[RawFile], settings: SessionSettings
) -> np.ndarray:
    where = layout.root / depth.path
    fps = next((device.fps for name, device in settings.devices.items() if name.lower() == depth.device), None)
    if len(stamps) > 1:
        raise MdmError(f"{where}: has several time stamp files ({stamps[0].path}, {stamps[1].path}). Keep one.")
    if stamps:
        times = catalog.read(catalog.FRAME_TIMES, layout.root / stamps[0].path)
        if len(times) == len(names):
            return times
        cause = f"has {len(times)} times for the {len(names)} frames of {depth.path}"
        raise MdmError(f"{layout.root / stamps[0].path}: {cause}. Copy or export both again.")
    if fps:
        return np.arange(len(names)) / fps
    raise MdmError(
        f"{where}: the frames have no times. Put a timestamps.csv beside them, or, if their rate is even, "
        f"state it in session.toml: [devices.{depth.device}] fps = 45"
    )
