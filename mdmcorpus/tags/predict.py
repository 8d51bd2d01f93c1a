"""Where a moving body's edges should be in a picture. `edges` has the columns, and `vectors` defines a velocity."""

import math

import numpy as np

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.geometry.projection import PackedLens, project_point
from mdmcorpus.geometry.vectors import Vector, add, axis_of, cross, dot, rotate, row_of, scale, translation_of
from mdmcorpus.tags.edges import (
    ALONG_U,
    ALONG_V,
    CODED,
    DELAY,
    FIELDS,
    HALF_CELL_FIELDS,
    TAG,
    THIN,
    TO_WHITE_U,
    TO_WHITE_V,
    UPRIGHT,
    BodyEdges,
    U,
    V,
    X,
    Y,
    Z,
)

STEEPEST = 0.2  # cosine of the largest angle, 78 degrees, at which a tag is still measured; a rule of thumb


@compiled
def predict_edges(
    body: BodyEdges, lens: PackedLens, camera_from_body: np.ndarray, velocity: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `edges` and `half_cells` of every `stride`th edge of the body, if it faces the camera.

    The normal, `HALF_CELL` and `MATCH` are left for `find_edges` to fill.
    """
    edges = np.empty((len(body.tag), FIELDS))
    half_cells = np.empty((len(body.tag), HALF_CELL_FIELDS))
    count = 0
    tag = -1
    for row in range(0, len(body.tag), stride):
        if body.tag[row] != tag:
            tag = body.tag[row]
            facing = rotate(camera_from_body, row_of(body.facing, row))
        middle = row_of(body.middle, row)
        arm = rotate(camera_from_body, middle)
        point = add(arm, translation_of(camera_from_body))
        if not _is_in_view(lens, point, facing):
            continue
        u, v, u_by_point, v_by_point = project_point(lens, point)
        delay = lens.delay_by_u * u + lens.delay_by_v * v + lens.delay_at_origin
        drift = scale(_point_velocity(velocity, arm), delay)

        edges[count, TAG] = tag
        edges[count, X], edges[count, Y], edges[count, Z] = add(middle, _unrotate(camera_from_body, drift))
        edges[count, U] = u + dot(u_by_point, drift)
        edges[count, V] = v + dot(v_by_point, drift)
        edges[count, DELAY] = delay
        edges[count, UPRIGHT] = body.upright[row]
        edges[count, THIN] = body.thin[row]
        edges[count, CODED] = body.coded[row]

        to_white = rotate(camera_from_body, row_of(body.to_white, row))
        along = rotate(camera_from_body, row_of(body.along, row))
        half_cells[count, TO_WHITE_U] = dot(u_by_point, to_white)
        half_cells[count, TO_WHITE_V] = dot(v_by_point, to_white)
        half_cells[count, ALONG_U] = dot(u_by_point, along)
        half_cells[count, ALONG_V] = dot(v_by_point, along)
        count += 1
    return edges[:count], half_cells[:count]


@compiled
def add_shutter_drift(edges: np.ndarray, camera_from_body: np.ndarray, velocity: np.ndarray) -> None:
    """Move each edge's X, Y, Z on by as far as `velocity` carries it during its `DELAY`."""
    for row in range(len(edges)):
        middle = edges[row, X], edges[row, Y], edges[row, Z]
        drift = scale(_point_velocity(velocity, rotate(camera_from_body, middle)), edges[row, DELAY])
        edges[row, X], edges[row, Y], edges[row, Z] = add(middle, _unrotate(camera_from_body, drift))


@compiled
def _is_in_view(lens: PackedLens, point: Vector, facing: Vector) -> bool:
    x, y, z = point
    faces_camera = -dot(facing, point) > STEEPEST * math.sqrt(dot(point, point))
    return faces_camera and z > 0 and x * x + y * y < lens.reach * z * z


@compiled
def _point_velocity(velocity: np.ndarray, arm: Vector) -> Vector:
    """Of the point that lies at `arm` from the body's origin, along the camera's axes."""
    spin = velocity[0], velocity[1], velocity[2]
    origin_velocity = velocity[3], velocity[4], velocity[5]
    return add(cross(spin, arm), origin_velocity)


@compiled
def _unrotate(pose: np.ndarray, a: Vector) -> Vector:
    """`pose[:3, :3].T @ a`."""
    return dot(axis_of(pose, 0), a), dot(axis_of(pose, 1), a), dot(axis_of(pose, 2), a)
