"""Decode image files, including those that Pillow alone would truncate without an error."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

Tag = ExifTags.Base
REDUCED_RESOLUTION = 1  # the bit of NewSubfileType that marks a thumbnail or a pyramid level
SEPARATE_PLANES = 2  # a value of PlanarConfiguration
CHANNEL_ADVICE = "select one channel, or merge the channels into an RGB image"


def open_image_file(path: str | os.PathLike[str]) -> ImageFile.ImageFile:
    """Open a file lazily. The ValueError for an unsupported TIFF names its sample layout."""
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        with Path(path).open("rb") as file:
            header = file.read(16)
            if header[:4] not in TiffImagePlugin.PREFIXES or len(header) < 16:
                raise
            is_big_tiff = b"+" in header[2:4]
            tags = TiffImagePlugin.ImageFileDirectory_v2(header if is_big_tiff else header[:8])
            file.seek(tags.next)
            tags.load(file)
            if tags.get(Tag.SamplesPerPixel, 1) == 1:
                raise
            raise _build_layout_error(tags) from None


def decode_image_file(image: ImageFile.ImageFile) -> Image.Image | NDArray[Any]:
    """Return the file's content, as an array if its depth or last channel needs interpreting.

    Raises:
        ValueError: The file has several pages, or channels that are not grey, colour or alpha.
    """
    if (page_count := _count_pages(image)) > 1:
        raise ValueError(
            f"it has {page_count} pages (slices, channels or frames), expected 1: "
            "select one page, or project the stack"
        )
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _decode_tiff(image)
    # Pillow's tile is (codec, extent, offset, raw mode), and is cleared once the pixels are loaded.
    if image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):
        return _decode_16_bit_colour(image)
    return image


def _count_pages(image: ImageFile.ImageFile) -> int:
    if image.format in ("MPO", "PSD"):  # further frames are previews or layers of the first
        return 1
    frame_count = getattr(image, "n_frames", 1)
    if frame_count == 1 or not isinstance(image, TiffImagePlugin.TiffImageFile):
        return frame_count
    current_index = image.tell()
    page_count = 1
    for index in range(1, frame_count):
        image.seek(index)
        page_count += not image.tag_v2.get(Tag.NewSubfileType, 0) & REDUCED_RESOLUTION
    image.seek(current_index)
    return page_count


def _decode_tiff(image: TiffImagePlugin.TiffImageFile) -> Image.Image | NDArray[Any]:
    tags = image.tag_v2
    channel_count = tags.get(Tag.SamplesPerPixel, 1)
    if channel_count > len(image.getbands()):
        raise _build_layout_error(tags)
    if channel_count > 1 and max(tags.get(Tag.BitsPerSample, (1,))) > 8:
        # OpenCV decodes these layouts incorrectly.
        if image.mode == "CMYK" or tags.get(Tag.PlanarConfiguration) == SEPARATE_PLANES:
            raise _build_layout_error(tags)
        return _decode_16_bit_colour(image)
    if image.mode in ("LA", "RGBA"):  # TIFF writers declare any 2nd or 4th channel as alpha
        return np.asarray(ImageOps.exif_transpose(image))
    return image


def _build_layout_error(tags: TiffImagePlugin.ImageFileDirectory_v2) -> ValueError:
    bit_depth = max(tags.get(Tag.BitsPerSample, (1,)))
    planes = " in separate planes" if tags.get(Tag.PlanarConfiguration) == SEPARATE_PLANES else ""
    return ValueError(
        f"it has {tags[Tag.SamplesPerPixel]} channels of {bit_depth} bits{planes}, expected "
        f"greyscale or interleaved RGB of 8 or 16 bits: {CHANNEL_ADVICE}"
    )


def _decode_16_bit_colour(image: ImageFile.ImageFile) -> NDArray[Any]:
    """Decode with OpenCV, because Pillow keeps only the high byte of each colour sample."""
    import cv2  # slow to import, and seldom needed

    if image.fp is None:
        raise ValueError("Pillow has already reduced its 16-bit colour to 8 bits: pass the path")
    image.fp.seek(0)
    content = np.frombuffer(image.fp.read(), np.uint8)
    pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its 16-bit pixel data is truncated or corrupt")
    pixels = pixels[..., [2, 1, 0, 3][: len(image.getbands())]]  # from BGR or BGRA
    if image.format == "TIFF":  # whose orientation tag OpenCV has applied
        return pixels
    exif = Image.Exif()
    exif.load(image.info.get("exif", b""))
    return _apply_orientation(pixels, exif.get(Tag.Orientation, 1))


def _apply_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def read_pixels_per_unit(image: Any) -> float | None:
    """Return the spatial calibration of an ImageJ TIFF or OME-TIFF path; otherwise None."""
    if not isinstance(image, str | os.PathLike):
        return None
    with Image.open(image) as opened:
        tags = getattr(opened, "tag_v2", {})
        description = str(tags.get(Tag.ImageDescription, ""))
        if description.startswith("ImageJ=") and "\nunit=" in description:
            return float(tags.get(Tag.XResolution, 1))
    pixel_size = re.search(r'PhysicalSizeX="(\d*\.?\d+(?:[eE][-+]?\d+)?)"', description)
    return 1 / float(pixel_size[1]) if pixel_size and float(pixel_size[1]) else None
