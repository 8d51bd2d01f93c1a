"""The main job on real files, by the `mdm` of an installed wheel."""

import os
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from helpers import editing

ROOT = Path(__file__).resolve().parent.parent
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(shared, tmp_path_factory):
    """Runs a command of an environment that has the wheel, and borrows this one's libraries but not its checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    venv.create(folder / "venv", with_pip=True)
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")

    def run(command, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            [scripts / command, *map(str, arguments)], capture_output=True, text=True, env=environment
        )
        return done.returncode, done.stdout + done.stderr

    assert not run("python", "-m", "pip", "install", "--no-deps", "--no-index", *folder.glob("*.whl"))[0]
    packages = Path(run("python", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")[1].strip())
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    assert run("python", "-Ic", "import mdmcorpus; print(mdmcorpus.__file__)")[1].startswith(str(packages))
    return lambda *arguments: run("mdm", *arguments)


def succeeded(result):
    code, text = result
    assert not code, text
    return text


def test_a_real_gopro_can_log_and_elan_file_are_ingested_synced_and_exported(installed, shared):
    real = shared / "real"
    Path("drive/logger").mkdir(parents=True)
    shutil.copyfile(real / "gopro/karma.mp4", "drive/back.mp4")
    shutil.copyfile(real / "elan/speach_test.eaf", "drive/notes.eaf")
    for name in ("rav4.log.gz", "toyota_rav4_2017_pt_generated.dbc"):
        shutil.copyfile(real / "can" / name, f"drive/logger/{name}")
    with editing("drive/session.toml") as settings:
        wheels = [f"WHEEL_SPEED_{wheel}" for wheel in ("FL", "FR", "RL", "RR")]
        settings["can"] = {"signals": {"speed": {"signals": wheels, "combine": "mean"}}}

    succeeded(installed("ingest", "drive"))
    code, text = installed("sync")  # a logger hears no clap, and nothing may be guessed
    assert code == 1 and "--clap back=SECONDS --clap logger=SECONDS" in text
    succeeded(installed("sync", "drive", "--clap", "back=1", "--clap", "logger=3"))
    succeeded(installed("export", "--parquet"))

    with av.open("drive/back.mp4") as video:
        count = sum(1 for _ in video.decode(video=0))
    np.testing.assert_allclose(pd.read_parquet("export/frames")["t"], np.arange(count) * 1001 / 30000)
    assert pd.read_parquet("export/annotations")[["start", "end"]].count().tolist() == [43, 43]
    speed = pd.read_parquet("export/vehicle").query("signal == 'speed'")
    by_comma = pd.read_parquet(real / "can/rav4_expected.parquet").query("signal == 'speed'")
    np.testing.assert_allclose(speed["value"], by_comma["value"], atol=1e-3)
    np.testing.assert_allclose(speed["t"], by_comma["timestamp"] - 46408.58493 - 2, atol=1e-5)


def test_real_photos_of_a_room_are_mapped(installed, shared):
    photos = shared / "real/tags/room"
    succeeded(installed("rig", "init", "rig"))
    for photo in photos.glob("*.JPG"):
        shutil.copyfile(photo, f"rig/survey/{photo.name}")
    shutil.copyfile(photos / "IMG_1451.JPG", "rig/reference/survey.jpg")
    any_lens = {"size": [64, 48], "fx": 50, "fy": 50, "cx": 32, "cy": 24}  # a rig needs a cap, which is not shown
    Path("rig/rig.toml").unlink()
    with editing("rig/rig.toml") as rig:
        rig |= {"tag_size": 0.1, "cap": {"tags": [100]}, "anchors": {"tags": list(range(20))}}
        rig |= {"cabin": {"camera": "survey"}, "cameras": {"back": any_lens}}

    text = succeeded(installed("calibrate", "rig"))
    assert "20 of 20 anchors" in text
    assert float(re.search(r"pictures, ([\d.]+) px RMS", text)[1]) < 0.25
    assert float(re.search(r"f = ([\d.]+) px", text)[1]) == pytest.approx(765, abs=5)
