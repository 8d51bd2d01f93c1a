"""A session, as users query it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from mdmcorpus.annotations.tiers import check_tiers, unmatched_patterns
from mdmcorpus.api import display
from mdmcorpus.api.arguments import Names, as_list, selected, warn_unmatched
from mdmcorpus.api.lens import Lens
from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.pipeline.status import states
from mdmcorpus.query.matching import unmatched_values
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.tables import TABLES, declared

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Method = Literal["nearest", "previous", "interpolate"]


class Session:
    """One recording session: `corpus["session42"]`. Times are seconds on the session's clock."""

    def __init__(self, view: SessionView) -> None:
        self._view = view

    def __repr__(self) -> str:
        return display.session_text(self._view)

    def _repr_html_(self) -> str:
        return display.session_html(self._view)

    @property
    def name(self) -> str:
        """The name of its raw folder."""
        return self._view.name

    @property
    def path(self) -> Path:
        """Its folder in the corpus."""
        return self._view.path

    @property
    def driver(self) -> str:
        """`driver.id` of its settings, else its own name."""
        return self._view.driver

    @property
    def tables(self) -> list[str]:
        """The names of the tables that have been made and are up to date."""
        return list(filter(self._view.freshness.has, TABLES))

    @property
    def streams(self) -> list[str]:
        """The names of the devices that recorded video, depth or sound."""
        return self._view.devices("video", "depth", "sound")

    @property
    def devices(self) -> pd.DataFrame:
        """A row for each device: what it `recorded`, its `seconds` and `frames`, the session time of its `start`, and
        how its clock was aligned (`sync`) and how well (`sync_error`, in seconds)."""
        return display.devices(self._view)

    @property
    def state(self) -> dict[str, str]:
        """Each step as `done`, `skipped`, `problem`, `older`, `stale` or `to do`, as `mdm status` has it."""
        return {step: state.value for step, state in states(self._view).items()}

    @property
    def lenses(self) -> dict[str, Lens]:
        """The lens of each camera that has one in the session's rig. It is empty until the session is labelled."""
        in_rig = self._view.rig.lenses if self._view.record("rig") else {}
        return {camera: self.lens(camera) for camera in self._view.cameras if camera in in_rig}

    def table(
        self,
        name: str,
        columns: Names | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Read a table, or a part of it.

        Args:
            name: One of `tables`.
            columns: The column or columns to read; all by default.
            start: Keep the rows from this time on. A span is kept if it overlaps.
            end: Keep the rows before this time.
            where: For each column that it names, the value, or a list of values, that a row must have. A text that
                no row has gives a `NoMatchWarning` with the nearest ones.

        Returns:
            The rows, with session times. They are none if the table's step was skipped.

        Raises:
            MdmError: If the table or a column is unknown, or the table has not been made or is out of date.
        """
        query = Query(declared(name), as_list(columns), start, end, where or {})
        rows = self._view.read(query)
        warn_unmatched(unmatched_values([self._view], query, rows))
        return as_pandas(rows)

    def select(self, name: str, during: Mapping[str, Any], columns: Names | None = None) -> pd.DataFrame:
        """Read the rows of a table that lie inside annotations.

        Args:
            name: A table that has times.
            during: A value for each tier, such as `{"Activity": "driving*", "Gaze_markers": 11}`. A row must lie in an
                annotation of every tier. Tiers and values match in any letter case. A value may be a list, and may
                hold the wildcards `*` and `?`. One that matches nothing gives a `NoMatchWarning`.
            columns: The column or columns to read; all by default.

        Returns:
            The rows, as `table` gives them.

        Raises:
            MdmError: If a tier has no annotations or the table has no times, and as for `table`.
        """
        annotations = self._view.table("annotations", ["tier", "value"])
        check_tiers(annotations, during)
        warn_unmatched(unmatched_patterns(annotations, during))
        return selected(self._view, name, during, as_list(columns))

    def align(
        self, tables: Names, on: str, *, method: Method = "nearest", tolerance: float | None = None
    ) -> pd.DataFrame:
        """Put tables side by side, with a row for each frame of a camera.

        Args:
            tables: The table or tables.
            on: The camera.
            method: `nearest` takes the nearest sample, and `previous` the last one at or before the frame.
                `interpolate` is linear, and turns rotations the shortest way.
            tolerance: The seconds that a sample may be from the frame or, to interpolate, from the next sample.
                Beyond that, the value is null. The default follows each series' own rate.

        Returns:
            `frame`, `t`, and columns named like `head_pose.yaw`, `can.Speed` and `annotations.Activity`.

        Raises:
            MdmError: If the camera or the method is unknown or a table has no times, and as for `table`.
        """
        from mdmcorpus.query.series import aligned

        return aligned(self._view, as_list(tables), on, method, tolerance)

    def plot(self, start: float | None = None, end: float | None = None) -> "Figure":
        """Draw the session's time line: its devices, head pose, vehicle signals and annotations.

        Args:
            start: The first time to show; by default, when the first device began.
            end: The last time to show; by default, when the last device stopped.

        Returns:
            A Matplotlib figure of what is up to date. A notebook shows it, and `savefig` writes it to a file.

        Raises:
            MdmError: If `end` is not after `start`.
        """
        from mdmcorpus.report.timeline import session_figure

        return session_figure(self._view, start, end)

    def frame_at(self, stream: str, t: float) -> int:
        """Find a camera's frame at a time.

        Args:
            stream: The camera.
            t: The time.

        Returns:
            The number of the nearest frame.

        Raises:
            MdmError: If the camera is unknown, is not aligned, or was not recording then.
        """
        frame = int(self._view.stream(stream).nearest(self._view.clock(stream).to_device(t)))
        if frame < 0:
            raise MdmError(f"{self.name}: {stream!r} has no frame at {t} s, or is not aligned. See table('frames').")
        return frame

    def image(self, stream: str, frame: int | None = None, *, t: float | None = None) -> np.ndarray:
        """Read a picture from the raw files.

        Args:
            stream: The camera.
            frame: The frame's number.
            t: A time, in place of `frame`.

        Returns:
            A video frame as (rows, columns, 3) RGB bytes, or a depth camera's picture as (rows, columns) grey bytes.

        Raises:
            MdmError: If there is no such frame, or its raw file is missing, changed or damaged.
        """
        frame = self._frame(stream, frame, t)
        picture = self._view.stream(stream).picture(frame)
        if picture is None:
            raise MdmError(f"{self.name}: frame {frame} of {stream!r} is damaged or has no picture. Use another.")
        return picture

    def depth(self, stream: str, frame: int | None = None, *, t: float | None = None) -> np.ndarray:
        """Read a depth frame from the raw files.

        Args:
            stream: The depth camera.
            frame: The frame's number.
            t: A time, in place of `frame`.

        Returns:
            Each pixel's z as (rows, columns) metres, NaN where there is no return.

        Raises:
            MdmError: If the stream is no depth camera, and as for `image`.
        """
        return self._view.depth_stream(stream).depth(self._frame(stream, frame, t)).z

    def points(self, stream: str, frame: int | None = None, *, t: float | None = None) -> np.ndarray:
        """Read a depth frame as a point cloud.

        Args:
            stream: The depth camera.
            frame: The frame's number.
            t: A time, in place of `frame`.

        Returns:
            (n, 3) metres in the camera's frame.

        Raises:
            MdmError: If the files hold only z and the session has no rig with that lens, and as for `depth`.
        """
        return self._view.depth_stream(stream).points(self._frame(stream, frame, t))

    def sound(self, stream: str, start: float, end: float) -> tuple[np.ndarray, int]:
        """Read sound from the raw files.

        Args:
            stream: A device that recorded sound.
            start: The first time.
            end: The time after the last sample.

        Returns:
            (samples, channels) as float32, NaN where nothing was recorded; and the sample rate in Hz.

        Raises:
            MdmError: If the device has no sound or no unbroken clock in that span, or its file is missing or changed.
        """
        from mdmcorpus.query.sound import sound_between

        if stream not in self._view.devices("sound"):
            raise unknown(f"device with sound in {self.name} named", stream, self._view.devices("sound"))
        return sound_between(self._view, stream, start, end)

    def lens(self, stream: str) -> Lens:
        """Give a camera's lens from the session's rig.

        Args:
            stream: The camera.

        Returns:
            The lens, scaled to the pictures that `image` gives.

        Raises:
            MdmError: If the camera is unknown, the session has no rig yet, or the rig has no lens for it.
        """
        from mdmcorpus.query.lenses import picture_lens

        self._view.check_camera(stream)
        return Lens(picture_lens(self._view, stream))

    def add_tiers(self, rows: pd.DataFrame, *, replace: bool = False) -> None:
        """Add annotations. If they change what the driver looked at, run `mdm label` afterwards.

        Args:
            rows: The columns `tier`, `start`, `end` and `value`, and perhaps `annotator`.
            replace: Let them take the place of the tiers of those names. The earlier version is kept.

        Raises:
            MdmError: If a column is missing, a span does not run forward, or a tier exists and `replace` is not set.
        """
        from mdmcorpus.pipeline.intake import take_tiers

        take_tiers(self._view, rows, replace)

    def earlier_annotations(self) -> pd.DataFrame:
        """Read the annotations as they were before each edit.

        Returns:
            The rows of `annotations`, with their `version`, from 1.
        """
        from mdmcorpus.annotations.edits import earlier_annotations

        return earlier_annotations(self._view)

    def _frame(self, stream: str, frame: int | None, t: float | None) -> int:
        if frame is None and t is not None:
            return self.frame_at(stream, t)
        if frame is None or t is not None:
            raise MdmError("give either a frame or a time t.")
        count = len(self._view.stream(stream))
        if not 0 <= frame < count:
            raise MdmError(f"{self.name}: {stream!r} has no frame {frame}. Its frames are 0 to {count - 1}.")
        if frame % 1:
            raise MdmError(f"{frame} is not a frame's number. For a time, write t={frame}.")
        return int(frame)
