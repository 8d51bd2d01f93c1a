"""A session as an ELAN file, with its videos in step, its tiers, proposed tiers, and pose and CAN as time series."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.annotations.edits import statements
from mdmcorpus.errors import MdmError, listed
from mdmcorpus.export.elan_tiers import annotated_tiers, proposed_tiers
from mdmcorpus.export.owned import is_noted, mark_of, write_bytes, writing_noted
from mdmcorpus.export.proxies import write_proxies
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.formats.elan import read_eaf
from mdmcorpus.formats.elan_receipt import PROPERTY, Receipt
from mdmcorpus.formats.elan_writer import Link, eaf_bytes, series_files
from mdmcorpus.ingest.annotations import edited_statements
from mdmcorpus.progress import progress
from mdmcorpus.query.align import sample
from mdmcorpus.query.traces import head_series, vehicle_series
from mdmcorpus.store.durable import digest
from mdmcorpus.store.session import quoted

LATEST_ZERO = 60.0  # seconds; a camera that starts later than this does not hide the others' beginning
SLACK = 1e-4  # half the largest drift between two cameras; it keeps every offset above 0
SERIES_RATE = 30
NOTICEABLE = 0.02  # seconds


@dataclass(frozen=True)
class TimeLine:
    """The file's time: that of one device with an unbroken clock, or else the session's, from `origin` on."""

    device: str | None
    origin: float
    offset: float = 0
    rate: float = 1

    def clock(self, t: np.ndarray | pd.Series | float) -> np.ndarray:
        return (np.asarray(t) - self.offset) / self.rate

    def session_time(self, seconds: np.ndarray) -> np.ndarray:
        return self.offset + self.rate * (self.origin + seconds)


def export_elan(
    sessions: Sequence[SharedSession], proxies: bool, out: Path, pool: Executor, fail: Callable[[str], None]
) -> Iterator[str]:
    for session in progress(sessions, "Writing ELAN files", len(sessions)):
        try:
            yield from _export(session, proxies, out, pool)
        except MdmError as error:
            fail(str(error))


def _export(session: SharedSession, proxies: bool, out: Path, pool: Executor) -> Iterator[str]:
    if len(session.devices()) > 1:
        session.require("clocks")
    _check_saved(session, path := out / f"{session.name}.eaf")
    videos, annotations = _videos(session), session.table("annotations")
    if proxies:
        line = TimeLine(None, np.floor(1000 * np.fmin(0, annotations["start"].min())) / 1000)
        files = write_proxies(session, list(videos["device"].unique()), line.origin, out, pool)
        links = [Link(file.name) for file in files]
    else:
        line = _time_line(session, videos, annotations)
        links = list(_links(session, videos, line, out))
        yield from _limits(session, videos, line)
    if unaligned := set(session.devices("video")) - set(videos["device"]):
        yield f"{session.name}: not linked, as not aligned: {listed(sorted(unaligned))}. See: mdm status"
    if untimed := annotations["start"].isna().sum():
        yield f"{session.name}: {untimed} annotations have no time, and stay in the corpus only"
    _write(session, annotations.dropna(subset=["start", "end"]), line, links, path)
    count = len(annotations) - untimed
    yield f"{path}: {count} annotations, {len(links)} videos. After editing: mdm ingest {quoted(path)}"


def _check_saved(session: SharedSession, path: Path) -> None:
    """An earlier export is replaced only if the corpus has every edit that was made to it."""
    if mark_of(path) is not None and (receipt := Receipt.of(elan := read_eaf(path), path)):
        said, known = (
            set(rows.loc[rows["says"].isin(["added", "removed"]), ["says", "id"]].itertuples(index=False))
            for rows in (edited_statements(session, path.name, elan, receipt), statements(session))
        )
        if said - known:
            raise MdmError(f"{path}: has edits that the corpus lacks. Move it away, or run: mdm ingest {quoted(path)}")


def _videos(session: SharedSession) -> pd.DataFrame:
    """The aligned video files with their session times."""
    files, clocks = session.table("files", where={"kind": "video"}), session.clocks()
    spans = [
        clocks[row.device].to_session(row.start + row.duration * np.array([0, 0.5, 1 - 1e-9]))
        if row.device in clocks
        else np.full(3, np.nan)
        for row in files.itertuples()
    ]
    files[["first", "middle", "last"]] = np.reshape(spans, (-1, 3))
    files = files.dropna(subset="middle")
    return files.assign(chapter=files.groupby("device").cumcount())


def _time_line(session: SharedSession, videos: pd.DataFrame, annotations: pd.DataFrame) -> TimeLine:
    """On the camera that was annotated on, or that shows the face. ELAN has no times below 0, and handles no video
    that starts after 0, so 0 is when the last of them starts, unless an annotation comes earlier."""
    clocks, firsts = session.clocks(), videos[videos["chapter"] == 0]
    latest = np.fmin(annotations["start"].min(), LATEST_ZERO)
    starts = firsts["middle"] - firsts["duration"] / 2 + SLACK * (firsts["duration"] + 10)
    zero = np.fmin(starts[firsts["first"] <= latest].max(), latest) if len(firsts) else np.fmin(latest, 0)
    wishes = [*annotations["device"].value_counts().index, "face", session.fact("ingest", "clock"), *firsts["device"]]
    for device in (own for own in wishes if own in set(firsts["device"]) and len(clocks[own].stretches) == 1):
        offset, rate = clocks[device].offsets[0], clocks[device].rates[0]
        return TimeLine(device, np.floor(1000 * (zero - offset) / rate + 1e-6) / 1000, offset, rate)
    return TimeLine(None, np.floor(1000 * zero) / 1000)


def _links(session: SharedSession, videos: pd.DataFrame, line: TimeLine, out: Path) -> Iterator[Link]:
    """A drifting video is put right at its middle, which halves the worst error. First chapters come first, since
    ELAN shows only four videos."""
    for row in videos.assign(follows=videos["device"] != line.device).sort_values(["chapter", "follows"]).itertuples():
        origin = row.duration / 2 - (line.clock(row.middle) - line.origin)
        yield Link(_shortcut(session.raw / row.path, Path("media", session.name, row.path), out), round(1000 * origin))


def _shortcut(video: Path, place: Path, out: Path) -> str:
    """A video's path from the export. A symbolic link there keeps the names of this machine's folders out of it."""
    link = out / place
    link.parent.mkdir(parents=True, exist_ok=True)
    if link.is_symlink():
        link.unlink()
    with suppress(OSError):  # Windows and some disks allow none; or a copy of the video has been put there
        link.symlink_to(video)
    return (place if os.path.lexists(link) else video).as_posix()


def _limits(session: SharedSession, videos: pd.DataFrame, line: TimeLine) -> Iterator[str]:
    late = videos[line.clock(videos["first"]) > line.origin + NOTICEABLE]
    drift = (np.abs(line.clock(videos["last"]) - line.clock(videos["first"]) - videos["duration"]) / 2).max()
    causes = [f"start {listed(late['path'], 3)} part of the way through"] * bool(len(late))
    causes += [f"follow a drift of up to {drift * 1000:.0f} ms"] * bool(drift > NOTICEABLE)
    if causes:
        yield f"{session.name}: ELAN cannot {', or '.join(causes)}. For joined, aligned videos, add: --proxies"


def _write(session: SharedSession, annotations: pd.DataFrame, line: TimeLine, links: list[Link], path: Path) -> None:
    def milliseconds(t: np.ndarray) -> np.ndarray:
        return np.rint(1000 * (line.clock(t) - line.origin)).clip(0).astype(int)

    tiers, lanes = annotated_tiers(session, annotations, milliseconds, line.origin)
    proposed = [own for own in proposed_tiers(session, milliseconds) if own.name not in lanes]
    said = statements(session)
    receipt = Receipt(
        session=session.name,
        device=line.device,
        origin=line.origin,
        lanes=lanes,
        automatic=[tier.name for tier in proposed],
        removed=sorted(set(said["id"][said["says"] == "removed"])),
        links=session.table("elan_links").to_dict("records"),
    )
    receipt.document = digest(receipt.model_dump())[:8]
    linked = _write_series(session, line, path.parent)
    write_bytes(path, eaf_bytes(tiers + proposed, links, linked, {PROPERTY: receipt.model_dump_json()}))


def _write_series(session: SharedSession, line: TimeLine, out: Path) -> list[str]:
    """The names of the files to link."""
    panels = [
        own for own in (head_series(session), *({name: rows} for name, rows in vehicle_series(session).items())) if own
    ]
    series = {name: rows for panel in panels for name, rows in panel.items()}
    if not series:
        return []
    end = line.clock(max(rows["t"].max() for rows in series.values())) - line.origin
    seconds = np.arange(max(1, end * SERIES_RATE)) / SERIES_RATE
    at = line.session_time(seconds)
    table = pd.DataFrame(
        {name: sample(rows, at, "nearest", None)["value"].to_numpy() for name, rows in series.items()}, seconds
    )
    table = table.dropna(axis=1, how="all")
    files = dict(series_files(session.name, table, [[name for name in panel if name in table] for panel in panels]))
    for name, data in files.items():
        if name.endswith(".csv") or is_noted(out / name):  # ELAN saves the annotator's own layout in the other two
            with writing_noted(out / name) as partial:
                partial.write_bytes(data)
    return [name for name in files if not name.endswith(".pfsx")]
