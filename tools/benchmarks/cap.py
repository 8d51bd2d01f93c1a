import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import decode_only, fresh, made, mdm, simulated, timed
from benchmarks.peers import Peer, cap_peers
from mdmcorpus.geometry.pose import Rotation, degrees_between, pose_of
from mdmcorpus.label.cap import cap_chunks
from mdmcorpus.pipeline.pools import cores, local_pool
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.streams import Clip, VideoStream
from mdmcorpus.simulate import Car, Drive, write_rig
from mdmcorpus.simulate.cameras import Optics
from mdmcorpus.simulate.compare import paired
from mdmcorpus.simulate.files import loop_video

GOPRO = Car(size=(1920, 1080), fps=60000 / 1001)
SHORT = Drive(seconds=8, devices=("cap",), sound=False)  # with a hand over the cap for 0.3 s
GLARE = replace(SHORT, headrest=True, optics=Optics(blur=1.8, glare=True))
SPEED_CASES = {
    "light": SHORT,
    "light, glare": GLARE,
    "45 Mbit/s": replace(SHORT, bitrate=45_000_000, optics=Optics(noise=4)),
    "45 Mbit/s, glare": replace(GLARE, bitrate=45_000_000, optics=replace(GLARE.optics, noise=4)),
}
ACCURACY_CASES = {name: (GOPRO, drive) for name, drive in SPEED_CASES.items()} | {
    "fast turns, motion blur": (GOPRO, replace(SHORT, turn_seconds=0.15, optics=Optics(exposure=0.008))),
    "dark": (GOPRO, replace(SHORT, optics=Optics(brightness=0.03, noise=3))),
    "twice as far": (replace(GOPRO, cap_distance=0.9), SHORT),
    "close, fisheye": (replace(GOPRO, fisheye=True, cap_distance=0.28), SHORT),
    "17-tag headband": (replace(GOPRO, headband=True, cap_distance=0.5), SHORT),
    "640 x 360": (Car(size=(640, 360)), SHORT),
}


def _case(work: Path, name: str) -> tuple[Path, dict[str, Any]]:
    """A folder with the case's `rig` and its session `short`, and the truth of that."""
    car, drive = ACCURACY_CASES[name]
    folder = work / "cap" / "".join(filter(str.isalnum, name))
    made(folder / "rig", lambda rig: write_rig(rig, car, photos=0))
    return folder, simulated(folder / "short", car, drive)


def _looped(folder: Path, name: str, laps: int) -> Path:
    chapters = sorted((folder / "short/back").iterdir())
    return made(folder / name, lambda raw: loop_video(chapters, raw / "back.mp4", laps))


def _prepared(folder: Path, raw: Path) -> Path:
    corpus = fresh(folder / "corpus")
    mdm(corpus, "ingest", raw)
    mdm(corpus, "calibrate", folder / "rig")
    return corpus


def _pictures(session: SessionView, every: int) -> tuple[np.ndarray, list[np.ndarray]]:
    stream = VideoStream(session, session.rig.settings.cap.camera)
    frames = np.arange(0, min(len(stream), 480), every)
    return frames, [image.copy() for image in stream.greys(frames)]


def _errors(found: Rotation, true: Rotation) -> np.ndarray:
    """Degrees, once the one constant turn of the cap's frame that fits best is removed."""
    return degrees_between(found, true * (true.inv() * found).mean())


def _percentiles(errors: np.ndarray) -> str:
    return "{:.3f} / {:.3f}".format(*np.percentile(errors, [50, 95])) if len(errors) else "no pose"


def accuracy(work: Path) -> Iterator[dict[str, Any]]:
    """Median / 95th percentile rotation error in degrees.

    All are scored on every fourth frame, and each has its own mean error removed. A frame that mdm leaves null does
    not count against a peer, and each peer counts with or without outlier rejection, whichever is better for it.
    """
    for name, (car, _) in ACCURACY_CASES.items():
        folder, truth = _case(work, name)
        mdm(corpus := _prepared(folder, folder / "short"), "label", "--only", "cap")
        session = CorpusView(corpus)["short"]
        ours, true = paired(session.table("cap_pose"), truth["cap_pose"], ["frame"], "x")
        images = {frame: image for frame, image in zip(*_pictures(session, 4)) if frame in ours.index}
        scored = _errors(*(pose_of(rows.loc[list(images)]).rotation for rows in (ours, true)))
        peers: dict[str, np.ndarray] = {}
        for peer_name, peer in [*cap_peers(car, rejecting=False).items(), *cap_peers(car, rejecting=True).items()]:
            found = {frame: turn for frame, image in images.items() if (turn := peer(image)) is not None}
            if not found:
                peers[peer_name] = np.empty(0)
                continue
            errors = _errors(Rotation.from_matrix(list(found.values())), pose_of(true.loc[list(found)]).rotation)
            peers[peer_name] = min(errors, peers.get(peer_name, errors), key=np.median)
        best_peer = min(np.median(errors) for errors in peers.values() if len(errors))
        every_frame = _errors(pose_of(ours).rotation, pose_of(true).rotation)
        yield {
            "case": name,
            **{key: _percentiles(errors) for key, errors in ({"mdm": scored} | peers).items()},
            "best peer / mdm": best_peer / np.median(scored),
            "mdm: worst": every_frame.max(),
            "unposed %": 100 - 100 * len(ours) / len(truth["cap_pose"]),
            "beyond 3 sd %": 100 * float(np.mean(every_frame > 3 * ours["rotation_sd"])),
        }


def _cpu_seconds(peer: Peer, images: list[np.ndarray]) -> float:
    """For one picture, measured as mdm's are: on one thread, after a first call."""
    peer(images[0])
    start = time.thread_time()
    for image in images:
        peer(image)
    return (time.thread_time() - start) / len(images)


def _thread_costs(session: SessionView, scratch: Path) -> tuple[float, float]:
    """CPU seconds that labelling spends in the decoder, and on everything else in its chunks."""
    decoding: list[float] = []

    class TimedClip(Clip):
        def decode(self, threads: int = 1) -> Iterator[Any]:
            start = time.thread_time()
            for frame in super().decode(threads):
                decoding.append(time.thread_time() - start)
                yield frame
                start = time.thread_time()

    def run(chunk: Any) -> float:
        start = time.thread_time()
        replace(chunk, clip=TimedClip(**vars(chunk.clip))).track(scratch)
        return time.thread_time() - start

    fresh(scratch)
    run(cap_chunks(session)[0])  # loads the compiled kernels
    decoding.clear()
    fresh(scratch)
    with local_pool() as pool:
        total = sum(pool.map(run, cap_chunks(session)))
    return sum(decoding), total - sum(decoding)


def speed(work: Path) -> Iterator[dict[str, Any]]:
    """On two minutes of 1080p60. Milliseconds are a frame's, after decoding."""
    for name in SPEED_CASES:
        folder = _case(work, name)[0]
        raw = _looped(folder, "long", 15)
        corpus = _prepared(folder, raw)
        decode = timed(lambda raw=raw: decode_only(raw / "back.mp4"))
        cost, session = mdm(corpus, "label", "--only", "cap"), CorpusView(corpus)["long"]
        frames, (decoding, own) = len(session.table("cap_pose")), _thread_costs(session, folder / "scratch")
        images = _pictures(session, 6)[1]
        peers = {key: _cpu_seconds(peer, images) for key, peer in cap_peers(GOPRO, rejecting=False).items()}
        yield {
            "footage": name,
            "Mbit/s": (raw / "back.mp4").stat().st_size * 8 / 120e6,
            "decoding, ms": 1e3 * decoding / frames,
            "mdm, ms": 1e3 * own / frames,
            "pupil-apriltags / mdm": peers["pupil-apriltags"] * frames / own,
            "fastest peer / mdm": min(peers.values()) * frames / own,
            "label, s": cost.seconds,
            "label / decoding alone": cost.seconds / decode,
            f"MB for {cores()} workers": round(cost.megabytes),
        }


def reliability(work: Path) -> Iterator[dict[str, Any]]:
    """On 50 minutes of small video, since the analysis decodes nothing."""
    folder = _case(work, "640 x 360")[0]
    corpus = _prepared(folder, _looped(folder, "long", 375))
    for command in (("label", "--only", "cap"), ("reliability", "--out", fresh(folder / "reliability"))):
        cost = mdm(corpus, *command)
        yield {"command": command[0], "seconds": cost.seconds, "MB": round(cost.megabytes)}
