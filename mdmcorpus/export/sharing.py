"""What an export may say about a session. Every table leaves the corpus through a `SharedSession`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mdmcorpus.errors import MdmError, listed
from mdmcorpus.export.owned import mark_of
from mdmcorpus.formats.table import plain
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.settings.session import PROTOCOL
from mdmcorpus.store.draws import PSEUDONYM, pseudonyms
from mdmcorpus.store.reading import Query

# These match a signal's name, cut into lower-case words.
COORDINATE = re.compile(r"latitude|longitude")  # a place, whatever else the name says
POSITION = re.compile(r"latitude|longitude|\b(lat|lon|long|lng|utm|easting|northing|ecef)\b|\b[xy] absolute")
SATELLITE = re.compile(r"gps|gnss|glonass|geo ?pos|\bnavi? pos")
MOTION = re.compile(r"vel|speed|\bacc|rate|dist|press|jerk|\bsat|head|course|yaw|force|control|\bctrl|slip")
SERIAL = re.compile(r"\b(vin|serial)")
DATE = re.compile(r"\b(date|datetime|year|month|day|hours?|utc|gmt\w*|unix|epoch|time|timestamp|week|odo\w*)\b")

DEVICE_COLUMNS = ("stream", "device", "via")
AUTHORSHIP_COLUMNS = ("parent_tier", "participant", "annotator", "file", "id")
STEP_NAMES = dict(enumerate(PROTOCOL, 1))


def _words(name: str) -> str:
    """`GPSLat_deg` becomes `gps lat deg`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


@dataclass(frozen=True)
class Sharing:
    corpus: CorpusView
    gps: bool = False
    anonymous: bool = False

    @property
    def kind(self) -> str:
        return "anonymous" if self.anonymous else "named"

    def views(self, names: Sequence[str] | None, out: Path) -> list["SharedSession"]:
        """The sessions as they may be written to a folder."""
        if out.resolve().is_relative_to(self.corpus.path.resolve() / "sessions"):
            raise MdmError(f"{out}: is inside the corpus's own store. Choose another folder with --out.")
        if self.anonymous and self.gps:
            raise MdmError("an anonymised export cannot hold GPS positions. Leave out --gps.")
        if self._kinds_in(out) - {self.kind}:
            raise MdmError(f"{out}: would mix anonymised and named data. Choose another folder with --out.")
        sessions = self.corpus.sessions(names)
        if not self.anonymous:
            return [SharedSession(session.path, self, session.name, session.driver) for session in sessions]
        aliases = pseudonyms(self.corpus.path, "session", (session.name for session in sessions))
        drivers = pseudonyms(self.corpus.path, "driver", (session.driver for session in sessions))
        views = [
            SharedSession(session.path, self, aliases[session.name], drivers[session.driver]) for session in sessions
        ]
        return sorted(views, key=lambda view: view.alias)

    def _kinds_in(self, out: Path) -> set[str]:
        """Whether what a folder holds already is `named`, `anonymous` or both."""
        kinds = {"anonymous" if PSEUDONYM.search(file.name) else "named" for file in out.glob("*/part-*.*")}
        if self.anonymous:
            kinds |= {mark_of(out / name) or self.kind for name in ("aligned.parquet", "splits.parquet")}
            if any(path.suffix == ".eaf" or path.name in ("samples", "media") for path in out.glob("*")):
                kinds.add("named")
        return kinds

    def withholds(self, message: str, signal: str) -> bool:
        """Whether a signal may give away a place, a serial number or, in an anonymised export, a date."""
        signal_words = _words(signal)
        all_words = _words(f"{message} {signal}")
        if SERIAL.search(all_words) or (self.anonymous and DATE.search(all_words)):
            return True
        return not self.gps and _is_place(signal_words, all_words)


def _is_place(signal_words: str, all_words: str) -> bool:
    """A name that also speaks of motion, such as that of a longitudinal acceleration or a GPS speed, is no place."""
    if COORDINATE.search(signal_words):
        return True
    may_be_place = POSITION.search(signal_words) or SATELLITE.search(all_words)
    return bool(may_be_place) and not MOTION.search(signal_words)


class SharedSession(SessionView):
    def __init__(self, path: Path, sharing: Sharing, alias: str, driver: str) -> None:
        super().__init__(path)
        self.sharing = sharing
        self.alias = alias
        self._driver = driver
        self.withheld: set[str] = set()  # the signals that have been left out

    @property
    def driver(self) -> str:
        return self._driver

    @property
    def terms(self) -> list[object]:
        """All that the shared rows depend on, beyond the stored ones."""
        terms: list[object] = [self.sharing.gps, self.driver]
        if self.sharing.anonymous:  # the names that stay are the settings' and the rig's
            terms += [self.settings.model_dump(mode="json"), self.rig.source if self.record("rig") else None]
        return terms

    def read(self, query: Query) -> pa.Table:
        if not self._is_cleaned(query):
            return super().read(query)
        return self._cleaned(query, super().read(replace(query, columns=None, coded=False)))

    def batches(self, query: Query) -> Iterator[pa.Table]:
        if not self._is_cleaned(query) or query.table.name == "clocks":  # which go through `read`
            return super().batches(query)
        return (self._cleaned(query, rows) for rows in super().batches(replace(query, columns=None, coded=False)))

    def notes(self) -> Iterator[str]:
        if self.withheld:
            ask = "" if self.sharing.anonymous or self.sharing.gps else " --gps keeps the positions."
            yield f"{self.name}: left out, as they may identify someone: {listed(sorted(self.withheld))}.{ask}"

    def _is_cleaned(self, query: Query) -> bool:
        return query.table.name == "can" or (self.sharing.anonymous and query.table.exported)

    def _cleaned(self, query: Query, rows: pa.Table) -> pa.Table:
        if query.table.name == "can":
            rows = self._without_private_signals(rows)
        if self.sharing.anonymous:
            frame = self._anonymous(query.table.name, rows.to_pandas())
            schema = query.table.schema
            rows = pa.Table.from_pandas(frame, schema, preserve_index=False).cast(schema)
        return rows.select(query.schema.names)

    def _without_private_signals(self, rows: pa.Table) -> pa.Table:
        signals = rows.group_by(["message", "signal"], use_threads=False).aggregate([]).to_pylist()
        private = [(row["message"], row["signal"]) for row in signals if self.sharing.withholds(**row)]
        if not private:
            return rows
        self.withheld |= {signal for _, signal in private}
        keys = pc.binary_join_element_wise(rows["message"], rows["signal"], "\n")
        private_keys = pa.array([f"{message}\n{signal}" for message, signal in private])
        return rows.filter(pc.invert(pc.is_in(keys, private_keys)))

    @cached_property
    def _device_names(self) -> dict[str, str]:
        """A device is named after a file, which may be named after anything. The rig's cameras are not."""
        cameras = list(self.rig.lenses) if self.record("rig") else []
        return {name: name if name in cameras else f"device{number}" for number, name in enumerate(self.devices(), 1)}

    def _anonymous(self, name: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Of all that was typed, only the protocol's own words and the rig's names stay."""
        devices = {column: rows[column].map(self._device_names) for column in DEVICE_COLUMNS if column in rows}
        rows = rows.assign(**devices)
        if name == "drivers":
            return rows.assign(driver=self.driver, details=None)
        if name == "calibration_errors":
            return rows.assign(name=rows["name"].mask(rows["by"] == "photo"))
        if name == "can":
            return rows.assign(message=rows["message"].where(rows["bus"].notna(), "signals"))
        if name == "gaze":
            steps = rows["protocol_step"].map(STEP_NAMES)
            return rows.assign(target=rows["target"].mask(rows["source"] == "road"), activity=steps)
        return self._protocol_tiers(rows) if name == "annotations" else rows

    def _protocol_tiers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Only the protocol's tiers, under their usual names, and with no values but markers and protocol steps."""
        from mdmcorpus.annotations.protocol import protocol_steps

        tiers = self.settings.tiers
        usual_names = {plain(name): type(tiers).model_fields[role].default for role, name in tiers}
        rows = rows.assign(tier=rows["tier"].map(plain).map(usual_names)).dropna(subset="tier")
        is_marker = rows["tier"] == usual_names[plain(tiers.markers)]
        is_activity = rows["tier"] == usual_names[plain(tiers.activity)]
        markers = self._markers(rows["value"]).astype(object)
        steps = protocol_steps(self, rows["value"]).map(STEP_NAMES).astype(object)
        values = markers.where(is_marker, steps.where(is_activity))
        return rows.assign(value=values, **dict.fromkeys(AUTHORSHIP_COLUMNS))

    def _markers(self, values: pd.Series) -> pd.Series:
        """The rig's marker that each value names. Without a rig, only a number of up to three digits counts as one."""
        from mdmcorpus.annotations.markers import marker_key, marker_names

        if self.record("rig"):
            return marker_names(values, list(self.rig.settings.markers.tags))
        return values.map(marker_key).map(lambda key: key if re.fullmatch(r"\d{1,3}", key) else None)
