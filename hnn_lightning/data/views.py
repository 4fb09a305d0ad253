"""Generate two views of a layout, which differ by viewpoint, deformation and noise.

`bend` and `ripple` are the amplitudes of a long-range and a short-range displacement field.
"""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.data.layouts import SMALL_LAYOUT_SIZE
from hnn_lightning.geometry.scale import compute_rms_radius
from hnn_lightning.geometry.transforms import make_rotation, sample_rotation

PER_VIEW = np.sqrt(0.5)  # converts the standard deviation of a difference to that of each view
RIPPLE_LENGTH = 0.4  # the length scale of the short-range field, in RMS radii
NOISE_DEGREES_OF_FREEDOM = (4, 100)  # of Student's t: heavy-tailed, or nearly Gaussian


def sample_views_2d(source: Points, target: Points, rng: Generator) -> tuple[Points, Points]:
    """Return roughly upright (n, 2) projections of two (n, 3) layouts of RMS radius about 1."""
    angles, stretch, bend, ripple, noise = _sample_differences_2d(len(source), rng)
    viewpoint = Rotation.from_euler("yx", rng.normal(0, (0.6, 0.2)) * (rng.random() < 0.6))
    orientation = make_rotation(rng.uniform(0, 2 * np.pi) if rng.random() < 0.3 else 0)
    degrees_of_freedom = rng.choice(NOISE_DEGREES_OF_FREEDOM)
    bend_length = rng.uniform(0.7, 1.5)
    perspective = rng.uniform(0, 0.15) * (rng.random() < 0.5)
    views = []
    for layout, angle_fraction in (source, -0.5), (target, 0.5):
        layout = layout * np.exp(PER_VIEW * stretch * rng.normal(size=3))
        rotated = (Rotation.from_euler("yx", angle_fraction * angles) * viewpoint).apply(layout)
        points = rotated[:, :2] * np.exp(perspective * rotated[:, 2:])
        points = points @ (np.eye(2) + PER_VIEW * rng.normal(0, stretch / 2, (2, 2)))
        # A thin object varies less along its short axis.
        relative_std = points.std(axis=0) / (compute_rms_radius(points) + 1e-9)
        axis_scales = np.sqrt(relative_std / PER_VIEW) * PER_VIEW
        displacements = bend * _sample_field(layout, bend_length, 2, rng)
        displacements += ripple * _sample_field(layout, RIPPLE_LENGTH, 2, rng)
        points += axis_scales * displacements
        noise_scales = (axis_scales if bend else PER_VIEW) * noise
        points += noise_scales * rng.standard_t(degrees_of_freedom, points.shape)
        roll_angle = np.clip(0.13 * rng.standard_t(4), -0.5, 0.5)
        views.append(points @ orientation @ make_rotation(roll_angle))
    return views[0], views[1]


def _sample_differences_2d(count: int, rng: Generator) -> tuple[Reals, float, float, float, float]:
    """Return the yaw and pitch (radians), stretch, bend, ripple and noise between two views."""
    noise = np.exp(rng.uniform(np.log(0.004), np.log(0.06)))
    selector = rng.random()
    if selector < 0.15:  # a planar object, measured twice
        noise = 0.0 if rng.random() < 0.08 else 0.16 * rng.random() ** 2
        return np.zeros(2), 0.0, 0.0, 0.0, noise
    if selector < 0.2:  # a planar object from another viewpoint
        return np.zeros(2), rng.uniform(0.03, 0.3), 0.0, 0.0, noise * 0.7
    if selector < (0.6 if count > 16 else 0.3):  # a 3-D object from another viewpoint
        axis = rng.normal(0, (1, 0.4))
        return rng.uniform(0.1, 1.1) * axis / np.linalg.norm(axis), 0.0, 0.0, 0.0, noise * 0.4
    # Another instance of the same class.
    amplitudes = rng.uniform(0.4, 1.3) * rng.uniform(0.2, 1, 5) * (0.55, 0.32, 0.38, 0.17, 0.09)
    angle, stretch, bend, ripple, noise = amplitudes
    return angle * rng.normal(0, (1, 0.5)), stretch, bend, ripple, noise


def sample_views_3d(source: Points, target: Points, rng: Generator) -> tuple[Points, Points]:
    """Return roughly upright instances of two (n, 3) layouts of RMS radius 1, longest along z."""
    spacing = np.median(np.sort(cdist(source, source), axis=1)[:, 1])
    noise = rng.uniform(0.05, 0.6) * np.clip(spacing, 0.02, 0.2)
    amplitudes = np.zeros(6)
    if rng.random() < 0.85:  # otherwise one object is measured twice
        amplitudes = rng.uniform(0.3, 1.3) * rng.random(6) * (0.4, 0.3, 0.12, 0.3, 0.3, 0.3)
        amplitudes[3:] *= rng.random(3) < 0.5
    is_manufactured = len(source) < SMALL_LAYOUT_SIZE and rng.random() < 0.5
    if is_manufactured:  # its proportions vary, and its edges stay straight
        noise = 0.4 * noise
        amplitudes = amplitudes * (1.2, 0.15, 0.2, 0.6, 0, 0)
    stretch, bend, ripple, layer_shift, curvature, twist = PER_VIEW * amplitudes

    # A thin object varies less along its short axes, and some points vary more than others.
    axis_scales = np.sqrt(source.std(axis=0) * np.sqrt(3))
    noise_scales = noise * PER_VIEW * np.exp(rng.normal(0, 0.2, 3))
    noise_scales = noise_scales * axis_scales ** rng.uniform(0, 0.5)
    noise_scales = noise_scales * np.exp(rng.normal(0, rng.uniform(0, 0.4), (len(source), 1)))
    # Natural objects are not exactly symmetric.
    asymmetry_std = spacing * rng.uniform(0, 0.4) * (rng.random() < 0.5 and not is_manufactured)
    asymmetry = rng.normal(0, asymmetry_std, source.shape) * axis_scales
    orientation = sample_rotation(3, rng)
    bend_length = rng.uniform(0.7, 1.5)
    degrees_of_freedom = rng.choice(NOISE_DEGREES_OF_FREEDOM)
    views = []
    for layout in source + asymmetry, target + asymmetry:
        displacements = bend * _sample_field(layout, bend_length, 3, rng)
        displacements += ripple * _sample_field(layout, RIPPLE_LENGTH, 3, rng)
        # Points with an equal coordinate move together along that axis, as a shelf does.
        phases = layout / (axis_scales**2 + 0.05) * rng.uniform(1, 3, 3) + rng.uniform(0, 7, 3)
        displacements += layer_shift * rng.normal(size=3) * np.sin(phases)
        points = layout + axis_scales * displacements
        points *= np.exp(stretch * rng.normal(size=3))
        points += noise_scales * rng.standard_t(degrees_of_freedom, source.shape)
        points += axis_scales * (points @ rng.normal(0, stretch / 4, (3, 3)))
        # Twist and curve the z axis, with x and y as one complex number.
        heights = layout[:, 2]
        xy = (points[:, :2] @ [1, 1j]) * np.exp(1j * twist * rng.normal() * heights)
        xy += curvature / 2 * (rng.normal(size=2) @ [1, 1j]) * np.minimum(heights**2, 6)
        points = np.column_stack([xy.real, xy.imag, points[:, 2]])
        views.append(points @ orientation @ sample_rotation(3, rng, 0.25))
    return views[0], views[1]


def _sample_field(layout: Points, length_scale: float, dimensions: int, rng: Generator) -> Points:
    """Return smooth random displacements of shape (n, dimensions) and unit variance."""
    kernel = np.exp(-cdist(layout, layout, "sqeuclidean") / length_scale**2)
    weights = rng.normal(size=(len(layout), dimensions))
    return kernel @ weights / np.linalg.norm(kernel, axis=1, keepdims=True)
