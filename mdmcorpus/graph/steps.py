"""Every step, declared once. Their order, and what runs side by side, follow from what they read."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from pkgutil import resolve_name
from typing import Literal

from mdmcorpus.graph import sources as read
from mdmcorpus.graph.source import DECISIONS, AnySource

CALIBRATION_VERSION = 1  # as `Step.version`, for `mdm calibrate`: raising it makes an unchanged folder a new rig
_importing = threading.Lock()  # two threads that import one circle of modules can each find it half made


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    version: int
    """Raise it when the step's results change. Older results stay readable until the step's command remakes them."""
    function: str
    """`module:name`, which is imported only when the step runs, so that a run with nothing to do is quick."""
    reads: tuple[AnySource, ...] = ()
    """All that it may read. If a value that it did read changes, its results are stale, and are not served."""
    consults: tuple[AnySource, ...] = ()
    """What it may read too, but can only add to its results. If that changes, they are served until it runs again."""
    command: Literal["ingest", "sync", "label"] = "label"
    splits: bool = False
    """Whether nearly all of its work is in chunks of video, which a cluster spreads over its workers."""

    @cached_property
    def upstream(self) -> list[str]:
        """The steps that write what it reads."""
        writers = (part.step for source in (*self.reads, *self.consults) for part in source.parts)
        return list(dict.fromkeys(filter(None, writers)))

    @cached_property
    def reads_decisions(self) -> bool:
        return any(DECISIONS in source.parts for source in (*self.reads, *self.consults))

    def load(self) -> Callable[..., None]:
        with _importing:
            return resolve_name(f"mdmcorpus.{self.function}")


def in_order(steps: Iterable[Step]) -> dict[str, Step]:
    """Each step after all that it reads from, and otherwise as they were given."""
    named = {step.name: step for step in steps}
    sorter = TopologicalSorter({name: step.upstream for name, step in named.items()})
    sorter.prepare()
    ordered: dict[str, Step] = {}
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=list(named).index)
        name = ready.pop(0)
        ordered[name] = named[name]
        sorter.done(name)
    return ordered


# What it takes to decode a camera's frames, and to know where the cap is in the cabin.
PICTURES: tuple[AnySource, ...] = (read.camera_kind, read.footage, read.lens)
CAP_IN_CABIN: tuple[AnySource, ...] = (read.cap_camera, read.cap_pose, read.placements)

STEPS = in_order([
    Step("ingest", 1, "ingest.step:ingest", command="ingest"),  # reads the raw folder, and no source
    Step("annotate", 1, "annotations.step:annotate", (read.statements,), command="ingest"),
    Step(
        "sync", 1, "sync.step:sync",
        (read.camera_kind, read.footage, read.sound, read.media_recordings, read.session_clock, read.given_claps,
         read.elan_offsets),
        # A log has neither sound nor pictures, so it moves no clock. Nor does a hint that the sound has borne out.
        consults=(read.recordings, read.elan_links),
        command="sync",
    ),
    Step("rig", 1, "label.adopt:adopt_rig", (read.chosen_rig,)),
    Step(
        "cap_model", 1, "label.cap:model_cap",
        (*PICTURES, read.cameras_of_kind, read.cap_camera, read.rig_tags, read.cap_settings),
    ),
    Step(
        "cap", 1, "label.cap:track_cap",
        (*PICTURES, read.cameras_of_kind, read.cap_camera, read.tag_family, read.cap_model),
        splits=True,
    ),
    Step(
        "cameras", 1, "label.cameras:place_cameras",
        (*PICTURES, read.cameras_of_kind, read.cap_camera, read.tag_family, read.rig_tags, read.reference_stills,
         read.cabin_settings, read.has_cabin_map),
    ),
    Step(
        "face", 1, "label.face.step:fit_face",
        (*PICTURES, *CAP_IN_CABIN, read.cameras_of_kind, read.synced_clock, read.kept_clap, read.eye_offset),
    ),
    Step("reference", 1, "label.adopt:adopt_reference", (read.chosen_reference,)),
    Step(
        "head", 1, "label.head:label_head",
        (*CAP_IN_CABIN, read.face, read.eye_sd, read.cap_fits, read.reference_face, read.reference_session,
         read.eye_offset),
    ),
    Step(
        "board", 1, "label.board:track_board",
        (*PICTURES, read.board_spans, read.tier_name, read.board_tag, read.tag_family, read.synced_clock),
        splits=True,
    ),
    Step(
        "gaze", 1, "label.gaze:label_gaze",
        (*PICTURES, read.head_pose, read.clock, read.protocol_tier, read.activity_steps, read.speed, read.markers,
         read.marker_names, read.board, read.board_tag, read.road_camera, read.road_pixels, read.placements,
         read.picture_shape),
    ),
])  # fmt: skip


def up_to(*names: str) -> list[Step]:
    """Some steps and all that they rest on, in order."""
    wanted = set(names)
    for step in reversed(STEPS.values()):
        if step.name in wanted:
            wanted.update(step.upstream)
    return [step for step in STEPS.values() if step.name in wanted]


def from_on(*names: str) -> list[Step]:
    """Some steps and all that rest on them, in order."""
    wanted = set(names)
    for step in STEPS.values():
        if wanted.intersection(step.upstream):
            wanted.add(step.name)
    return [step for step in STEPS.values() if step.name in wanted]
