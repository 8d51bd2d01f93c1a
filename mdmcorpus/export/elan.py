"""A session as an ELAN file, with its videos in step, its tiers, proposed tiers, and pose and CAN as time series."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.annotations.edits import DOCUMENT_DIGITS
from mdmcorpus.annotations.statements import edited_statements
from mdmcorpus.errors import MdmError, listed, quoted
from mdmcorpus.export.elan_tiers import annotated_tiers, proposed_tiers
from mdmcorpus.export.elan_time import (
    TimeLine,
    aligned_videos,
    beyond_elan,
    choose_time_line,
    raw_links,
    whole_milliseconds,
)
from mdmcorpus.export.owned import is_noted, mark_of, write_bytes, writing_noted
from mdmcorpus.export.proxies import write_proxies
from mdmcorpus.export.request import Request
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.formats.elan import read_eaf
from mdmcorpus.formats.elan_receipt import PROPERTY, Receipt
from mdmcorpus.formats.elan_writer import Link, eaf_bytes, series_files
from mdmcorpus.progress import progress
from mdmcorpus.query.align import sample
from mdmcorpus.query.traces import head_traces, vehicle_traces
from mdmcorpus.store.durable import digest
from mdmcorpus.store.edits import all_statements
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import TABLES

SERIES_RATE = 30  # Hz


def export_elan(request: Request) -> Iterator[str]:
    for session in progress(request.sessions, "Writing ELAN files", len(request.sessions)):
        try:
            yield from _export(session, request)
        except MdmError as error:
            request.fail(str(error))


def _export(session: SharedSession, request: Request) -> Iterator[str]:
    if len(session.devices()) > 1:
        session.require("clocks")
    path = request.out / f"{session.name}.eaf"
    _check_saved(session, path)
    videos, annotations = aligned_videos(session), session.table("annotations")
    cameras = list(dict.fromkeys(video.device for video in videos))
    if request.proxies:
        line = TimeLine(None, whole_milliseconds(np.fmin(0, annotations["start"].min())))
        links = [Link(file.name) for file in write_proxies(session, cameras, line.origin, request.out, request.pool)]
    else:
        line = choose_time_line(session, videos, annotations)
        links = list(raw_links(session, videos, line, request.out))
        if limits := list(beyond_elan(videos, line)):
            yield f"{session.name}: ELAN cannot {', or '.join(limits)}. For joined, aligned videos, add: --proxies"
    if unaligned := [camera for camera in session.devices("video") if camera not in cameras]:
        yield f"{session.name}: not linked, as not aligned: {listed(unaligned)}. See: mdm status"
    if untimed := annotations["start"].isna().sum():
        yield f"{session.name}: {untimed} annotations have no time, and stay in the corpus only"
    _write(session, annotations.dropna(subset=["start", "end"]), line, links, path)
    count = len(annotations) - untimed
    yield f"{path}: {count} annotations, {len(links)} videos. After editing: mdm ingest {quoted(path)}"


def _check_saved(session: SharedSession, path: Path) -> None:
    """An earlier export is replaced only if the corpus has every edit that was made to it."""
    if mark_of(path) is None:
        return
    elan = read_eaf(path)
    receipt = Receipt.of(elan, path)
    if receipt and _changes(edited_statements(session, path.name, elan, receipt)) - _changes(all_statements(session)):
        raise MdmError(f"{path}: has edits that the corpus lacks. Move it away, or run: mdm ingest {quoted(path)}")


def _changes(statements: pd.DataFrame) -> set[tuple[str, str]]:
    changes = statements[statements["says"].isin(["added", "removed"])]
    return set(zip(changes["says"], changes["id"]))


def _write(session: SharedSession, annotations: pd.DataFrame, line: TimeLine, links: list[Link], path: Path) -> None:
    def milliseconds(t: np.ndarray) -> np.ndarray:
        return np.rint(1000 * (line.clock(t) - line.origin)).clip(0).astype(int)

    tiers, lanes = annotated_tiers(session, annotations, milliseconds, line.origin)
    proposed = [tier for tier in proposed_tiers(session, milliseconds) if tier.name not in lanes]
    statements = all_statements(session)
    receipt = Receipt(
        session=session.name,
        device=line.device,
        origin=line.origin,
        lanes=lanes,
        automatic=[tier.name for tier in proposed],
        removed=sorted(set(statements["id"][statements["says"] == "removed"])),
        links=session.read(Query(TABLES["elan_links"])).to_pylist(),
    )
    receipt.document = digest(receipt.model_dump())[:DOCUMENT_DIGITS]
    linked = _write_series(session, line, path.parent)
    write_bytes(path, eaf_bytes(tiers + proposed, links, linked, {PROPERTY: receipt.model_dump_json()}))


def _write_series(session: SharedSession, line: TimeLine, out: Path) -> list[str]:
    """The head's angles share a panel, and each signal has its own. Gives the names of the files to link."""
    head, vehicle = head_traces(session), vehicle_traces(session)
    traces = head | vehicle
    if not traces:
        return []
    end = line.clock(max(trace["t"].max() for trace in traces.values())) - line.origin
    seconds = np.arange(max(1, float(end) * SERIES_RATE)) / SERIES_RATE
    t = line.session_time(seconds)
    samples = {name: sample(trace, t, "nearest", None)["value"].to_numpy() for name, trace in traces.items()}
    table = pd.DataFrame(samples, seconds).dropna(axis=1, how="all")
    panels = [
        [name for name in panel if name in table] for panel in [list(head), *([name] for name in vehicle)] if panel
    ]
    files = dict(series_files(session.name, table, panels))
    for name, data in files.items():
        if name.endswith(".csv") or is_noted(out / name):  # ELAN saves the annotator's own layout in the other two
            with writing_noted(out / name) as partial:
                partial.write_bytes(data)
    return [name for name in files if not name.endswith(".pfsx")]
