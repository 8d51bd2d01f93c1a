"""Writing H.264 video that any player can seek in."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from mdmcorpus.export.owned import check_replaceable, stamp
from mdmcorpus.store.durable import replacing

SOUND_RATE = 24000  # hertz
LARGEST_RATE_DENOMINATOR = 1001  # as in 60000/1001 frames a second
# A keyframe every 30 frames (`g`) and no B-frames (`bf`) make seeking quick.
H264_OPTIONS = {"preset": "superfast", "crf": "24", "g": "30", "bf": "0"}


class VideoWriter:
    def __init__(
        self, container: "av.container.OutputContainer", period: float, size: tuple[int, int], sound: bool, threads: int
    ) -> None:
        self._container = container
        self._rate = Fraction(1 / period).limit_denominator(LARGEST_RATE_DENOMINATOR)
        self._video = container.add_stream("libx264", self._rate, options=H264_OPTIONS | {"threads": str(threads)})
        width, height = size
        self._video.codec_context.width = width - width % 2  # the encoder needs even sides
        self._video.codec_context.height = height - height % 2
        self._sound = container.add_stream("aac", SOUND_RATE, layout="mono") if sound else None
        self._n_samples = 0

    def add(self, number: int, frame: av.VideoFrame) -> None:
        frame.pts = number
        frame.time_base = 1 / self._rate
        frame.pict_type = av.video.frame.PictureType.NONE  # or the encoder would copy the source's keyframes
        self._container.mux(self._video.encode(frame))

    def add_sound(self, samples: np.ndarray) -> None:
        """The next mono samples, at `SOUND_RATE`."""
        assert self._sound is not None, "the video was opened without sound"
        frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), "fltp", "mono")
        frame.sample_rate = SOUND_RATE
        frame.pts = self._n_samples
        self._n_samples += len(samples)
        self._container.mux(self._sound.encode(frame))

    def finish(self) -> None:
        """Write what the encoders still hold."""
        self._container.mux(self._video.encode())
        if self._sound is not None:
            self._container.mux(self._sound.encode())


@contextmanager
def writing_video(
    path: Path, period: float, size: tuple[int, int], sound: bool = False, threads: int = 0, mark: str = ""
) -> Iterator[VideoWriter]:
    check_replaceable(path)
    with replacing(path) as partial, av.open(str(partial), "w", "mp4", {"movflags": "faststart"}) as container:
        container.metadata["comment"] = stamp(mark)
        writer = VideoWriter(container, period, size, sound, threads)
        yield writer
        writer.finish()
