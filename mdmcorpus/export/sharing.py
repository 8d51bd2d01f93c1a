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
POSITION = re.compile(r"latitude|longitude|\b(lat|lon|long|lng|utm|easting|northing|ecef)\b|\b[xy] absolute")
SATELLITE = re.compile(r"gps|gnss|glonass|geo ?pos|\bnavi? pos")
MOTION = re.compile(r"vel|speed|\bacc|rate|dist|press|jerk|\bsat|head|course|yaw|force|control|\bctrl|slip")
SERIAL = re.compile(r"\b(vin|serial)")
DATE = re.compile(r"\b(date|datetime|year|month|day|hours?|utc|gmt\w*|unix|epoch|time|timestamp|week|odo\w*)\b")
DEVICE_COLUMNS = ("stream", "device", "via")


def _words(name: str) -> str:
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
        kinds = {"anonymous" if PSEUDONYM.search(file.name) else "named" for file in out.glob("*/part-*.*")}
        if self.anonymous:
            kinds |= {mark_of(out / name) or self.kind for name in ("aligned.parquet", "splits.parquet")}
            kinds |= {"named" for own in out.glob("*") if own.suffix == ".eaf" or own.name in ("samples", "media")}
        if kinds - {self.kind}:
            raise MdmError(f"{out}: would mix anonymised and named data. Choose another folder with --out.")
        sessions = self.corpus.sessions(names)
        if not self.anonymous:
            return [SharedSession(own.path, self, own.name, own.driver) for own in sessions]
        aliases = pseudonyms(self.corpus.path, "session", (own.name for own in sessions))
        drivers = pseudonyms(self.corpus.path, "driver", (own.driver for own in sessions))
        views = [SharedSession(own.path, self, aliases[own.name], drivers[own.driver]) for own in sessions]
        return sorted(views, key=lambda view: view.alias)

    def withholds(self, message: str, signal: str) -> bool:
        """Whether a signal may give away a place, a serial number or, in an anonymised export, a date."""
        own, both = _words(signal), _words(f"{message} {signal}")
        is_place = re.search("latitude|longitude", own) or (
            (POSITION.search(own) or SATELLITE.search(both)) and not MOTION.search(own)
        )
        return bool((is_place and not self.gps) or SERIAL.search(both) or (self.anonymous and DATE.search(both)))


class SharedSession(SessionView):
    def __init__(self, path: Path, sharing: Sharing, alias: str, driver: str) -> None:
        super().__init__(path)
        self.sharing, self.alias, self._driver = sharing, alias, driver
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
            frame, schema = self._anonymous(query.table.name, rows.to_pandas()), query.table.schema
            rows = pa.Table.from_pandas(frame, schema, preserve_index=False).cast(schema)
        return rows.select(query.schema.names)

    def _without_private_signals(self, rows: pa.Table) -> pa.Table:
        signals = rows.group_by(["message", "signal"], use_threads=False).aggregate([]).to_pylist()
        private = [own for own in signals if self.sharing.withholds(own["message"], own["signal"])]
        self.withheld |= {own["signal"] for own in private}
        if not private:
            return rows
        names = pc.binary_join_element_wise(rows["message"], rows["signal"], "\n")
        return rows.filter(
            pc.invert(pc.is_in(names, pa.array([f"{own['message']}\n{own['signal']}" for own in private])))
        )

    @cached_property
    def _device_names(self) -> dict[str, str]:
        """A device is named after a file, which may be named after anything. The rig's cameras are not."""
        cameras = list(self.rig.lenses) if self.record("rig") else []
        return {own: own if own in cameras else f"device{number}" for number, own in enumerate(self.devices(), 1)}

    def _anonymous(self, name: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Of all that was typed, only the protocol's own words and the rig's names stay."""
        rows = rows.assign(**{own: rows[own].map(self._device_names) for own in DEVICE_COLUMNS if own in rows})
        if name == "drivers":
            return rows.assign(driver=self.driver, details=None)
        if name == "calibration_errors":
            return rows.assign(name=rows["name"].mask(rows["by"] == "photo"))
        if name == "can":
            return rows.assign(message=rows["message"].where(rows["bus"].notna(), "signals"))
        if name == "gaze":
            steps = rows["protocol_step"].map(dict(enumerate(PROTOCOL, 1)))
            return rows.assign(target=rows["target"].mask(rows["source"] == "road"), activity=steps)
        return self._protocol_tiers(rows) if name == "annotations" else rows

    def _protocol_tiers(self, rows: pd.DataFrame) -> pd.DataFrame:
        from mdmcorpus.annotations.markers import marker_key, marker_names
        from mdmcorpus.annotations.protocol import protocol_steps

        tiers = self.settings.tiers
        usual = {plain(own): type(tiers).model_fields[role].default for role, own in tiers}
        rows = rows.assign(tier=rows["tier"].map(plain).map(usual)).dropna(subset="tier")
        if self.record("rig"):
            markers = marker_names(rows["value"], list(self.rig.settings.markers.tags))
        else:
            markers = rows["value"].map(
                lambda value: key if re.fullmatch(r"\d{1,3}", key := marker_key(value)) else None
            )
        steps = protocol_steps(self, rows["value"]).map(dict(enumerate(PROTOCOL, 1))).astype(object)
        is_marker, is_activity = (rows["tier"] == usual[plain(own)] for own in (tiers.markers, tiers.activity))
        value = markers.astype(object).where(is_marker, steps.where(is_activity))
        return rows.assign(value=value, **dict.fromkeys(["parent_tier", "participant", "annotator", "file", "id"]))
