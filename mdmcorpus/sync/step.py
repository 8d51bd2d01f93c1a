"""The `sync` step: join recordings into islands by sound, then tie the islands by claps and ELAN's offsets."""

from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.progress import parallel
from mdmcorpus.query.sound import SoundFile, sound_files
from mdmcorpus.query.streams import DepthStream
from mdmcorpus.store.clocks import Stretch
from mdmcorpus.store.records import Output
from mdmcorpus.store.session import SessionStore, quoted
from mdmcorpus.sync.fit import FRAME
from mdmcorpus.sync.islands import Island, Member, join_by_sound, linked
from mdmcorpus.sync.sight import seen_claps
from mdmcorpus.sync.ties import keep_hand_times, main_clap, tie
from mdmcorpus.sync.track import Track, make_track


def sync(session: SessionStore, out: Output, pool: Executor) -> None:
    recordings = _recordings(session)
    links = session.table("elan_links")
    with TemporaryDirectory(dir=out.path) as scratch:
        if len(recordings) > 1:
            _sense(session, recordings, Path(scratch), pool)
        islands = join_by_sound(recordings, links)
    aligned = tie(islands, links) if islands else []
    keep_hand_times(aligned, out)

    for recording in recordings:
        if recording not in aligned:
            recording.stretches, recording.fit = [Stretch(recording.device, recording.start)], None
            out.problem(_advice(session, recording, aligned))
        elif recording is not aligned[0]:
            (out.warn if recording.fit and recording.error > FRAME else out.note)(_summary(recording))
    for recording, other, own, theirs in linked(aligned, aligned, links):
        if recording is not other and abs(off := recording.time(own) - other.time(theirs)) > 0.1 + 3e-4 * recording.end:
            out.warn(f"ELAN's offset of {recording.name} against {other.name} is {abs(off):.2f} s from what sync found")
    out.facts["clap"] = main_clap(aligned)
    out.facts["hand_times"] = {one.device: one.by_hand for one in aligned if one.by_hand is not None}
    out.write("clocks", pd.DataFrame([stretch for recording in recordings for stretch in recording.stretches]))
    out.write_parts("claps", map(_clap_rows, recordings))
    out.write_parts("sync_matches", map(_match_rows, recordings))


def _clap_rows(one: Member) -> dict[str, Any]:
    columns = {"device_t": [clap.time for clap in one.claps], "strength": [clap.rise for clap in one.claps]}
    return columns | {"device": one.device, "sense": "sound" if one.track else "sight"}


def _match_rows(one: Member) -> dict[str, Any]:
    if one.fit is None:
        return {}
    return {"device": one.device, "device_t": one.fit.times, "via": one.first.via, "residual": one.fit.residuals}


def _recordings(session: SessionStore) -> list[Member]:
    """The session's own clock comes first."""
    recordings = [Member(**vars(recording)) for recording in session.recordings()]
    given = {name.lower(): time for name, time in session.settings.claps.items()} | (session.decision("claps") or {})
    for recording in recordings:
        if recording.name in given:
            recording.by_hand = recording.start + given[recording.name]
    return sorted(recordings, key=lambda one: (one.device, one.number) != (session.fact("ingest", "clock"), 0))


def _listen(job: tuple[list[SoundFile], Path]) -> Track:
    track = make_track(*job)
    _ = track.claps  # worked out here, on the pool
    return track


def _sense(session: SessionStore, recordings: list[Member], scratch: Path, pool: Executor) -> None:
    files = {
        one: [file for file in sound_files(session, one.device) if file.recording == one.number] for one in recordings
    }
    hearing = [recording for recording in recordings if files[recording]]
    jobs = [(files[recording], scratch / str(index)) for index, recording in enumerate(hearing)]
    for recording, track in zip(hearing, parallel(pool, _listen, jobs, f"{session.name}: listening")):
        recording.track, recording.claps = track, track.claps
        recording.failure = "shares no clap or sound with any other device"
    for recording in recordings:
        if recording.track is None and recording.device in session.devices("depth"):
            stream = DepthStream(session, recording.device)
            recording.claps = seen_claps(lambda frame, stream=stream: stream.depth(frame).z, stream.times)  # type: ignore[misc]
            recording.failure = "shows a clap that nothing heard" if recording.claps else "shows no clap"


def _summary(recording: Member) -> str:
    first = recording.first
    how = {"hand": "by hand", "elan": "by ELAN's offset"}.get(first.method, f"by {first.method}")
    text = (
        f"{recording.name}: starts at {first.offset + first.rate * recording.start:+.4f} s, {how} against {first.via}"
    )
    if recording.fit:
        text += f", drift {(first.rate - 1) * 1e6:+.0f} ppm, {recording.fit.inliers.sum()} matches"
    if steps := sum(np.isfinite(stretch.offset) for stretch in recording.stretches) - 1:
        text += f", its lag steps {steps} times"
    unsure = ", which is more than a frame" if recording.error > FRAME else ""
    return f"{text}, within {recording.error * 1e3:.1f} ms{unsure}"


def _advice(session: SessionStore, recording: Member, aligned: Island) -> str:
    command, root = f"mdm sync {quoted(session.name)}", aligned[0]
    clap = main_clap(aligned) if root.by_hand is None else root.by_hand
    if clap is None:
        return (
            f"{recording.name!r} cannot be aligned: no clap was found on the session's clock, {root.name!r}. Give the "
            f"time of one clap in both: {command} --clap {quoted(root.name)}=SECONDS --clap "
            f"{quoted(recording.name)}=SECONDS"
        )
    return (
        f"{recording.name!r} {recording.failure}. "
        f"Give its own time of the clap that is at {clap:.2f} s in {root.name!r}: "
        f"{command} --clap {quoted(recording.name)}=SECONDS"
    )
