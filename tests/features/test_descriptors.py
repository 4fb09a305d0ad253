"""Descriptor extraction, its cache, and `match` with images."""

import multiprocessing
import shutil
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional

from hnn_lightning import PointSet, match
from hnn_lightning.features import images as image_module
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.descriptors import (
    cache_descriptor_grids,
    extract_descriptors,
    extract_region_descriptors,
    interpolate_grid,
)
from hnn_lightning.features.structure import has_structure
from hnn_lightning.files import get_cache_directory
from tests.support.trees import render_voronoi_image

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 8, 3)).astype(np.uint8)
PIXELS = PIXELS.repeat(8, axis=0).repeat(8, axis=1)
PIXELS[:8, :8] = 0
PIXELS[-8:, -8:] = 255
GREY = PIXELS[..., :1].repeat(3, axis=2)
POINTS = np.array([[5.0, 6], [50, 30], [20, 35]])


def save_image(pixels, path):
    Image.fromarray(pixels).save(path)
    return path


def extract_features(image, backbone, points=POINTS):
    return extract_descriptors(PointSet(points, image=image), backbone).features


@pytest.fixture
def backbone(tiny_backbone):
    return Backbone(**tiny_backbone)


@pytest.mark.parametrize("deviation", [0, 3, 40])
def test_match_ignores_images_without_structure(deviation, tiny_backbone):
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False) + np.array([[0], [0.05]])
    rings = 224 + 130 * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    images = rng.normal(99.5, deviation, (2, 448, 448)).clip(0, 255).astype(np.uint8)
    result = match(*rings, images=tuple(images), backbone=tiny_backbone)
    assert (result.indices == -1).all()
    np.testing.assert_allclose(result.soft, match(*rings).soft)

    images[0, 100:160, 100:160] = 255
    point_set = extract_region_descriptors(
        PointSet(rings[0], image=images[0]), Backbone(**tiny_backbone)
    )
    assert point_set.features.any()


@pytest.mark.parametrize("deviation", [0, 10])
def test_has_structure_finds_few_small_spots_in_large_image(deviation):
    pixels = np.random.default_rng(0).normal(50, deviation, (2990, 2990)).clip(0).astype(np.uint8)
    pixels[700, 900] = 255  # a hot pixel
    assert not has_structure(Image.fromarray(pixels))
    for corner in 500, 1501, 2202:
        pixels[corner : corner + 4, corner : corner + 4] = 255
    assert has_structure(Image.fromarray(pixels))


@pytest.mark.parametrize("size", [3, 449, 1025])
def test_has_structure_ignores_noise_in_incomplete_blocks(size):
    pixels = np.random.default_rng(0).integers(0, 256, (size, size, 3), np.uint8)
    assert not has_structure(Image.fromarray(pixels))


@pytest.mark.parametrize("margin", [0, 900], ids=["whole image", "corner of image"])
def test_extract_region_descriptors_decodes_image_once(margin, backbone, tmp_path, monkeypatch):
    path = save_image(np.pad(PIXELS, [(0, margin), (0, margin), (0, 0)]), tmp_path / "image.png")
    image = image_module.Crop(path, (0, 0, 106, 91), (106, 91)) if margin else path
    expected = extract_features(np.asarray(image_module.read_image(image)), backbone)
    decode = Mock(wraps=image_module.decode_image_file)
    monkeypatch.setattr(image_module, "decode_image_file", decode)
    actual = extract_region_descriptors(PointSet(POINTS, image=path), backbone).features
    assert decode.call_count == 1
    np.testing.assert_array_equal(actual, expected)


@pytest.fixture
def count_computed_grids(monkeypatch, tmp_path):
    """A function that counts the calls of `compute_grid` in all processes, from an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    compute_grid = Backbone.compute_grid
    log_path = tmp_path / "calls"
    log_path.touch()

    def log_and_compute_grid(*arguments):
        with log_path.open("a") as file:
            file.write("call\n")
        return compute_grid(*arguments)

    monkeypatch.setattr(Backbone, "compute_grid", log_and_compute_grid)
    return lambda: len(log_path.read_text().split())


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 99))
def test_interpolate_grid_equals_grid_sample(row_count, column_count, seed):
    rng = np.random.default_rng(seed)
    grid = rng.normal(size=(row_count, column_count, 3))
    positions = rng.uniform(-0.2, 1.2, (9, 2))
    expected = functional.grid_sample(
        torch.tensor(grid).permute(2, 0, 1)[None],
        torch.tensor(2 * positions - 1)[None, None],
        padding_mode="border",
        align_corners=False,
    )
    np.testing.assert_allclose(interpolate_grid(grid, positions), expected[0, :, 0].T, atol=1e-12)


def test_cache_is_keyed_by_content_and_backbone(
    backbone, tiny_backbone, count_computed_grids, tmp_path
):
    path = save_image(PIXELS, tmp_path / "image.png")
    features = extract_features(path, backbone)
    assert features.shape == (3, 48)
    copy_path = shutil.copy(path, tmp_path / "copy.png")
    np.testing.assert_array_equal(extract_features(copy_path, backbone), features)
    assert count_computed_grids() == 1
    np.testing.assert_array_equal(extract_features(PIXELS, backbone), features)
    assert count_computed_grids() == 2
    assert (extract_features(path, Backbone(**tiny_backbone, layer=0)) != features).any()
    save_image(GREY, path)
    assert (extract_features(path, backbone) != features).any()
    assert count_computed_grids() == 4


@pytest.mark.usefixtures("count_computed_grids")
def test_cache_replaces_truncated_entry(backbone, tmp_path):
    path = save_image(PIXELS, tmp_path / "image.png")
    cache_descriptor_grids([path], backbone)
    (entry,) = get_cache_directory().glob("descriptors/*/*.npy")
    content = entry.read_bytes()
    entry.write_bytes(content[:300])
    extract_features(path, backbone)
    assert entry.read_bytes() == content


def test_concurrent_processes_compute_each_grid_once(backbone, count_computed_grids, tmp_path):
    paths = [save_image(PIXELS + index, tmp_path / f"{index}.png") for index in range(12)]
    context = multiprocessing.get_context("fork")
    processes = [
        context.Process(target=cache_descriptor_grids, args=(paths, backbone)) for _ in range(3)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0] * 3
    assert count_computed_grids() == 12


def test_descriptor_is_independent_of_other_points(backbone):
    superset = np.vstack([POINTS, [[0, 0], [63, 39]]])
    actual = extract_features(PIXELS, backbone, superset)[:3]
    np.testing.assert_array_equal(actual, extract_features(PIXELS, backbone))


@pytest.mark.parametrize("margin", [0, 900], ids=["whole image", "corner of image"])
def test_match_resolves_ring_symmetry_with_images(tiny_backbone, margin):
    angles = np.arange(12) * np.pi / 6
    ring = 64 + 50 * np.c_[np.cos(angles), np.sin(angles)]
    colours = np.random.default_rng(0).integers(0, 256, (12, 3))
    images = [render_voronoi_image(points, colours) for points in (ring, np.roll(ring, -5, axis=0))]
    images = [np.pad(image, [(0, margin), (0, margin), (0, 0)]) for image in images]
    assert (match(ring, ring).indices == -1).all()
    result = match(ring, ring, images=images, backbone=tiny_backbone)
    np.testing.assert_array_equal(result.indices, (np.arange(12) + 5) % 12)
    assert result.scores.min() > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": ("no.png", PIXELS)}, "cannot read the image no.png: No such file"),
        ({"images": (__file__, PIXELS)}, "cannot read the image"),
        ({"images": "a.png"}, "images must have 2 entries, got 1"),
        ({"images": (np.zeros((9, 9, 9)), PIXELS)}, "up to 4 channels"),
        ({"source": POINTS * 100}, "source are not in the pixels of its 64 x 40 image"),
        ({"target": POINTS / 64}, "target are not in the pixels"),
        ({"source": np.eye(3)}, "only 2-D"),
        ({"features": (POINTS, POINTS)}, "features or images, not both"),
        ({"backbone": {"modle": "x"}}, "no setting backbone.modle"),
    ],
)
def test_match_refuses_invalid_image_arguments(changes, message, tiny_backbone):
    defaults = {"source": POINTS, "target": POINTS, "images": (PIXELS, PIXELS)}
    with pytest.raises(ValueError, match=message):
        match(**defaults | {"backbone": tiny_backbone} | changes)


def test_match_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ValueError, match=r'needs transformers.*pip install "\.\[images\]"'):
        match(POINTS, POINTS, images=(PIXELS, PIXELS), backbone={"size": 56})
