"""Calibration of a matcher's scores: the fraction of correct matches in each bin of the score."""

from collections.abc import Iterator, Mapping

import numpy as np

from hnn_lightning.arrays import Reals
from hnn_lightning.core.pairs import UNKNOWN
from hnn_lightning.errors import UserError
from hnn_lightning.report.chart import (
    TOOLTIP,
    Chart,
    DataPoint,
    Palette,
    encode_numeric_axis,
    format_title,
    make_layer,
    order_panels,
)
from hnn_lightning.report.formats import Table
from hnn_lightning.report.grouping import ProtocolResults, SeedGroup
from hnn_lightning.report.tables import make_group_row, make_number_cell

BIN_COUNT = 10
MIN_BIN_MATCHES = 20  # for a bin to be plotted
MAX_SERIES = 12
VISIBLE_CHARTS = 2


def compute_score_histogram(group: SeedGroup) -> Reals:
    """Return the match count, score sum and correct count of each score bin, as (3, BIN_COUNT)."""
    histogram = np.zeros((3, BIN_COUNT))
    for job in group.jobs:
        try:
            arrays = job.directory.read_arrays("truth", "matching", "confidences")
        except UserError:
            continue
        truth, matching, scores = arrays.values()
        is_counted = (matching >= 0) & (truth != UNKNOWN) & np.isfinite(scores)
        is_correct = (matching == truth)[is_counted]
        scores = scores[is_counted].clip(0, 1)
        bins = np.minimum(scores * BIN_COUNT, BIN_COUNT - 1).astype(int)
        histogram += [
            np.bincount(bins, weights, BIN_COUNT) for weights in (None, scores, is_correct)
        ]
    return histogram


def build_calibration_table(
    results: ProtocolResults, histograms: Mapping[SeedGroup, Reals]
) -> Table:
    """Return the table of confident matches, their error rate, and the calibration error."""
    rows = []
    for condition_index, groups in enumerate(results.conditions):
        for group in results.rank_groups(groups):
            match_counts, score_sums, correct_counts = histograms[group]
            fractions = [
                (match_counts[-1], match_counts.sum()),
                (match_counts[-1] - correct_counts[-1], match_counts[-1]),
                (np.abs(score_sums - correct_counts).sum(), match_counts.sum()),
            ]
            cells = [
                make_number_cell(100 * numerator / denominator if denominator else None, ".2f")
                for numerator, denominator in fractions
            ]
            visibility = results.get_visibility(group)
            rows.append(make_group_row(group, results.keys, cells, visibility, condition_index))
    columns = ["Scored 0.9 or more, %", "Of those, wrong %", "Calibration error %"]
    note = (
        "The expected calibration error is the mean absolute difference between score and "
        f"precision over {BIN_COUNT} score bins, weighted by their match counts."
    )
    header = [*results.keys, *columns]
    directions = dict.fromkeys(columns[1:], -1)
    return Table("Calibration", note, header, rows, len(results.keys), directions)


def build_calibration_charts(
    results: ProtocolResults, histograms: Mapping[SeedGroup, Reals], palette: Palette
) -> Iterator[Chart]:
    """Yield a reliability diagram for each test condition."""
    for condition_groups in order_panels(results.conditions, VISIBLE_CHARTS):
        groups = results.rank_groups(condition_groups)[:MAX_SERIES]
        labels = {group: group.format_label(results.matcher_keys) for group in groups}
        points = []
        for group, label in labels.items():
            for match_count, score_sum, correct_count in histograms[group].T:
                if match_count < MIN_BIN_MATCHES:
                    continue
                score = score_sum / match_count
                tooltip = f"{label}\nMean score {score:.3f}: "
                tooltip += f"{correct_count:,.0f} of {match_count:,.0f} correct"
                precision = correct_count / match_count
                datum = {"series": label, "x": score, "y": precision, "tooltip": tooltip}
                points.append(DataPoint(datum, results.get_visibility(group)))
        if not points:
            continue
        style = palette.encode_series(labels.values())
        x = encode_numeric_axis("x", "Score", domain=[0, 1])
        y = encode_numeric_axis("y", "Precision", domain=[0, 1])
        diagonal = make_layer({"type": "line", "color": "#999999", "strokeDash": [5, 4]}, x=x, y=y)
        layers = [
            diagonal | {"data": {"values": [{"x": 0, "y": 0}, {"x": 1, "y": 1}]}},
            make_layer("line", x=x, y=y, color=style["color"]),
            make_layer("point", x=x, y=y, tooltip=TOOLTIP, **style),
        ]
        title = format_title("Calibration", groups[0].format_label(results.condition_keys))
        note = "The dashed line is perfect calibration. Below it, scores are overconfident."
        yield Chart(title, note, {"layer": layers}, points, "calibration", VISIBLE_CHARTS)
