import contextlib
import io
import tomllib
from pathlib import Path

import av
import numpy as np
import pytest
import tomli_w

from mdmcorpus import open_corpus
from mdmcorpus.cli import main


def run(*arguments):
    text = io.StringIO()
    with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text), pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    code = ended.value.code
    return code, text.getvalue() + (code if isinstance(code, str) else "")


def mdm(*arguments):
    """Run a command that must succeed, and give what it printed."""
    code, text = run(*arguments)
    assert not code, text
    return text


def refused(*arguments):
    """Run a command that must fail without a traceback, and give what it printed."""
    code, text = run(*arguments)
    assert code, text
    return text


def ingested(raw="s"):
    mdm("ingest", raw)
    return open_corpus()[Path(raw).name]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"}


@contextlib.contextmanager
def editing(path):
    settings = tomllib.loads(Path(path).read_text()) if Path(path).exists() else {}
    yield settings
    Path(path).write_text(tomli_w.dumps(settings))


def numbered_video(
    path, count, first=0, pts=None, codec="libx264", pix_fmt="yuv420p", rotation=0, options=None, **more
):
    """A video whose frames show their own number as eight stripes, above a white corner at the bottom left."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", **more) as container:
        stream = container.add_stream(codec, 30, options={"g": "12", "bf": "0"} | (options or {}))
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 128, 64, pix_fmt
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(count):
            picture = np.zeros((64, 128), np.uint8)
            picture[:32] = np.repeat(np.unpackbits(np.uint8([first + index])), 16) * 255
            picture[48:, :16] = 255
            frame = av.VideoFrame.from_ndarray(np.rot90(picture, -rotation // 90).copy(), "gray")
            frame.pts = index if pts is None else pts[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def number_in(image):
    assert image[56, 8, 0] > 200
    return int(np.packbits(image[16, 8::16, 0] > 128)[0])
