"""The default matcher on ambiguous or misleading inputs, and the transform that it returns."""

from itertools import combinations

import numpy as np
import pytest

from benchmarks import calibration, scenes
from hnn_lightning import MatchStatus, match
from hnn_lightning.data.distortions import shuffled_pair
from hnn_lightning.geometry.transforms import make_rotation
from hnn_lightning.io.records import ReaderOptions
from hnn_lightning.matchers.registry import METHODS
from tests.support.point_files import read_points

UNRELATED = "Unrelated, 6 to 12 points"
# Lower bounds on the solved fraction of pairs, below the rates in docs/results.md.
MIN_SOLVED_FRACTIONS = {
    "Lattices, `upright`": 0.85,
    "Rings": 0.2,
    "Lines": 0.25,
    "Flat or thread-like": 0.75,
    "Repeated parts": 0.4,
    "Duplicate rows": 0.85,
    "A distant outlier": 0.85,
    "Two motions": 0.85,
    "3 to 7 points": 0.5,
    "Mirror images": 0.85,
}
# Several matchings fit these equally well, so `soft` must hold them and `indices` may be empty.
AMBIGUOUS_PATTERNS = ("Lattices", "A window of a lattice, `upright`")
# Each directory of reported inputs, with the arguments of `match` that solve it.
REPORTED_CASES = {
    "grid_missing": {"upright": True},
    "hexagonal_spots": {"upright": True},
    "board_tilted": {"upright": True},
    "mirror_small": {},
    "mirror_large": {},
    "one_far_point": {},
    "rows_doubled": {},
    "two_motions": {},
    "unrelated_six": {},
    "unrelated_lines": {},
    "unrelated_200": {},
    "stretched": {"transform": "affine"},
    "small_overlap": {"transform": "rigid"},
}


def sample_points(count, seed=0):
    """Return uniform 2-D points of unit density."""
    return np.random.default_rng(seed).random((count, 2)) * np.sqrt(count)


def make_lattice(column_count, row_count):
    return np.indices((column_count, row_count)).reshape(2, -1).T.astype(float)


def add_noise(points, deviation=0.01):
    return points + np.random.default_rng(1).normal(0, deviation, points.shape)


def compute_recall(result, truth):
    return (result.indices == truth)[np.asarray(truth) >= 0].mean()


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [name for name in calibration.PATTERNS if name != UNRELATED])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_match_confident_scores_are_correct(pattern, dimensions):
    pair_count = (8 if "lattice" in pattern.lower() else 40) // (dimensions - 1)
    metrics = calibration.measure_calibration(pattern, pair_count, 3, dimensions)
    assert metrics["confident_incorrect_count"] <= 0.01 * metrics["confident_count"]
    if pattern in AMBIGUOUS_PATTERNS:
        generate_pair, options = calibration.PATTERNS[pattern]
        pair = generate_pair(np.random.default_rng([3, 0]), d=dimensions)
        result = match(pair.source, pair.target, **options)
        assert result.soft.sum(axis=1).mean() > 0.8
        assert result.notes
    else:
        assert metrics["solved"] >= MIN_SOLVED_FRACTIONS[pattern]
        assert metrics["confident_count"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [2, 3])
def test_match_rarely_matches_small_unrelated_sets(dimensions):
    metrics = calibration.measure_calibration(UNRELATED, 400, 3, dimensions)
    assert metrics["matched"] <= 0.1
    assert metrics["confident"] <= 0.01


def test_match_abstains_on_symmetric_lattice():
    source = make_lattice(7, 10)
    target = add_noise(source) @ make_rotation(0.1)
    result = match(source, target)
    assert (result.indices < 0).all()
    assert result.transform is None
    assert result.status == MatchStatus.AMBIGUOUS
    assert "upright=True" in result.notes[0]
    np.testing.assert_allclose([np.diag(result.soft), np.diag(result.soft[::-1])], 0.5, atol=0.01)
    upright_result = match(source, target, upright=True)
    assert compute_recall(upright_result, range(70)) == 1
    assert not upright_result.notes
    assert not upright_result.transform.mirrored


def test_match_solves_slightly_rotated_upright_lattice():
    lattice = make_lattice(40, 40)
    result = match(lattice, lattice @ make_rotation(np.radians(2)), upright=True)
    assert compute_recall(result, range(1600)) == 1


@pytest.mark.parametrize("asymmetry", ["gaps", "outline", "irregularity"])
def test_match_resolves_lattice_rotation_from_asymmetry(asymmetry):
    rng = np.random.default_rng(0)
    lattice = make_lattice(15, 15)
    source = {
        "gaps": lattice[rng.random(225) > 0.05],
        "outline": lattice[(lattice[:, 0] < 11) | (lattice[:, 1] < 7)],
        "irregularity": lattice + rng.normal(0, 0.05, lattice.shape),
    }[asymmetry]
    result = match(source, add_noise(source) @ make_rotation(2))
    assert compute_recall(result, range(len(source))) == 1
    assert result.scores.min() > 0.9


def test_match_solves_lattice_under_lens_distortion():
    source = make_lattice(24, 18) - [11.5, 8.5]
    target = add_noise(source * (1 - 0.0006 * (source**2).sum(axis=1, keepdims=True)))
    assert compute_recall(match(source, target, upright=True), range(len(source))) > 0.99


def test_match_reports_mirror_and_respects_mirror_argument():
    points = sample_points(30)
    reflected = add_noise(points * (1, -1))
    for options in {}, {"mirror": True}, {"upright": True}, {"transform": "rigid"}:
        result = match(points, reflected, **options)
        assert compute_recall(result, range(30)) == 1
        assert result.transform.mirrored
    assert match(points, reflected, mirror=False).scores.max() < 0.9
    assert match(points, add_noise(points), mirror=True).scores.max() < 0.9


def test_match_prefers_unmirrored_matching_of_symmetric_object():
    half = sample_points(7) + np.array([0.3, 0])
    source = np.vstack([half, half * (-1, 1)])
    target = add_noise(source) @ make_rotation(1)
    assert compute_recall(match(source, target), range(14)) == 1
    assert compute_recall(match(source, target, mirror=True), np.roll(range(14), 7)) == 1


def test_match_returns_dominant_motion_and_reports_second():
    larger_part = sample_points(100, 1)[:60]
    smaller_part = sample_points(100, 2)[:30]
    source = np.vstack([larger_part, smaller_part])
    target = add_noise(np.vstack([larger_part + 0.7, smaller_part @ make_rotation(0.3)]))
    result = match(source, target)
    assert result.indices.tolist() == [*range(60), *[-1] * 30]
    assert result.status == MatchStatus.MULTIPLE_MOTIONS
    assert "Another 30 points" in result.notes[0]


def test_match_pairs_duplicate_rows_in_order():
    points = sample_points(20)
    result = match(np.vstack([points] * 3), np.vstack([add_noise(points)] * 2))
    assert result.indices.tolist() == [*range(40), *[-1] * 20]


def test_match_abstains_on_coincident_points():
    points = np.ones((100_000, 2))
    assert (match(points, points).indices < 0).all()
    assert len(set(match(points, points, match_all=True).indices)) == 100_000


def test_match_affine_finds_subset_under_anisotropic_scale():
    points = sample_points(300)
    rows = np.flatnonzero(points[:, 0] + points[:, 1] / 3 < 12)
    target = add_noise(points) @ make_rotation(0.5) @ np.diag([3, 1]) @ make_rotation(2)
    assert compute_recall(match(points[rows], target, transform="affine"), rows) > 0.95


def test_match_rigid_finds_smaller_overlaps_than_similarity():
    def count_solved(transform_type):
        solved_count = 0
        for seed in range(12):
            points = sample_points(500, seed)
            target = np.vstack([points[:30], points[260:]])
            pair = shuffled_pair(points[:260], target, np.random.default_rng(seed), common=30)
            result = match(pair.source, add_noise(pair.target, 0.004), transform=transform_type)
            solved_count += compute_recall(result, pair.truth) > 0.8
        return solved_count

    assert count_solved("rigid") >= max(10, count_solved("similarity"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mirror", [None, True])
def test_match_transform_maps_source_to_target(method, mirror):
    def transform_points(points):
        return 3 * (points * (-1 if mirror else 1, 1)) @ make_rotation(2) + 7

    source = sample_points(10)
    target = transform_points(source[1:])
    result = match(source, target, method, mirror=mirror, transform="similarity")
    queries = sample_points(4, 1)
    expected = transform_points(queries)
    np.testing.assert_allclose(result.transform(queries), expected, atol=1e-6)
    homogeneous = np.column_stack([queries, np.ones(4)]) @ result.transform.matrix.T
    np.testing.assert_allclose(homogeneous, np.column_stack([expected, np.ones(4)]), atol=1e-6)
    assert result.transform.mirrored == bool(mirror)
    assert np.nanmedian(result.residuals) < 1e-6
    assert (np.isnan(result.residuals) == (result.indices < 0)).all()


def test_match_smooth_transform_follows_warp_with_affine_matrix():
    def warp_points(points):
        return points + 0.5 * np.sin(points[:, ::-1] / 4)

    source = sample_points(600)
    queries = 3 + 0.7 * sample_points(600, 5)
    result = match(source, add_noise(warp_points(source)))
    errors = np.linalg.norm(result.transform(queries) - warp_points(queries), axis=1)
    assert np.median(errors) < 0.03
    assert np.nanmedian(result.residuals) < 0.03
    assert result.transform.matrix[-1].tolist() == pytest.approx([0, 0, 1])
    assert result.transform(queries[0]).shape == (2,)


@pytest.mark.parametrize("transform_type", ["translation", "rigid"])
def test_match_rejects_motion_outside_transform_type(transform_type):
    source = sample_points(40)
    result = match(source, add_noise(source) + 5, transform=transform_type)
    assert compute_recall(result, range(40)) == 1
    target = 2 * source if transform_type == "rigid" else source @ make_rotation(1)
    assert (match(source, target, transform=transform_type).indices < 0).all()


def test_match_solves_large_star_field():
    pair = scenes.make_star_field(10_000, 0)
    assert compute_recall(match(*pair.sets), pair.truth) > 0.999


def test_match_solves_real_star_lists(real_data):
    paths = sorted(real_data.glob("stars/*.lis"))
    star_lists = [read_points(path, ReaderOptions()) for path in paths]
    is_correct = []
    for source, target in combinations(star_lists, 2):
        result = match(source.points, target.points)
        for row, name in enumerate(source.ids):
            if not name.startswith("star_") and name in target.ids:
                is_correct.append(result.indices[row] == target.ids.index(name))
    assert len(is_correct) > 3000
    assert np.mean(is_correct) >= 0.99


@pytest.mark.parametrize("case", REPORTED_CASES)
def test_match_solves_reported_cases(case, real_data):
    directory = real_data.parent / "cases" / "matching" / case
    source, target, truth_table = (
        np.genfromtxt(directory / f"{name}.csv", delimiter=",", skip_header=1, filling_values=-1)
        for name in ("source", "target", "truth")
    )
    truth = truth_table[:, 1].astype(int)
    result = match(source, target, **REPORTED_CASES[case])
    assert ((result.indices < 0) == (truth < 0)).all()
    assert (target[result.indices] == target[truth]).all()


def test_match_is_not_confident_on_evenly_spaced_line():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        line = np.outer(np.arange(12 + seed), [1, 0])
        source, target = (line + rng.normal(0, 0.04, line.shape) for _ in range(2))
        result = match(source, target @ make_rotation(seed))
        # A reversal leaves the central point of an odd count in place, so its match is certain.
        is_centre = 2 * np.arange(len(line)) == len(line) - 1
        assert result.scores[~is_centre].max() <= 0.9
        assert (result.indices[is_centre & (result.scores > 0.9)] == len(line) // 2).all()


def test_match_solves_exact_mirror_images_of_ten_points():
    for seed in range(60):
        points = np.random.default_rng(seed).random((10, 2))
        assert match(points, points * (-1, 1)).indices.tolist() == [*range(10)]


def test_match_does_not_return_excluded_mirror_image():
    points = np.random.default_rng(0).random((30, 2)) * 100
    result = match(points, points * (-1, 1) @ make_rotation(0.5), mirror=False)
    assert (result.indices == np.arange(30)).sum() < 10


def test_match_gives_no_transform_for_lattice_centre_alone():
    lattice = make_lattice(7, 7)
    result = match(lattice, lattice @ make_rotation(1))
    assert np.flatnonzero(result.indices >= 0).tolist() == [24]
    assert result.transform is None


def test_match_projective_solves_strong_perspective():
    for seed in range(8):
        source = np.random.default_rng(seed).uniform(-1, 1, (200, 2))
        depths = 1 + source @ [0.18, -0.18]
        target = source / depths[:, None] * (1.5, 1) @ make_rotation(seed)
        assert compute_recall(match(source, target, transform="projective"), np.arange(200)) == 1
