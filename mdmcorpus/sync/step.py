"""The `sync` step: join recordings into islands by sound, then tie the islands by claps and ELAN's offsets."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from mdmcorpus.progress import parallel
from mdmcorpus.store.clocks import Clock, Stretch
from mdmcorpus.store.session import Recording, SessionStore, quoted
from mdmcorpus.store.steps import Output
from mdmcorpus.store.streams import DepthStream, SoundFile, sound_files
from mdmcorpus.sync.fit import DRIFT_SD, FRAME, LagFit, fit_lags
from mdmcorpus.sync.shared import shared_moments
from mdmcorpus.sync.sight import seen_claps
from mdmcorpus.sync.track import Clap, Moments, Track, make_track

GOOD = 0.005  # seconds; a recording aligned this well needs no other partner
SIGHT_ERROR = 0.008
SAME_CLAP = 0.05


@dataclass(eq=False)
class Member(Recording):
    """A recording, with what sync has learnt of it."""

    track: Track | None = None
    claps: list[Clap] = field(default_factory=list)
    by_hand: float | None = None
    stretches: list[Stretch] = field(default_factory=list)  # onto the time of its island
    fit: LagFit | None = None
    failure: str = "has no sound, and shows no clap"

    @property
    def error(self) -> float:
        return max((stretch.error for stretch in self.stretches if stretch.error > 0), default=0.0)

    @property
    def first(self) -> Stretch:
        return next(stretch for stretch in self.stretches if np.isfinite(stretch.offset))

    def time(self, device_time: Any) -> Any:
        return Clock(self.stretches).to_session(device_time)

    def as_root(self) -> "Island":
        self.stretches = [Stretch(self.device, self.start, -self.start, 1, "reference", None, 0)]
        return [self]


Island = list[Member]  # recordings whose clocks are known against the first one's


def sync(session: SessionStore, out: Output, pool: Executor) -> None:
    recordings = _recordings(session)
    links = session.table("elan_links")
    with TemporaryDirectory(dir=out.path) as scratch:
        if len(recordings) > 1:
            _sense(session, recordings, Path(scratch), pool)
        islands = _join_by_sound(recordings, links)
    aligned = _tie(islands, links) if islands else []
    _keep_hand_times(aligned, out)

    for recording in recordings:
        if recording not in aligned:
            recording.stretches, recording.fit = [Stretch(recording.device, recording.start)], None
            out.problem(_advice(session, recording, aligned))
        elif recording is not aligned[0]:
            out.note(_summary(recording))
    for recording, other, own, theirs in _linked(aligned, aligned, links):
        if recording is not other and abs(off := recording.time(own) - other.time(theirs)) > 0.1 + 3e-4 * recording.end:
            out.note(f"ELAN's offset of {recording.name} against {other.name} is {abs(off):.2f} s from what sync found")
    out.facts["clap"] = main_clap(aligned)
    out.facts["hand_times"] = {one.device: one.by_hand for one in aligned if one.by_hand is not None}
    out.write("clocks", pd.DataFrame([stretch for recording in recordings for stretch in recording.stretches]))
    out.write_parts("claps", (
        {"device": one.device, "device_t": [clap.time for clap in one.claps],
         "sense": "sound" if one.track else "sight", "strength": [clap.rise for clap in one.claps]} for one in recordings))  # fmt: skip
    out.write_parts("sync_matches", (
        {"device": one.device, "device_t": one.fit.times, "via": one.first.via, "residual": one.fit.residuals}
        for one in recordings if one.fit))  # fmt: skip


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


def _join_by_sound(recordings: list[Member], links: pd.DataFrame) -> list[Island]:
    """Grow each island from its first recording. Whatever misses that one may share sound with a later member."""
    islands, waiting = [], list(recordings)
    while waiting:
        island = waiting.pop(0).as_root()
        for partner in island:
            for recording in [*waiting, *(one for one in island[island.index(partner) + 1 :] if one.error > GOOD)]:
                if _align(recording, partner, links) and recording in waiting:
                    waiting.remove(recording)
                    island.append(recording)
        islands.append(island)
    return islands


def _align(recording: Member, partner: Member, links: pd.DataFrame) -> bool:
    if recording.track is None or partner.track is None or recording.device == partner.device:
        return False
    hints = [(own, theirs) for *_, own, theirs in _linked([recording], [partner], links)]
    if recording.by_hand is not None and partner.by_hand is not None:
        hints.append((recording.by_hand, partner.by_hand))
    lags = [(theirs - partner.start) - (own - recording.start) for own, theirs in hints]
    moments = shared_moments(recording.track, partner.track, lags)
    if not isinstance(moments, Moments):
        recording.failure = f"{moments} {partner.name!r}" if moments else recording.failure
        return False
    times = recording.start + moments.times
    to_island = partner.time(partner.start + moments.times + moments.lags) - times
    if not (known := np.isfinite(to_island)).any():
        return False
    fit = fit_lags(times[known], to_island[known], moments.noise)
    like = Stretch(recording.device, recording.start, method="sound", via=partner.device, error=partner.error)
    stretches = fit.stretches(like, recording.end)
    errors = [stretch.error for stretch in stretches if stretch.error > 0]
    if not errors:
        return False
    if not recording.stretches or max(errors) < recording.error / 2:
        recording.stretches, recording.fit = stretches, fit
    return True


def _linked(some: Island, others: Island, links: pd.DataFrame) -> Iterator[tuple[Member, Member, float, float]]:
    """Pairs of recordings that a person lined up in ELAN, and the device times that they took for one moment."""
    for _, rows in links.groupby("file"):
        if rows["stated"].any():
            ends = [
                [(one, row.origin) for one in side for row in rows.itertuples()
                 if row.device == one.device and (one.start <= max(row.origin, 0) < one.end)]
                for side in (some, others)
            ]  # fmt: skip
            yield from ((one, ends[1][0][0], own, ends[1][0][1]) for one, own in ends[0] if ends[1])


def _claps(island: Island, sense: str) -> list[tuple[float, float]]:
    """The time and mean level of each clap that an island heard, or saw."""
    members = [one for one in island if (one.track is not None) == (sense == "sound") and one.claps]
    each = sorted((float(one.time(clap.time)), clap.level) for one in members for clap in one.claps)
    each = [clap for clap in each if np.isfinite(clap[0])]
    groups = (
        np.split(np.array(each), np.flatnonzero(np.diff([time for time, _ in each]) > SAME_CLAP) + 1) if each else []
    )
    unheard = -20.0
    return [(np.median(group[:, 0]), unheard + (group[:, 1] - unheard).sum() / len(members)) for group in groups]


def main_clap(island: Island) -> float | None:
    """The clap inside the car: the first of those that are nearly the loudest."""
    claps = _claps(island, "sound") or _claps(island, "sight")
    return next((float(time) for time, level in claps if level > max(level for _, level in claps) - 6), None)


def _hand_clap(island: Island) -> float | None:
    return next((float(one.time(one.by_hand)) for one in island if one.by_hand is not None), None)


def _tie(islands: list[Island], links: pd.DataFrame) -> Island:
    """The recordings that reach the session's clock, with their clocks on it."""
    aligned, *waiting = islands
    session_hand = _hand_clap(aligned[:1])
    waiting.sort(key=lambda island: (island[0].track is None, -len(island)))
    while tie := next((found for island in waiting if (found := _tie_one(island, aligned, session_hand, links))), None):
        island, method, moment, t, error = tie
        for recording in island:
            reach = np.abs(recording.first.offset + np.array([recording.start, recording.end]) - moment).max()
            recording.stretches = [
                stretch._replace(offset=stretch.offset + t - moment, error=stretch.error + error + 2 * DRIFT_SD * reach)
                for stretch in recording.stretches
            ]
        island[0].stretches = [island[0].stretches[0]._replace(method=method, via=aligned[0].device)]
        waiting.remove(island)
        aligned = aligned + island
    return aligned


def _tie_one(
    island: Island, aligned: Island, session_hand: float | None, links: pd.DataFrame
) -> tuple[Island, str, float, float, float] | None:
    """One moment on both an island's time and the session's, how it is known, and its error."""
    clap = main_clap(aligned) if session_hand is None else session_hand
    if (given := _hand_clap(island)) is not None and clap is not None:
        return island, "hand", given, clap, FRAME / 2
    for recording, other, own, theirs in _linked(island, aligned, links):
        return island, "elan", recording.time(own), other.time(theirs), FRAME
    own_main, their_main = main_clap(island), main_clap(aligned)
    if own_main is None:
        return None
    own_sense, other_sense = ("sight", "sound") if island[0].track is None else ("sound", "sight")
    if own_sense == "sound" and any(recording.track and recording.claps for recording in aligned):
        return None  # both heard claps, and their sound says that those are not the same
    if their_main is not None and _claps(aligned, other_sense):
        lags = np.array([b - a for a, _ in _claps(island, own_sense) for b, _ in _claps(aligned, other_sense)])
        pairings = [lags[np.abs(lags - shift) < SAME_CLAP / 2] for shift in (their_main - own_main, *lags)]
        return island, "sight", own_main, own_main + float(max(pairings, key=len).mean()), SIGHT_ERROR
    return None if session_hand is None else (island, "hand", own_main, session_hand, FRAME)


def _keep_hand_times(aligned: Island, out: Output) -> None:
    """Move each clock that was given a clap time through that time, even where sound says otherwise."""
    automatic = [one for one in aligned if one.by_hand is None or one is aligned[0]]
    claps = [time for time, _ in _claps(automatic, "sound") or _claps(automatic, "sight")]
    for recording in aligned[1:]:
        if recording.by_hand is not None:
            now, clap = float(recording.time(recording.by_hand)), _hand_clap(aligned[:1])
            if clap is None:
                clap = next((time for time in claps if abs(time - now) < 0.25), main_clap(automatic))
            if clap is None or np.isnan(now):
                out.problem(
                    f"no clap is known on {aligned[0].name!r}. Give its time too: --clap {aligned[0].name}=SECONDS"
                )
                continue
            if abs(clap - now) > 2 * FRAME:
                out.note(f"{recording.name}: the time given by hand is kept, but sound puts it {now - clap:+.3f} s off")
            recording.stretches = [
                stretch._replace(offset=stretch.offset + clap - now, method="hand", error=max(stretch.error, FRAME / 2))
                for stretch in recording.stretches
            ]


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
