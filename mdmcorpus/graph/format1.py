"""Records of corpus format 1. They are read as they are, and rewritten before their session is first changed.

Such a record has digests of whole tables, of facts (`step.fact`) and of decisions (`decisions.name`). If those still
hold, the step read what the session holds now, so the digests of its sources can be taken without running it again.
"""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from mdmcorpus.errors import MdmError
from mdmcorpus.graph import sources as read
from mdmcorpus.graph.inputs import step_basis
from mdmcorpus.graph.source import AnySource, parse_input
from mdmcorpus.graph.steps import PICTURES, STEPS
from mdmcorpus.store.durable import digest, read_json
from mdmcorpus.store.facts import RigFacts
from mdmcorpus.store.records import FORMAT, Record
from mdmcorpus.store.session import SessionFolder
from mdmcorpus.store.tables import TABLES

STALE: dict[str, str | None] = {"stale in format 1": "yes"}  # as inputs and as a basis, it never holds
LABEL_STEPS = ("cap_model", "cap", "cameras", "face", "head", "board", "gaze")


def changed_inputs(session: SessionFolder, record: Record) -> list[str]:
    return [name for name, before in record.inputs.items() if _digest(session, name) != before]


def _digest(session: SessionFolder, name: str) -> str | None:
    if name in TABLES:
        return session.table_digest(name)
    step, key = name.split(".", 1)
    if step == "decisions":
        values = read_json(session.decisions_file) or {}
    else:
        record = session.record(step)
        values = record.facts if record else {}
    return None if values.get(key) is None else digest(values[key])


def version_of(session: SessionFolder, step: str, record: Record) -> int:
    """Format 1 did not note which lenses `cameras` and `board` used. If two of the corpus's rigs differ in nothing
    but their lenses, they may have used the other's, and count as older than any version."""
    rig = session.find_facts(RigFacts) if record.format == 1 and step in ("cameras", "board") else None
    if rig and not record.skipped:
        others = (folder.facts(RigFacts) for folder in session.corpus.numbered("rig").values())
        if any(other.settings == rig.settings and _mounted(other) != _mounted(rig) for other in others):
            return 0
    return record.version


def _mounted(rig: RigFacts) -> dict[str, object]:
    return {camera: lens for camera, lens in rig.lenses.items() if camera != rig.settings.survey.camera}


def input_names(session: SessionFolder, step: str) -> list[str]:
    """All that a step of format 1 may have read."""
    try:
        return _label_inputs(session, step) if step in LABEL_STEPS else _other_inputs(session, step)
    except MdmError:  # a table or a record that it read is damaged or gone
        return list(STALE)


def _names(*sources: AnySource) -> list[str]:
    return [source.name for source in sources]


def _each(keys: Sequence[str], *sources: AnySource) -> list[str]:
    return [source.input_name(key) for source in sources for key in keys]


def _other_inputs(session: SessionFolder, step: str) -> list[str]:
    match step:
        case "annotate":
            return _names(read.statements)
        case "rig":
            return _names(read.chosen_rig)
        case "reference":
            return _names(read.chosen_reference)
        case "sync":
            names = _names(read.recordings, read.media_recordings, read.session_clock, read.given_claps)
            names += _names(read.elan_links) + _each(session.devices("sound", "video", "depth"), read.sound)
            if "elan" in set(session.stored("clocks")["method"]):
                names += _names(read.elan_offsets)
            return names + _each(session.devices("depth"), read.footage)
    return []


def _label_inputs(session: SessionFolder, step: str) -> list[str]:
    cap, road = session.rig.settings.cap.camera, session.rig.settings.road_camera
    match step:
        case "cap_model":
            names = _names(read.cap_camera, read.cap_settings) + _each(["cap"], read.rig_tags)
            return names + _each([cap], *PICTURES)
        case "cap":
            return _names(read.cap_camera, read.tag_family, read.cap_model) + _each([cap], *PICTURES)
        case "cameras":
            names = _names(read.cap_camera, read.tag_family, read.reference_stills, read.cabin_settings)
            names += _names(read.has_cabin_map) + _each(["anchor"], read.rig_tags)
            return names + _each(["video", "depth"], read.cameras_of_kind) + _each(session.cameras, *PICTURES)
        case "face":
            names = _names(read.cap_camera, read.cap_pose, read.eye_offset) + _each(["depth"], read.cameras_of_kind)
            cameras = [cap, *session.devices("depth")]
            return names + _each(cameras, *PICTURES, read.placements, read.synced_clock, read.kept_clap)
        case "head":
            names = _names(read.cap_camera, read.cap_pose, read.eye_offset, read.face, read.eye_sd, read.cap_fits)
            return names + _names(read.reference_face, read.reference_session) + _each([cap], read.placements)
        case "board":
            names = _names(read.board_spans, read.board_tag, read.tag_family) + _each(["board"], read.tier_name)
            clocks = [road, *_devices_of(read.board_spans.read(session))]
            return names + _each([road], *PICTURES) + _each(clocks, read.synced_clock)
        case _:
            names = _names(read.head_pose, read.activity_steps, read.speed, read.markers, read.marker_names)
            names += _names(read.board, read.board_tag, read.road_camera, read.road_pixels)
            names += _each(["activity", "board", "markers", "road"], read.protocol_tier)
            clocks = [cap, road, *_devices_of(session.stored("annotations")), *_devices_of(read.speed.read(session))]
            return names + _each([road], *PICTURES, read.placements, read.picture_shape) + _each(clocks, read.clock)


def _devices_of(rows: pd.DataFrame) -> list[str]:
    return list(rows["device"].dropna().unique())


def upgrade(session: SessionFolder) -> None:
    """Rewrite a session's records in the present format. Each stands alone, so a kill between two does no harm."""
    for step in STEPS.values():
        record = session.record(step.name)
        if record is None or record.format != 1:
            continue
        session.corpus.create()
        upgraded = replace(record, format=FORMAT, version=version_of(session, step.name, record))
        inputs = None if changed_inputs(session, record) else _present_inputs(session, step.name)
        if inputs is None:
            upgraded = replace(upgraded, inputs=STALE, basis=STALE)
        else:
            upgraded = replace(upgraded, inputs=inputs, basis=step_basis(session, step))
            if step.name == "sync":
                ends = {recording.device: recording.end for recording in read.recordings.read(session)}
                upgraded = replace(upgraded, facts=record.facts | {"ends": ends})
        session.commit(step.name, upgraded)


def _present_inputs(session: SessionFolder, step: str) -> dict[str, str | None] | None:
    """None if some of them cannot be read."""
    digests: dict[str, str | None] = {}
    for name in input_names(session, step):
        source, key = parse_input(name)
        try:
            if source is None:
                return None
            digests[name] = source.digest(session, *key)
        except MdmError:
            return None
    return digests
