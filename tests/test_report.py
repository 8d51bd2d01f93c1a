import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from helpers import editing, mdm, numbered_video, refused, run, snapshot
from rerun.chunk import RrdReader
from selenium import webdriver

from mdmcorpus.simulate.files import write_eaf

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script> $\\frac{ {{ 7*7 }} 運転'
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.set_network_conditions(offline=True, latency=0, throughput=0)
        yield browser


def checked_text(browser):
    pictures = browser.execute_script(
        "return [...document.images].map(own => [own.src.slice(0, 11), own.naturalWidth])"
    )
    assert pictures and all(source == "data:image/" and width for source, width in pictures)
    assert not browser.find_elements("tag name", "script") and not browser.get_log("browser")
    return browser.find_element("tag name", "body").text


def test_the_report_opens_offline_and_text_stays_text(lab, browser):
    with editing("raw/demo/session.toml") as settings:
        settings["driver"]["id"] = HOSTILE
    mdm("ingest", "raw/demo")
    lab.add_tiers(pd.DataFrame({"tier": [HOSTILE], "start": 0, "end": 15, "value": HOSTILE}))
    numbered_video("z #1 & 'é'/back.mp4", 10)
    numbered_video("z #1 & 'é'/side.mp4", 10)
    run("run", "raw/demo", "z #1 & 'é'")
    mdm("report")

    browser.get(Path("report/index.html").absolute().as_uri())
    text = checked_text(browser)
    assert all(part in text for part in (HOSTILE, "simulated", "parked: board", "Head pose", "Gaze", "Reliability"))
    links = browser.find_elements("css selector", "#sessions a")
    assert [link.text for link in links] == ["z #1 & 'é'", "demo"]
    links[0].click()
    assert "cannot be aligned" in checked_text(browser)
    browser.find_element("link text", "All sessions").click()
    browser.find_element("link text", "demo").click()
    text = checked_text(browser)
    assert HOSTILE in text and "Cannot be shown" not in text and browser.title == "demo"
    assert len(browser.find_elements("tag name", "section")) == 8 and "Slips found: 1" in text


def test_the_report_needs_no_raw_data_names_no_path_and_is_kept_when_current(lab):
    shutil.move("raw", "elsewhere")
    mdm("report")
    page = Path("report/sessions/demo.html")
    text, written = page.read_text(encoding="utf-8"), page.stat().st_mtime_ns
    assert "Cannot be shown" in text and "Cabin" in text
    assert not any(str(Path.cwd()).encode() in data for data in snapshot("report").values())
    mdm("report")
    assert page.stat().st_mtime_ns == written
    Path("report/index.html").write_text("mine")
    assert "was not written by mdm" in refused("report")


def test_many_odd_sessions_each_get_a_page():
    numbered_video("video/cam.mp4", 1)
    for name in ("notes", "sound", "signals"):
        Path(name).mkdir()
    write_eaf(Path("notes/a.eaf"), [("t", 0, 1, "")], None)
    soundfile.write("sound/a.wav", [0.0] * 8000, 8000)
    Path("signals/a.csv").write_text("time,EngineSpeed\n0,1\n1,2\n")
    mdm("run", "video", "notes", "sound", "signals")
    mdm("report", "--jobs", 2)
    pages = [page.read_text(encoding="utf-8") for page in Path("report/sessions").iterdir()]
    assert len(pages) == 4 and not any("Cannot be shown" in page for page in pages)
    mdm("export", "--elan", "--proxies", "--csv")
    assert "EngineSpeed" in Path("export/signals_tsconf.xml").read_text(encoding="utf-8")


def test_playback_puts_everything_on_one_timeline(lab):
    mdm("view", "--start", 4, "--end", 5, "--fps", 5, "--out", "demo.rrd")
    times = {}
    for chunk in RrdReader("demo.rrd").stream():
        if not chunk.is_static:
            column = chunk.to_record_batch()["session time"].cast("int64").to_pylist()
            times.setdefault(str(chunk.entity_path), []).extend(column)
    wanted = ["/cabin/head", "/cabin/gaze", "/head/yaw", "/annotations/Activity", "/cabin/cameras/picoflex/points"]
    assert {*wanted, *(f"/cabin/cameras/{name}/picture" for name in ("back", "face", "road"))} <= set(times)
    assert any(name.startswith("/vehicle/speed") for name in times) and len(times["/cabin/cameras/face/picture"]) == 5
    assert all(4e9 <= time <= 5e9 for own in times.values() for time in own)
    assert "no frames" in refused("view", "--start", 100, "--out", "late.rrd")
