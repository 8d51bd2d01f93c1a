"""The `sync` step: group recordings by shared sound, then tie the groups by claps and ELAN's offsets."""

from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.progress import parallel
from mdmcorpus.query.sound import SoundFile, sound_files
from mdmcorpus.query.streams import DepthStream
from mdmcorpus.store.clocks import Stretch
from mdmcorpus.store.facts import SyncFacts
from mdmcorpus.store.records import Output
from mdmcorpus.sync import messages
from mdmcorpus.sync.claps import main_clap
from mdmcorpus.sync.elan_offsets import ElanOrigins, Origin, lined_up
from mdmcorpus.sync.groups import group_by_sound
from mdmcorpus.sync.hand_times import keep_hand_times
from mdmcorpus.sync.recording import Group, SyncRecording
from mdmcorpus.sync.sight import seen_claps
from mdmcorpus.sync.ties import tie_groups
from mdmcorpus.sync.tolerances import DRIFT_SD, FRAME
from mdmcorpus.sync.track import Track, make_track

# How far ELAN's offset may lie from what sync found without a warning. Both are rules of thumb.
ELAN_TOLERANCE = 0.1  # seconds, and ...
ELAN_DRIFT = 4 * DRIFT_SD  # ... this much for each second of the recording, since ELAN knows nothing of drift


def sync(inputs: Inputs, out: Output, pool: Executor) -> None:
    recordings = _read_recordings(inputs)
    elan = _read_elan_origins(inputs)
    with_media = {recording.device for recording in inputs.get(sources.media_recordings)}
    sensing = [recording for recording in recordings if recording.device in with_media]
    with TemporaryDirectory(dir=out.path) as scratch:
        if len(recordings) > 1:
            _listen(_read_sound_files(inputs, sensing), Path(scratch), pool, f"{inputs.name}: listening")
            for recording, stream in _read_silent_depth_streams(inputs, sensing).items():
                _watch(recording, stream)
        groups = group_by_sound(recordings, elan)

    aligned = tie_groups(groups, elan) if groups else []
    if any(stretch.method == "elan" for recording in aligned for stretch in recording.stretches):
        inputs.get(sources.elan_offsets)  # a clock now rests on them, and is wrong once they change
    keep_hand_times(aligned, out)
    for recording in recordings:
        if recording not in aligned:
            recording.stretches = [Stretch(recording.device, recording.start)]
            recording.fit = None

    _report(inputs.name, recordings, aligned, out)
    _check_elan_offsets(aligned, elan, out)
    _write(recordings, aligned, out)


def _read_recordings(inputs: Inputs) -> list[SyncRecording]:
    """With the clap times that were given by hand. The session's own clock comes first."""
    clock_device, given = inputs.get(sources.session_clock), inputs.get(sources.given_claps)
    recordings = [SyncRecording(run.device, run.number, run.start, run.end) for run in inputs.get(sources.recordings)]
    for recording in recordings:
        if recording.name in given:
            recording.hand_time = recording.start + given[recording.name]
    return sorted(recordings, key=lambda recording: (recording.device, recording.number) != (clock_device, 0))


def _read_elan_origins(inputs: Inputs) -> ElanOrigins:
    return [
        [Origin(device, time) for device, time in zip(links["device"], links["origin"])]
        for _, links in inputs.get(sources.elan_links).groupby("file")
        if links["stated"].any()
    ]


def _read_sound_files(inputs: Inputs, recordings: list[SyncRecording]) -> dict[SyncRecording, list[SoundFile]]:
    """Of the recordings that have sound."""
    found = {}
    for recording in recordings:
        files = [file for file in sound_files(inputs, recording.device) if file.recording == recording.number]
        if files:
            found[recording] = files
    return found


def _read_silent_depth_streams(inputs: Inputs, recordings: list[SyncRecording]) -> dict[SyncRecording, DepthStream]:
    return {
        recording: DepthStream(inputs, recording.device)
        for recording in recordings
        if recording.track is None and inputs.get(sources.camera_kind, recording.device) == "depth"
    }


def _listen(files: dict[SyncRecording, list[SoundFile]], scratch: Path, pool: Executor, label: str) -> None:
    """Give each of these recordings its track, and the claps in it."""
    jobs = [(sound, scratch / str(index)) for index, sound in enumerate(files.values())]
    for recording, track in zip(files, parallel(pool, _analysed_track, jobs, label)):
        recording.track = track
        recording.claps = track.claps
        recording.failure = "shares no clap or sound with any other device"


def _analysed_track(job: tuple[list[SoundFile], Path]) -> Track:
    track = make_track(*job)
    _ = track.claps  # cached here, on the pool, with the onsets that they come from
    return track


def _watch(recording: SyncRecording, stream: DepthStream) -> None:
    """Give a depth camera's recording the claps that it shows."""
    recording.claps = seen_claps(lambda frame: stream.depth(frame).z, stream.times)
    recording.failure = "shows a clap that nothing heard" if recording.claps else "shows no clap"


def _report(session_name: str, recordings: list[SyncRecording], aligned: Group, out: Output) -> None:
    for recording in recordings[1:]:  # the first is the session's clock
        if recording not in aligned:
            out.problem(messages.advice(session_name, recording, aligned))
        elif recording.fit is not None and recording.error > FRAME:
            out.warn(messages.summary(recording))
        else:
            out.note(messages.summary(recording))


def _check_elan_offsets(aligned: Group, elan: ElanOrigins, out: Output) -> None:
    for recording, time, partner, partner_time in lined_up(aligned, aligned, elan):
        apart = abs(recording.group_time(time) - partner.group_time(partner_time))
        if recording is not partner and apart > ELAN_TOLERANCE + ELAN_DRIFT * recording.end:
            out.warn(f"ELAN's offset of {recording.name} against {partner.name} is {apart:.2f} s from what sync found")


def _write(recordings: list[SyncRecording], aligned: Group, out: Output) -> None:
    hand_times = {recording.device: recording.hand_time for recording in aligned if recording.hand_time is not None}
    ends = {recording.device: recording.end for recording in sorted(recordings, key=lambda recording: recording.end)}
    out.keep(SyncFacts(clap=main_clap(aligned), hand_times=hand_times, ends=ends))
    out.write("clocks", pd.DataFrame([stretch for recording in recordings for stretch in recording.stretches]))
    out.write_parts("claps", map(_clap_rows, recordings))
    out.write_parts("sync_matches", map(_match_rows, recordings))


def _clap_rows(recording: SyncRecording) -> dict[str, object]:
    return {
        "device": recording.device,
        "device_t": [clap.time for clap in recording.claps],
        "sense": recording.sense,
        "strength": [clap.rise for clap in recording.claps],
    }


def _match_rows(recording: SyncRecording) -> dict[str, object]:
    if recording.fit is None:
        return {}
    return {
        "device": recording.device,
        "device_t": recording.fit.times,
        "via": recording.first_aligned.via,
        "residual": recording.fit.residuals,
    }
