"""Convert image files, arrays and tensors to 8-bit RGB."""

import functools
import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps

from hnn_lightning.arrays import as_reals
from hnn_lightning.errors import UserError
from hnn_lightning.features.image_files import CHANNEL_ADVICE, decode_image_file, open_image_file

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
SATURATED_PERCENT = 0.1  # of a high-bit-depth image's pixels, clipped at each end of the range
OPAQUE_VALUES = (1, 255, 65535)  # of an alpha channel, by pixel type
BLOCK_ROW_COUNT = 64  # rows converted to floating point at a time, to bound memory


class Crop(NamedTuple):
    """A resized region of an image. Points are given in the pixel coordinates of the region."""

    image: Any
    box: tuple[int, int, int, int]  # left, top, right, bottom
    size: tuple[int, int]  # the width and the height after resizing
    mirrored: bool = False  # whether the resized region is flipped horizontally


def read_image(image: Any) -> Image.Image:
    """Return an 8-bit RGB image with its EXIF orientation applied, or raise a UserError.

    `image` is a path, a PIL image, a Crop, or an array or tensor of shape (h, w), (h, w, c) or
    (c, h, w). Transparent pixels become white. Other bit depths are contrast-stretched to 8 bits.
    Multi-page files, and a 2nd or 4th channel that is not alpha, are refused.
    """
    if isinstance(image, Crop):
        region = read_image(image.image).crop(image.box).resize(image.size)
        return ImageOps.mirror(region) if image.mirrored else region
    if isinstance(image, str | os.PathLike | ImageFile.ImageFile):
        return _read_file(image)
    return _convert_to_rgb(image)


def _read_file(source: str | os.PathLike[str] | ImageFile.ImageFile) -> Image.Image:
    try:
        if isinstance(source, ImageFile.ImageFile):
            return _convert_to_rgb(decode_image_file(source))
        with open_image_file(source) as opened:
            return _convert_to_rgb(decode_image_file(opened))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        name = getattr(source, "filename", None) or source
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read the image {name}: {cause}") from None


def _convert_to_rgb(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip at 255
            image = np.asarray(image)
    if not isinstance(image, Image.Image):
        image = _convert_array(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _convert_array(array: Any) -> Image.Image:
    is_numeric = type(array) is np.ndarray and array.dtype.kind in "uif" and array.dtype != "f2"
    pixels = array if is_numeric else as_reals(array, "an image")
    if pixels.ndim == 3 and len(pixels) <= 4 < pixels.shape[2]:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim not in (2, 3) or np.prod(pixels.shape[2:]) > 4 or min(pixels.shape[:2]) <= 4:
        raise UserError(
            "image: expected shape (h, w), (h, w, c) or (c, h, w), with sides above 4 and "
            f"up to 4 channels, got {pixels.shape}"
        )
    pixels = np.atleast_3d(pixels)
    colour_count = 3 if pixels.shape[2] > 2 else 1
    colours = pixels[..., :colour_count]
    if colours.dtype != np.uint8:
        colours = _scale_to_bytes(colours, *_compute_display_range(colours))
    if pixels.shape[2] > colour_count:
        colours = np.dstack([colours, _extract_alpha(pixels)])
    return Image.fromarray(colours[..., 0] if colours.shape[2] == 1 else colours)


def _extract_alpha(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the last channel, if it is an opacity mask rather than a measured intensity."""
    alpha = pixels[..., -1]
    maximum = float(alpha.max())
    is_mostly_opaque = 2 * np.count_nonzero(alpha == maximum) > np.count_nonzero(alpha)
    if maximum not in OPAQUE_VALUES or not is_mostly_opaque:
        raise UserError(
            f"the last of the image's {pixels.shape[2]} channels is not an alpha mask, because "
            f"most of its non-zero values are not fully opaque: {CHANNEL_ADVICE}"
        )
    return _scale_to_bytes(alpha, 0, maximum)


def _compute_display_range(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values.flatten()
    if not finite.size:
        return 0, 0
    percentiles = SATURATED_PERCENT, 100 - SATURATED_PERCENT
    low, high = np.percentile(finite, percentiles, overwrite_input=True)
    if low == high:  # a few spots on a constant background
        return float(finite.min()), float(finite.max())
    return float(low), float(high)


def _scale_to_bytes(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    result = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), BLOCK_ROW_COUNT):
        rows = slice(start, start + BLOCK_ROW_COUNT)
        scaled = (values[rows].astype(float) - low) / (high - low or 1)
        result[rows] = (255 * np.nan_to_num(scaled).clip(0, 1)).round()
    return result


def hash_image_file(image: Any) -> str | None:
    """Return a digest of the content of an image file or of a Crop of one; otherwise None."""
    if isinstance(image, Crop):
        digest = hash_image_file(image.image)
        suffix = "_mirrored" if image.mirrored else ""
        return digest and "_".join(map(str, (digest, *image.box, *image.size))) + suffix
    if not (isinstance(image, str | os.PathLike) and Path(image).is_file()):
        return None
    status = Path(image).stat()
    return _hash_content(Path(image), status.st_ino, status.st_ctime_ns, status.st_size)


@functools.lru_cache(100_000)
def _hash_content(path: Path, *cache_key: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]
