"""Writing H.264 video that any player can seek in."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from mdmcorpus.export.owned import mark_of, stamp
from mdmcorpus.store.durable import replacing

SOUND_RATE = 24000


class VideoWriter:
    def __init__(self, container: Any, period: float, size: tuple[int, int], sound: bool, threads: int) -> None:
        self._container, self._rate, self._samples = container, Fraction(1 / period).limit_denominator(1001), 0
        options = {"preset": "superfast", "crf": "24", "g": "30", "bf": "0", "threads": str(threads)}
        self._video = container.add_stream("libx264", self._rate, options=options)
        self._video.codec_context.width, self._video.codec_context.height = (side // 2 * 2 for side in size)
        self._sound: Any = container.add_stream("aac", SOUND_RATE, layout="mono") if sound else None

    def add(self, number: int, frame: Any) -> None:
        frame.pts, frame.time_base, frame.pict_type = number, 1 / self._rate, av.video.frame.PictureType.NONE
        self._container.mux(self._video.encode(frame))

    def add_sound(self, samples: np.ndarray) -> None:
        """The next mono samples, at `SOUND_RATE`."""
        frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), "fltp", "mono")
        frame.sample_rate, frame.pts, self._samples = SOUND_RATE, self._samples, self._samples + len(samples)
        self._container.mux(self._sound.encode(frame))

    def finish(self) -> None:
        for stream in filter(None, (self._video, self._sound)):
            self._container.mux(stream.encode())


@contextmanager
def writing_video(
    path: Path, period: float, size: tuple[int, int], sound: bool = False, threads: int = 0, mark: str = ""
) -> Iterator[VideoWriter]:
    mark_of(path)
    with replacing(path) as partial, av.open(str(partial), "w", "mp4", {"movflags": "faststart"}) as container:
        container.metadata["comment"] = stamp(mark)
        yield (writer := VideoWriter(container, period, size, sound, threads))
        writer.finish()
