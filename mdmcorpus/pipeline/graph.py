"""The steps that follow `ingest` and `annotate`, in order, and what each is made from."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from mdmcorpus.pipeline.pools import keep_to_one_thread
from mdmcorpus.store.corpus import Session
from mdmcorpus.store.records import Record, sources_of

_importing = threading.Lock()  # two threads that import one circle of modules can each find it half made


@dataclass(frozen=True)
class Step:
    name: str
    function: str  # imported only when the step runs, so that a run with nothing to do is quick
    inputs: tuple[str, ...]  # tables, `step.fact` or `decisions.name`; `{cap}` and `{board}` name those cameras
    splits: bool  # nearly all of its work is in chunks of video, which a cluster spreads

    @property
    def sources(self) -> set[str]:
        return sources_of(self.inputs)

    def has_run_on(self, session: Session) -> bool:
        """Whether it has run on the inputs as they are now."""
        record = session.record(self.name)
        return record is not None and record.inputs == self.digests(session)

    def load(self) -> Callable[..., Any]:
        module, name = self.function.split(":")
        with _importing:
            return getattr(import_module(f"mdmcorpus.{module}"), name)

    def run(self, folder: Path, pool: Executor) -> Record:
        """Run it in a session's folder, here or on a worker. The caller holds the session's lock."""
        function, session = self.load(), Session(folder)
        keep_to_one_thread()
        with session.writing(self.name, self.digests(session)) as out:
            function(session, out, pool)
        return out.record

    def digests(self, session: Session) -> dict[str, str | None]:
        cameras = {part: session.fact("rig", f"{part}_camera") for part in ("cap", "board")}
        return session.digests(name.format(**cameras) for name in self.inputs)


def _step(name: str, function: str, inputs: str, splits: bool = False) -> tuple[str, Step]:
    return name, Step(name, function, tuple(inputs.split()), splits)


STEPS = dict([
    _step("sync", "sync.step:sync", "ingest.recordings ingest.clock ingest.claps elan_links decisions.claps"),
    _step("rig", "label.adopt:adopt_rig", "decisions.rig"),
    _step("cap_model", "label.cap:model_cap", "rig.cap rig_tags ingest.recordings.{cap}"),
    _step("cap", "label.cap:track_cap", "rig.cap cap_model ingest.recordings.{cap}", splits=True),
    _step("cameras", "label.cameras:place_cameras", "rig.settings rig_tags ingest.recordings"),
    _step("face", "label.face.step:fit_face",
          "rig.settings cap_pose cameras clocks sync.hand_times ingest.recordings ingest.eye_offset"),
    _step("reference", "label.adopt:adopt_reference", "decisions.reference"),
    _step("head", "label.head:label_head",
          "rig.settings cap_pose cameras face face.eye_sd cap_fits reference_face ingest.eye_offset"),
    _step("board", "label.board:track_board",
          "rig.settings ingest.recordings.{board} annotate.board clocks", splits=True),
    _step("gaze", "label.gaze:label_gaze",
          "rig.settings head_pose board cameras markers annotations vehicle clocks ingest.settings road_pixels"),
])  # fmt: skip
