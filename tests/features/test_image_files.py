"""Bit depths, pages, channels and coordinate units of image files."""

import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from hnn_lightning import PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.features.bounds import check_all_within, check_mostly_within
from hnn_lightning.features.images import read_image

Tag = ExifTags.Base
RGB = np.random.default_rng(0).integers(0, 256, (5, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
RGB[:8, :8] = 0
RGB[-8:, -8:] = 255
RGB_12_BIT = RGB.astype(np.uint16) * 16


def write_tiff(path, pixels, **extra_tags):
    """Write an uncompressed (h, w, c) TIFF, in layouts that Pillow cannot write."""
    height, width, channel_count = pixels.shape
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    values = {
        "ImageWidth": width,
        "ImageLength": height,
        "BitsPerSample": (8 * pixels.itemsize,) * channel_count,
        "PhotometricInterpretation": 2 if channel_count > 2 else 1,
        "SamplesPerPixel": channel_count,
        "StripOffsets": 0,  # Pillow adds the size of the header and the tags
        "StripByteCounts": pixels.nbytes,
    }
    for name, value in (values | extra_tags).items():
        tags[Tag[name]] = value
    with path.open("wb") as file:
        tags.save(file)
        file.write(pixels.tobytes())
    return path


def write_png(path, pixels, **exif_tags):
    exif = Image.Exif()
    exif.update({Tag[name]: value for name, value in exif_tags.items()})
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    content = cv2.imencode(".png", pixels[..., [2, 1, 0, 3][: pixels.shape[2]]])[1].tobytes()
    header_size = 33
    path.write_bytes(content[:header_size] + chunk + content[header_size:])
    return path


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("write_file", [write_tiff, write_png])
def test_read_image_decodes_16_bit_colour(write_file, orientation, tmp_path):
    path = write_file(tmp_path / "image", RGB_12_BIT, Orientation=orientation)
    expected = Image.fromarray(RGB)
    expected.getexif()[Tag.Orientation] = orientation
    expected = ImageOps.exif_transpose(expected)
    np.testing.assert_array_equal(read_image(path), expected)
    with Image.open(path) as opened:
        np.testing.assert_array_equal(read_image(opened), expected)


@pytest.mark.parametrize("write_file", [write_tiff, write_png])
def test_read_image_applies_16_bit_alpha(write_file, tmp_path):
    alpha = np.full(RGB.shape[:2], 65535, np.uint16)
    alpha[10:20] = 0
    expected = RGB.copy()
    expected[10:20] = 255
    path = write_file(tmp_path / "image", np.dstack([RGB_12_BIT, alpha]))
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.mark.parametrize("write_file", [write_tiff, write_png])
def test_read_image_refuses_truncated_16_bit_colour(write_file, tmp_path):
    path = write_file(tmp_path / "image", RGB_12_BIT)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_read_image_refuses_multiple_pages(suffix, tmp_path):
    first, *others = (Image.fromarray(RGB[..., channel]) for channel in range(3))
    path = tmp_path / f"stack{suffix}"
    first.save(path, save_all=True, append_images=others)
    with pytest.raises(UserError, match=rf"stack\{suffix}: it has 3 pages"):
        read_image(path)


def test_read_image_ignores_tiff_thumbnail(tmp_path):
    path = tmp_path / "scan.tif"
    thumbnail = Image.fromarray(RGB[::4, ::4])
    tags = {Tag.NewSubfileType: 1}
    Image.fromarray(RGB).save(path, save_all=True, append_images=[thumbnail], tiffinfo=tags)
    np.testing.assert_array_equal(read_image(path), RGB)


@pytest.mark.parametrize("extra_sample", [0, 2], ids=["unspecified", "declared alpha"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channel_count", [2, 4])
def test_read_image_refuses_fluorescence_channels(channel_count, dtype, extra_sample, tmp_path):
    pixels = np.dstack([RGB, RGB])[..., :channel_count].astype(dtype)
    path = write_tiff(tmp_path / "cells.tif", pixels, ExtraSamples=extra_sample)
    for image in path, pixels, np.moveaxis(pixels, 2, 0) / 255:
        with pytest.raises(UserError, match=f"{channel_count} channels"):
            read_image(image)


def test_read_image_refuses_empty_fourth_channel():
    with pytest.raises(UserError, match="4 channels"):
        read_image(np.dstack([RGB, 0 * RGB[..., 0]]))


@pytest.mark.parametrize(
    ("pixels", "tags", "message"),
    [
        (RGB_12_BIT, {"PlanarConfiguration": 2}, "3 channels of 16 bits in separate planes"),
        (RGB.astype(np.float32), {"SampleFormat": (3, 3, 3)}, "3 channels of 32 bits"),
    ],
)
def test_read_image_names_unsupported_tiff_layout(pixels, tags, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_image(write_tiff(tmp_path / "image.tif", pixels, **tags))


def test_read_image_bounds_memory_of_16_bit_image():
    pixels = np.random.default_rng(0).integers(0, 4096, (2000, 1000), np.uint16)
    tracemalloc.start()
    read_image(pixels)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2 * pixels.nbytes


POINTS = np.random.default_rng(0).uniform((4, 4), (60, 36), (20, 2))


@pytest.mark.parametrize("scale", [1.3, 10, -1, 0.001])
def test_check_all_within_refuses_other_units(scale):
    with pytest.raises(UserError, match="cells are not in the pixels of its 64 x 40 image"):
        check_all_within(PointSet(POINTS * scale, image=RGB, name="cells"), (64, 40))


def test_bounds_checks_tolerate_border_points_and_noise():
    check_all_within(PointSet(np.vstack([POINTS, [66, -1]]), image=RGB), (64, 40))
    displaced = np.vstack([POINTS, [90, -20]])
    check_mostly_within(displaced, (64, 40), "cells")
    with pytest.raises(UserError, match="not in the pixels"):
        check_all_within(PointSet(displaced, image=RGB), (64, 40))


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageDescription": "ImageJ=1.54f\nunit=micron\n", "XResolution": 2.5},
        {"ImageDescription": '<OME><Pixels PhysicalSizeX="0.4"/></OME>'},
    ],
)
def test_check_all_within_uses_tiff_calibration(tags, tmp_path):
    path = write_tiff(tmp_path / "cells.tif", RGB, **tags)
    check_all_within(PointSet(POINTS, image=path), (64, 40))
    with pytest.raises(UserError, match=r"physical units .* multiply them by 2\.5"):
        check_all_within(PointSet(POINTS / 2.5, image=path), (64, 40))
