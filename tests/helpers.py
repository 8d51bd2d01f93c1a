import contextlib
import io
import json
import shutil
import tomllib
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import tomli_w

from mdmcorpus import open_corpus
from mdmcorpus.cli import main
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.corpus import CorpusFolder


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


def stored(session):
    """What lies beneath a public session: its files, records and clocks."""
    return SessionView(session.path)


def rig_table(name, number=1):
    return pd.read_parquet(CorpusFolder(Path("corpus")).numbered("rig")[number].file(name))


@contextlib.contextmanager
def remaking(session):
    """Gives a set that holds, afterwards, the steps which ran meanwhile."""

    def runs():
        return {step: record.folder for step in STEPS if (record := stored(session).record(step))}

    before, remade = runs(), set()
    yield remade
    remade.update(step for step, folder in runs().items() if before.get(step) != folder)


def with_lens_scaled(camera, scale):
    """Adds a rig 2 that is rig 1 with another focal length for one camera, without the time of a calibration."""
    shutil.copytree("corpus/rigs/1", "corpus/rigs/2")
    record = json.loads(Path("corpus/rigs/2/rig.json").read_text())
    record["facts"] |= {"number": 2, "source": "another"}
    for axis in ("fx", "fy"):
        record["facts"]["lenses"][camera][axis] *= scale
    Path("corpus/rigs/2/rig.json").write_text(json.dumps(record))
    return 2


def snapshot(folder, pattern="*"):
    files = (path for path in Path(folder).rglob(pattern) if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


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
