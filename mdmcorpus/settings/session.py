"""`session.toml`: the driver's details, and whatever must not be guessed."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PositiveFloat, field_validator

from mdmcorpus.formats.toml import Settings, checked, read_toml

PROTOCOL = (
    "parked: board",
    "parked: markers",
    "driving: markers",
    "driving: road",
    "driving: navigation",
    "driving: radio",
    "driving: natural",
)
PARKED_STEPS = (1, 2)
TierRole = Literal["activity", "board", "markers", "road"]


class Driver(Settings):
    """Keys beyond these are kept as they are."""

    model_config = ConfigDict(extra="allow")

    id: str | None = None
    """Sessions of one driver share it. The default is the session's name."""
    glasses: Literal["none", "clear", "sun"] | None = None
    """`true` means `clear`, and `false` means `none`."""
    eye_offset: tuple[float, float, float] | None = None
    """Overrides the rig's `cap.eye_offset` for this driver."""

    @field_validator("glasses", mode="before")
    @classmethod
    def _spelled(cls, value: Any) -> Any:
        same = {"true": "clear", "yes": "clear", "prescription": "clear", "false": "none", "no": "none"}
        text = str(value).strip().casefold()
        return None if value is None else (same | {"sunglasses": "sun"}).get(text, text)


class Tiers(Settings):
    """The ELAN tiers that labelling reads. Letter case, spaces and punctuation do not matter."""

    activity: str = "Activity"
    """The protocol's stages."""
    board: str = "Continuous_gaze"
    """Spans in which the driver follows the board."""
    markers: str = "Gaze_markers"
    """Glances at markers."""
    road: str = "Gaze_road"
    """Glances at things outside the car."""

    def named(self, role: TierRole) -> str:
        return getattr(self, role)


class Signal(Settings):
    signals: Annotated[list[str], Field(min_length=1)]
    """Each `SIGNAL` or `MESSAGE.SIGNAL`; several must be in one message."""
    combine: Literal["sum", "mean"] = "sum"
    """How several signals make one."""
    unit: str | None = None
    """The signals' unit, where the DBC has none or a wrong one."""


class Can(Settings):
    buses: dict[int, list[str]] = {}
    """The DBC files of each bus. By default each DBC goes to the bus that it matches best."""
    signals: dict[Literal["speed", "steering", "accelerator", "brake"], Signal] = {}
    """What fills the `vehicle` table. By default, a signal of that very name does."""


class Device(Settings):
    fps: PositiveFloat | None = None
    """The rate of depth frames that have no time stamps."""


class SessionSettings(Settings):
    """`session.toml`. A `lab.toml` in the folder above gives the defaults of all its sessions."""

    clock: str | None = None
    """The device whose clock is the session's."""
    driver: Driver = Driver()
    claps: dict[str, float] = {}
    """Each device's own time of one clap, in seconds."""
    devices: dict[str, Device] = {}
    tiers: Tiers = Tiers()
    activities: dict[str, Annotated[int, Field(ge=1, le=len(PROTOCOL))]] = {}
    """The protocol step of each value of the activity tier."""
    can: Can = Can()

    @field_validator("driver", mode="before")
    @classmethod
    def _named(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Driver) else {"id": value}


def read_session_settings(paths: list[Path]) -> SessionSettings:
    """Settings from files of which each overrides those before it."""
    values: dict[str, Any] = {}
    settings = SessionSettings()
    for path in paths:
        values = _merged(values, read_toml(path))
        settings = checked(SessionSettings, values, path)
    return settings


def _merged(defaults: Any, values: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(values, dict)):
        return values
    return defaults | {key: _merged(defaults.get(key), value) for key, value in values.items()}
