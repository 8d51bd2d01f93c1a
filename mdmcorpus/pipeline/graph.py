"""The steps of a session, in order, and what each is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from mdmcorpus.store.session import SessionStore


@dataclass(frozen=True)
class Step:
    name: str
    function: str  # imported only when the step runs, so that a run with nothing to do is quick
    inputs: tuple[str, ...]  # tables, `step.fact` or `decisions.name`; `{cap}` and `{board}` name those cameras

    def load(self) -> Callable[..., Any]:
        module, name = self.function.split(":")
        return getattr(import_module(f"mdmcorpus.{module}"), name)

    def digests(self, session: SessionStore) -> dict[str, str | None]:
        cameras = {part: session.fact("rig", f"{part}_camera") for part in ("cap", "board")}
        return session.digests(name.format(**cameras) for name in self.inputs)


def _step(name: str, function: str, inputs: str) -> tuple[str, Step]:
    return name, Step(name, function, tuple(inputs.split()))


STEPS = dict([
    _step("sync", "sync.step:sync", "ingest.recordings ingest.clock ingest.claps elan_links decisions.claps"),
    _step("rig", "label.adopt:adopt_rig", "decisions.rig"),
    _step("cap_model", "label.cap:model_cap", "rig.cap rig_tags ingest.recordings.{cap}"),
    _step("cap", "label.cap:track_cap", "rig.cap cap_model ingest.recordings.{cap}"),
    _step("cameras", "label.cameras:place_cameras", "rig.settings rig_tags ingest.recordings"),
    _step("face", "label.face:fit_face",
          "rig.settings cap_pose cameras clocks sync.hand_times ingest.recordings ingest.eye_offset"),
    _step("reference", "label.adopt:adopt_reference", "decisions.reference"),
    _step("head", "label.head:label_head",
          "rig.settings cap_pose cameras face face.eye_sd cap_fits reference_face ingest.eye_offset"),
    _step("board", "label.board:track_board",
          "rig.settings ingest.recordings.{board} annotations clocks ingest.settings"),
    _step("gaze", "label.gaze:label_gaze",
          "rig.settings head_pose board cameras markers annotations vehicle clocks ingest.settings road_pixels"),
])  # fmt: skip
