"""Random transforms of a given type."""

import numpy as np
from scipy.stats import special_ortho_group

from hnn_lightning.geometry.transforms import Transform, make_reflection

PARAMETRIC_TYPES = ("translation", "rigid", "similarity", "affine", "projective")


def sample_transform(transform_type, dimensions, rng, *, mirrored=False):
    rank = PARAMETRIC_TYPES.index(transform_type)
    linear = np.eye(dimensions)
    if rank > 0:
        linear = special_ortho_group.rvs(dimensions, random_state=rng)
        if mirrored:
            linear = make_reflection(dimensions) @ linear
    if rank > 1:
        linear = linear * rng.uniform(1.3, 2)
    if rank > 2:
        linear = np.diag(np.linspace(1, 1.3, dimensions)) @ linear
    matrix = Transform.from_affine(linear, rng.normal(size=dimensions)).matrix
    if rank > 3:
        matrix[-1, :-1] = rng.choice([-0.08, 0.08], dimensions)
    return Transform(matrix)
