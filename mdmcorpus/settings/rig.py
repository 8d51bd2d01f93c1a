"""`rig.toml`: what a person measures or types about a rig."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from mdmcorpus.formats.toml import Settings


def _in_metres(length: float) -> float:
    if not 0.002 <= length <= 2:
        raise ValueError(f"{length:g} is not a tag's size in metres; 32 mm is 0.032")
    return length


Family = Literal[
    "tag36h11", "tag25h9", "tag16h5", "tagCircle21h7", "tagCircle49h12",
    "tagCustom48h12", "tagStandard41h12", "tagStandard52h13"
]  # fmt: skip
Size = Annotated[float, AfterValidator(_in_metres)]
CameraName = Annotated[str, AfterValidator(str.lower)]
Point = tuple[float, float, float]


class Group(Settings):
    tag_size: Size | None = None
    """The size of this section's tags."""


class Cap(Group):
    camera: CameraName = "back"
    """The camera that sees the cap."""
    tags: Annotated[list[NonNegativeInt], Field(min_length=1)]
    """The cap's tags."""
    eye_offset: Point = (0.085, 0.0, -0.03)
    """The point between the eyes, from the middle of the cap's curve: forward, left, up. Used without depth."""


class Anchors(Group):
    tags: list[NonNegativeInt] = []
    """Tags that stay in the car."""


class Markers(Group):
    tags: dict[str, NonNegativeInt] = {}
    """Each gaze marker's name, and the tag that is laid over it in the survey."""
    windshield: list[str] = []
    """The markers on the windshield."""


class Board(Group):
    camera: CameraName = "road"
    """The camera that sees the board. If `road.camera` is given, that is the default."""
    tag: NonNegativeInt
    """The board's tag."""


class Road(Settings):
    camera: CameraName | None = None
    """The camera that looks out of the car, in whose picture road targets are given. By default it is the board's
    camera, else `road`."""


class Face(Settings):
    camera: CameraName = "face"
    """The camera that looks at the driver. ELAN shows it first, and gaze models can use the head's place in its
    picture."""


class Survey(Settings):
    camera: CameraName = "survey"
    """The camera that took the photos in `survey/`."""


class Cabin(Settings):
    """What defines the cabin frame: a camera's reference still, or tags that were measured with a tape."""

    camera: CameraName = "road"
    """The camera. If `road.camera` is given, that is the default."""
    position: Point = (0.0, 0.0, 0.0)
    """Where that camera is in the cabin frame."""
    angles: Point = (0.0, 0.0, 0.0)
    """Its yaw, pitch and roll. With zeros it looks forward; one that faces the driver has a yaw near 180."""
    tags: dict[NonNegativeInt, Point] = {}
    """The centres of three or more tags, not in a line. They take the camera's place."""


class Zone(Settings):
    """A flat patch of the cabin: the outline around some markers and points."""

    markers: list[str] = []
    """The markers that it covers."""
    points: list[Point] = []
    """Points of the cabin that it covers."""
    margin: Annotated[float, Field(ge=0.001, le=100)] = 0.08
    """How far it reaches beyond them."""

    @model_validator(mode="after")
    def _placed(self) -> Self:
        if not self.markers and not self.points:
            raise ValueError("a zone needs markers or points")
        return self


class Camera(Settings):
    """A lens: its numbers, or a `file`. The survey's camera may have neither."""

    file: str | None = None
    """A Gyroflow profile or an OpenCV calibration file, relative to the rig folder."""
    size: tuple[PositiveInt, PositiveInt] | None = None
    """The picture's width and height. A file's lens is scaled to it."""
    fx: PositiveFloat | None = None
    """Focal length, in pixels."""
    fy: PositiveFloat | None = None
    """Focal length down the picture."""
    cx: float | None = None
    """Principal point; pixel centres are at whole numbers."""
    cy: float | None = None
    """Its row."""
    model: Literal["standard", "fisheye"] = "standard"
    """Which of OpenCV's models `distortion` is for."""
    distortion: Annotated[list[float], Field(max_length=5)] = []
    """k1, k2, p1, p2, k3; for a fisheye, k1 to k4."""
    readout: Annotated[float, Field(ge=0, le=0.1)] | None = None
    """Rolling shutter: seconds from the first row to the last."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        given = [value is not None for value in (self.fx, self.fy, self.cx, self.cy)]
        if any(given) and (self.file or not all(given) or not self.size):
            raise ValueError("give either a file, or all of size, fx, fy, cx and cy")
        if self.model == "fisheye" and any(self.distortion[4:]):
            raise ValueError("the fisheye model has four distortion terms")
        return self


class RigSettings(Settings):
    """`rig.toml`. Lengths are metres. A tag's size is the side of its black square."""

    family: Family = "tag36h11"
    """The AprilTag family."""
    tag_size: Size | None = None
    """The size of every tag that has no other."""
    sizes: dict[NonNegativeInt, Size] = {}
    """The sizes of single tags, which override all others."""
    cap: Cap
    anchors: Anchors = Anchors()
    markers: Markers = Markers()
    board: Board | None = None
    road: Road = Road()
    face: Face = Face()
    survey: Survey = Survey()
    cabin: Cabin = Cabin()
    cameras: dict[CameraName, Camera] = {}
    zones: dict[str, Zone] = {}
    """What gaze models give a probability for. Where two overlap, the one that is listed first counts."""

    @property
    def road_camera(self) -> str:
        return self.road.camera or (self.board.camera if self.board else "road")

    @property
    def groups(self) -> dict[str, tuple[Group, list[int]]]:
        """Each role's section and tags."""
        groups: dict[str, Any] = {
            "cap": (self.cap, self.cap.tags),
            "anchor": (self.anchors, self.anchors.tags),
            "marker": (self.markers, list(self.markers.tags.values())),
        }
        return groups | ({"board": (self.board, [self.board.tag])} if self.board else {})

    def role(self, tag: int) -> str:
        return next((role for role, (_, tags) in self.groups.items() if tag in tags), "survey")

    def size(self, tag: int) -> float | None:
        section = next((group.tag_size for group, tags in self.groups.values() if tag in tags), None)
        return self.sizes.get(tag) or section or self.tag_size

    @model_validator(mode="before")
    @classmethod
    def _follow_the_road_camera(cls, values: Any) -> Any:
        road = values.get("road") if isinstance(values, dict) else None
        if not (isinstance(road, dict) and road.get("camera")):
            return values
        sections = {"board": values.get("board"), "cabin": values.get("cabin", {})}
        default = {"camera": road["camera"]}
        return values | {name: default | section for name, section in sections.items() if isinstance(section, dict)}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        fixed = [tag for role, (_, tags) in self.groups.items() if role in ("anchor", "marker") for tag in tags]
        uses = Counter([*self.cap.tags, *set(fixed), *([self.board.tag] if self.board else [])])
        for tag, count in uses.items():
            if count > 1:
                raise ValueError(f"tag {tag} is listed twice")
            if not self.size(tag):
                raise ValueError(f"tag {tag} has no size: set tag_size")
        if "other" in self.zones:
            raise ValueError("no zone may be named 'other', which stands for everything else")
        for marker in [*self.markers.windshield, *(name for zone in self.zones.values() for name in zone.markers)]:
            if marker not in self.markers.tags:
                raise ValueError(f"the marker {marker!r} of the windshield or of a zone is not in markers.tags")
        camera = self.cameras.get(self.cap.camera)
        if not (camera and (camera.fx or camera.file)):
            raise ValueError(f"the cap's camera needs a lens under [cameras.{self.cap.camera}]: see `mdm rig lens`")
        for role, name in (("road", self.road.camera), ("face", self.face.camera)):
            if name not in (None, role, *self.cameras):
                raise ValueError(f"{role}.camera is {name!r}, which has no section [cameras.{name}]")
        if 0 < len(self.cabin.tags) < 3:
            raise ValueError("cabin.tags needs three or more tags")
        return self
