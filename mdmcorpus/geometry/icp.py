"""Point-to-plane ICP (iterative closest point) of a cloud against a height field.

Each point is paired with the surface point that has its y and z, so no search for neighbours is needed. With the
surface point `q`, its unit normal `n` and the cloud's point `p`, a small turn and shift of the cloud should make

    dot(cross(q, n), turn) + dot(n, shift) = dot(n, q - p)

Each round solves that for all points by weighted least squares.
"""

import math
from dataclasses import dataclass

import numpy as np

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.geometry.matrices import matrix_of
from mdmcorpus.geometry.pose import Pose
from mdmcorpus.geometry.vectors import add, cross, rotate, translation_of

# The grid of a height field, in y and in z.
CELL = 0.002  # metres
HALF = 60  # cells from the middle to the rim
AXIS = np.arange(-HALF, HALF + 1) * CELL
HEIGHT, SLOPE_BY_Y, SLOPE_BY_Z = range(3)  # what a field holds for each cell

# The terms of a point's equation: its Jacobian by the turn and by the shift, then its residual.
TURN, SHIFT, RESIDUAL, TERMS = 0, 3, 6, 7

# All of these are rules of thumb.
MOST_ROUNDS = 20
CUTOFF_DECAY = 0.7  # a round
FINAL_CUTOFF = 5  # times the points' noise
SETTLED_STEP = 3e-4  # radians or metres
DAMPING = np.diag([1e-4] * 3 + [1e-2] * 3)  # keeps the system solvable when few points fit
LEAST_RMS = 2e-4  # metres; however well a cloud fits, it is trusted no more than this


@dataclass(frozen=True)
class Registration:
    surface_from_cloud: Pose
    information: np.ndarray  # (6, 6) inverse covariance of a small turn and shift in the surface's frame
    count: int  # points that fit
    rms: float  # metres


def register(field: np.ndarray, cloud: np.ndarray, start: Pose, reach: float, noise: float) -> Registration:
    """Fit an (n, 3) cloud to a (len(AXIS), len(AXIS), 3) field. See `Surface.register`."""
    cloud = np.ascontiguousarray(cloud, np.float32)
    surface_from_cloud = start.as_matrix()
    system = np.empty((TERMS, TERMS))
    normal = system[:RESIDUAL, :RESIDUAL]
    final_cutoff = FINAL_CUTOFF * noise
    for done in range(MOST_ROUNDS):
        cutoff = max(reach * CUTOFF_DECAY**done, final_cutoff)
        count = _normal_equations(field, cloud, surface_from_cloud, cutoff, system)
        step = np.linalg.solve(normal + DAMPING, system[:RESIDUAL, RESIDUAL])
        surface_from_cloud = matrix_of(step[TURN:SHIFT], step[SHIFT:]) @ surface_from_cloud
        if cutoff == final_cutoff and np.abs(step).max() < SETTLED_STEP:
            break
    total_weight = normal[SHIFT:, SHIFT:].trace()  # since the normals have length 1
    rms = math.sqrt(system[RESIDUAL, RESIDUAL] / max(total_weight, 1))
    return Registration(Pose.from_matrix(surface_from_cloud), normal / max(rms, LEAST_RMS) ** 2, count, rms)


@compiled
def _normal_equations(field: np.ndarray, cloud: np.ndarray, pose: np.ndarray, cutoff: float, system: np.ndarray) -> int:
    """Fill `system` with the weighted sum of the outer products of the points' terms. Gives the number of points.

    The weights are Tukey's biweight, which falls to 0 at a residual of `cutoff`.
    """
    terms = np.empty(TERMS)
    system[:] = 0
    count = 0
    for row in range(len(cloud)):
        point = np.float64(cloud[row, 0]), np.float64(cloud[row, 1]), np.float64(cloud[row, 2])
        x, y, z = add(rotate(pose, point), translation_of(pose))
        if not (abs(y) < HALF * CELL and abs(z) < HALF * CELL):
            continue
        i = int(y / CELL + HALF + 0.5)
        j = int(z / CELL + HALF + 0.5)
        by_y, by_z = field[i, j, SLOPE_BY_Y], field[i, j, SLOPE_BY_Z]
        height = field[i, j, HEIGHT] + by_y * (y - (i - HALF) * CELL) + by_z * (z - (j - HALF) * CELL)
        normal_x = 1 / math.sqrt(1 + by_y * by_y + by_z * by_z)
        normal = normal_x, -by_y * normal_x, -by_z * normal_x
        residual = (height - x) * normal_x
        if abs(residual) < cutoff:  # never where the field is NaN
            terms[TURN], terms[TURN + 1], terms[TURN + 2] = cross((height, y, z), normal)
            terms[SHIFT], terms[SHIFT + 1], terms[SHIFT + 2] = normal
            terms[RESIDUAL] = residual
            weight = (1 - (residual / cutoff) ** 2) ** 2
            for first in range(TERMS):
                for second in range(TERMS):
                    system[first, second] += weight * terms[first] * terms[second]
            count += 1
    return count
