"""Distinguish an image with content from one that is blank or only white noise."""

import numpy as np
from PIL import Image, ImageStat

PATCH_COUNT = 32  # blocks along the shorter side, like a backbone's patches
MIN_VARIANCE_RATIO = 2.0  # of those blocks' means to those of noise
SPOT_BLOCK_COUNT = 448  # blocks along the shorter side, like a backbone's pixels
MIN_SPOT_DEVIATION = 8.0  # of one such block's mean, in standard deviations of noise
ROUNDING_VARIANCE = 1 / 4  # the most that rounding a block's mean to an integer adds


def has_structure(image: Image.Image) -> bool:
    """Return whether the means of blocks of pixels differ more than white noise explains.

    Large blocks reveal faint but extended content by their variance. A few small spots add almost
    no variance, so they are found as extreme means of small blocks.
    """
    pixel_variances = np.array(ImageStat.Stat(image).var)
    block_size = max(2, min(image.size) // PATCH_COUNT)
    noise_variances = pixel_variances / block_size**2 + ROUNDING_VARIANCE
    if (_measure_blocks(image, block_size).var > MIN_VARIANCE_RATIO * noise_variances).any():
        return True
    block_size = max(4, min(image.size) // SPOT_BLOCK_COUNT)
    noise_variances = pixel_variances / block_size**2 + ROUNDING_VARIANCE
    blocks = _measure_blocks(image, block_size)
    deviations = np.abs(np.transpose(blocks.extrema) - blocks.mean)
    hot_pixel_deviation = 255 / block_size**2
    limits = MIN_SPOT_DEVIATION * np.sqrt(noise_variances) + hot_pixel_deviation
    return bool((deviations > limits).any())


def _measure_blocks(image: Image.Image, block_size: int) -> ImageStat.Stat:
    """Incomplete blocks at the border are omitted, because their means are noisier."""
    width, height = (side - side % block_size or side for side in image.size)
    return ImageStat.Stat(image.reduce(block_size, (0, 0, width, height)))
