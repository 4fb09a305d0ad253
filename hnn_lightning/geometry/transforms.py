"""Maps from one set's coordinate frame to another's. Points are row vectors."""

import dataclasses
import functools
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hnn_lightning.arrays import Points, Reals

TransformType = Literal["translation", "rigid", "similarity", "affine", "projective", "smooth"]


@dataclasses.dataclass(frozen=True, eq=False)
class Transform:
    """A projective map in d dimensions, of which rigid and affine maps are special cases."""

    matrix: Reals  # (d + 1, d + 1), acting on homogeneous column vectors

    @classmethod
    def from_affine(cls, linear: Reals, translation: Reals) -> "Transform":
        """Return the map `points @ linear + translation`, for shapes (d, d) and (d,)."""
        matrix = np.eye(len(translation) + 1)
        matrix[:-1, :-1] = linear.T
        matrix[:-1, -1] = translation
        return cls(matrix)

    def __call__(self, points: ArrayLike) -> Points:
        """Transform points of shape (..., d)."""
        homogeneous = np.asarray(points, float) @ self.matrix[:, :-1].T + self.matrix[:, -1]
        return homogeneous[..., :-1] / homogeneous[..., -1:]

    @property
    def mirrored(self) -> bool:
        """Whether the map includes a reflection."""
        return bool(np.linalg.slogdet(self.matrix).sign < 0)

    def compute_jacobian(self, point: Reals) -> Reals:
        """Return the (d, d) derivative of `matrix` at a (d,) point, which acts on row vectors."""
        *numerator, depth = self.matrix @ np.append(point, 1)
        perspective = np.outer(numerator, self.matrix[-1, :-1]) / depth
        return (self.matrix[:-1, :-1] - perspective).T / depth

    def inverse(self) -> "Transform":
        """Return the inverse map."""
        return Transform(np.linalg.inv(self.matrix).astype(float))


def make_rotation(angle: float, axis: ArrayLike | None = None) -> Reals:
    """Return the matrix R for which `points @ R` rotates by `angle` radians.

    R is (2, 2), or (3, 3) for a rotation about a (3,) `axis`.
    """
    if axis is None:
        return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    # Imported here, so that commands that only read results or points do not load scipy.spatial.
    from scipy.spatial.transform import Rotation

    unit_axis = np.asarray(axis) / np.linalg.norm(axis)
    return Rotation.from_rotvec(-angle * unit_axis).as_matrix()  # SciPy acts on column vectors


def sample_rotation(dimensions: int, rng: np.random.Generator, max_angle: float = np.pi) -> Reals:
    """Draw a (d, d) rotation uniformly from those of at most `max_angle` radians."""
    if dimensions == 2:
        return make_rotation(rng.uniform(-max_angle, max_angle))
    # Inverse transform sampling: in 3-D, the angle's CDF is proportional to angle - sin(angle).
    angles = np.linspace(0, max_angle, 200)
    cdf = angles - np.sin(angles)
    angle = np.interp(rng.random() * cdf[-1], cdf, angles)
    return make_rotation(angle, rng.normal(size=3))


@functools.cache
def make_rotation_grid(dimensions: int, count: int) -> Reals:
    """Return evenly spaced rotations, (k, d, d), the first of which is the identity.

    In 2-D there are `count`. In 3-D there are the octahedral and icosahedral groups and, for flat
    and elongated sets, `count` about the first and the last axis, each also flipped over.
    """
    angles = 2 * np.pi * np.arange(count) / count
    if dimensions == 2:
        return np.array([make_rotation(angle) for angle in angles])
    from scipy.spatial.transform import Rotation

    axial = np.array([make_rotation(angle, axis) for axis in np.eye(3)[::2] for angle in angles])
    flipped = make_rotation(np.pi, (0, 1, 0)) @ axial
    groups = [Rotation.create_group(name).as_matrix() for name in "OI"]
    rotations = np.concatenate([axial, flipped, *groups])
    rounded = rotations.round(6) + 0.0  # the addition converts -0.0 to 0.0
    _, first_indices = np.unique(rounded, axis=0, return_index=True)
    return rotations[np.sort(first_indices)]


def make_reflection(dimensions: int, axis: int = 0) -> Reals:
    """Return the (d, d) matrix that negates one coordinate."""
    return np.diag(np.where(np.arange(dimensions) == axis, -1.0, 1.0))


def compute_rotation_angle(linear: Reals) -> Reals:
    """Return the angle, in radians, of the orthogonal factor of (..., d, d) linear maps.

    A reflection is first undone along the coordinate axis that leaves the smallest angle.
    """
    left, _, right = np.linalg.svd(linear)
    diagonal = np.diagonal(left @ right, axis1=-2, axis2=-1)
    trace = diagonal.sum(-1) - 2 * diagonal.min(-1) * (np.linalg.det(linear) < 0)
    return np.arccos(np.clip((trace - linear.shape[-1] + 2) / 2, -1, 1))
