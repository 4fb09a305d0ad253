"""Conversion of image files, arrays and tensors to RGB."""

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from hnn_lightning.features.images import read_image

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 8, 3)).astype(np.uint8)
PIXELS = PIXELS.repeat(8, axis=0).repeat(8, axis=1)
PIXELS[:8, :8] = 0
PIXELS[-8:, -8:] = 255
GREY = PIXELS[..., :1].repeat(3, axis=2)
GREY_16_BIT = GREY[..., 0].astype(np.uint16) << 8


def assert_image_reads_as(image, expected):
    np.testing.assert_allclose(np.asarray(read_image(image), int), expected, atol=1)


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        pytest.param(Image.fromarray(PIXELS), ".png", PIXELS, id="rgb"),
        pytest.param(Image.fromarray(GREY[..., 0]), ".png", GREY, id="grey"),
        pytest.param(Image.fromarray(GREY_16_BIT), ".png", GREY, id="16 bits"),
        pytest.param(Image.fromarray(GREY_16_BIT >> 4), ".TIF", GREY, id="12 of 16 bits"),
        pytest.param(Image.fromarray(PIXELS).convert("RGBA"), ".png", PIXELS, id="alpha"),
        pytest.param(Image.fromarray(PIXELS).quantize(), ".png", PIXELS, id="palette"),
        pytest.param(Image.fromarray(PIXELS).convert("CMYK"), ".tif", PIXELS, id="cmyk"),
    ],
)
def test_read_image_converts_file(image, suffix, expected, tmp_path):
    path = tmp_path / f"image{suffix}"
    image.save(path)
    assert_image_reads_as(path, expected)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        pytest.param(PIXELS, PIXELS, id="bytes"),
        pytest.param(GREY[..., 0] / 255, GREY, id="floats"),
        pytest.param(torch.tensor(PIXELS / 255).permute(2, 0, 1), PIXELS, id="tensor"),
    ],
)
def test_read_image_converts_array(array, expected):
    assert_image_reads_as(array, expected)


def test_read_image_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = tmp_path / "image.png"
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif)
    assert_image_reads_as(path, PIXELS)
    with Image.open(path) as opened:
        assert_image_reads_as(opened, PIXELS)


def test_read_image_composites_transparent_pixels_on_white():
    alpha = np.zeros(PIXELS.shape[:2], np.uint8)
    alpha[:20] = 255
    actual = np.asarray(read_image(np.dstack([PIXELS, alpha])))
    np.testing.assert_array_equal(actual[:20], PIXELS[:20])
    assert actual[20:].min() == 255
