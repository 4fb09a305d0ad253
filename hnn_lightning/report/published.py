"""Published results in %. Those of Liao, Xu and Ling (2021) are the classes, then their mean."""

from typing import NamedTuple

from hnn_lightning.report.grouping import SeedGroup
from hnn_lightning.report.metrics import ACCURACY
from hnn_lightning.report.settings import Settings

CITATION = "Liao, Xu and Ling (2021)"

AccuracyTable = dict[str, tuple[float, ...]]  # by model

WILLOW: AccuracyTable = {
    "tm": (69.0, 83.3, 96.0, 82.9, 100, 86.2),
    "ipfp": (66.9, 77.6, 94.7, 82.5, 100, 84.3),
    "rrwhm": (68.6, 79.7, 97.6, 82.8, 100, 85.7),
    "bcagm": (67.4, 77.9, 98.1, 88.3, 100, 86.3),
    "bcagm3": (67.3, 77.7, 97.4, 88.6, 100, 86.2),
    "adgm1": (72.0, 76.5, 91.9, 90.7, 98.9, 86.0),
    "adgm2": (72.2, 77.4, 94.5, 91.9, 99.3, 87.1),
    "hnn": (91.5, 92.3, 100, 99.9, 100, 96.8),
    "hnn_directed": (96.5,),  # from the text, which gives only the mean
}
WILLOW_WITH_OUTLIERS: AccuracyTable = {
    "tm": (40.3, 48.2, 56.2, 50.1, 91.7, 57.3),
    "ipfp": (40.6, 47.3, 60.1, 49.3, 91.9, 57.9),
    "rrwhm": (41.6, 50.0, 64.5, 53.3, 91.5, 60.2),
    "bcagm": (42.3, 49.0, 69.0, 54.5, 94.6, 61.9),
    "bcagm3": (41.8, 49.1, 68.4, 54.4, 94.5, 61.6),
    "adgm1": (41.9, 46.4, 46.9, 50.6, 86.1, 54.4),
    "adgm2": (41.6, 45.7, 52.8, 52.0, 85.8, 55.6),
    "hnn": (76.7, 72.9, 97.5, 85.6, 93.3, 85.2),
}
PASCAL_VOC: AccuracyTable = {
    "tm": (29.1, 35.5, 42.6, 43.3, 93.2, 32.7, 40.8, 39.8, 31.9, 36.5, 44.7,
           34.2, 35.7, 34.3, 31.7, 65.0, 39.3, 45.6, 75.1, 39.8, 43.5),
    "ipfp": (26.9, 34.6, 41.4, 42.1, 87.0, 32.8, 40.0, 37.8, 30.9, 34.9, 50.2,
             32.4, 33.7, 33.6, 30.2, 63.4, 37.0, 44.5, 72.8, 38.1, 42.2),
    "rrwhm": (28.0, 36.2, 42.7, 43.3, 91.1, 33.8, 40.9, 38.6, 32.2, 35.6, 49.2,
              34.0, 35.9, 34.5, 31.4, 63.2, 38.9, 46.5, 75.3, 39.9, 43.6),
    "bcagm": (28.0, 38.1, 41.7, 44.3, 90.2, 36.1, 41.5, 39.4, 32.8, 35.4, 49.3,
              33.6, 34.4, 34.8, 31.8, 63.0, 39.5, 47.3, 76.8, 39.9, 43.9),
    "bcagm3": (28.3, 38.6, 41.9, 45.0, 90.3, 36.1, 42.3, 38.6, 33.5, 35.7, 51.4,
               33.6, 34.0, 35.0, 31.1, 62.6, 39.1, 47.9, 77.5, 39.6, 44.1),
    "adgm1": (26.5, 38.5, 37.3, 38.2, 91.4, 38.3, 38.6, 35.4, 31.8, 35.9, 53.3,
              32.9, 33.3, 35.2, 30.3, 63.4, 34.9, 51.3, 45.2, 29.5, 41.1),
    "adgm2": (26.8, 38.5, 38.1, 39.6, 91.1, 40.0, 38.4, 35.6, 31.4, 36.1, 54.1,
              33.3, 32.5, 34.8, 29.5, 63.6, 35.0, 50.5, 57.0, 31.0, 41.8),
    "hnn": (39.6, 55.7, 60.7, 76.4, 87.3, 86.2, 77.6, 54.2, 50.0, 60.7, 78.8,
            51.2, 55.8, 60.2, 52.5, 96.5, 58.7, 68.4, 96.2, 92.8, 68.0),
}  # fmt: skip
# By data set and number of outliers.
TABLES = {("willow", 0): WILLOW, ("willow", 5): WILLOW_WITH_OUTLIERS, ("pascal_voc", 0): PASCAL_VOC}
# The values that every published protocol allows for each setting.
PUBLISHED_SETTINGS = {
    **dict.fromkeys(("noise", "dataset.rotation", "dataset.source_outliers"), (None, 0)),
    **dict.fromkeys(("dataset.classes", "dataset.train.classes"), (None, "null")),
    "dataset.split": (None, "test"),
    "dataset.sets": (None, 2),
}
PAPER_SETTINGS = PUBLISHED_SETTINGS | {
    "features": (None, "none"),
    "dataset.protocol": (None, "null", "intersection"),
}


class BenchmarkResult(NamedTuple):
    """A method's published mean in %: the F1 if the protocol is unfiltered, else the accuracy."""

    method: str
    value: float
    uses_images: bool = True


BENCHMARK_SOURCES = "ThinkMatch's README, NMT's repository, and the papers of PREGM and HNN-HM"
# By data set, and by whether the protocol is unfiltered.
BENCHMARK_RESULTS = {
    ("pascal_voc", False): (
        BenchmarkResult("NMT", 88.7),
        BenchmarkResult("PREGM", 84.1),
        BenchmarkResult("COMMON", 82.7),
        BenchmarkResult("NHGM-v2", 80.4),
        BenchmarkResult("PREGM, an ablation", 76.8, uses_images=False),
        BenchmarkResult("HNN-HM", 68.0, uses_images=False),
    ),
    ("pascal_voc", True): (BenchmarkResult("GCAN-AFAT", 62.0), BenchmarkResult("BBGM", 61.4)),
    ("spair71k", False): (
        BenchmarkResult("NMT", 86.7),
        BenchmarkResult("COMMON", 84.5),
        BenchmarkResult("NGM-v2", 80.2),
    ),
    ("spair71k", True): (BenchmarkResult("NGMv2-AFAT", 56.4),),
}


def is_unfiltered(settings: Settings) -> bool:
    """Return whether the test pairs keep the landmarks that only one object has."""
    return settings.get("dataset.protocol") == "unfiltered"


def get_benchmark_results(settings: Settings) -> tuple[BenchmarkResult, ...]:
    """Return the published results on the test pairs of `settings`, if those are unperturbed."""
    allowed_values = PUBLISHED_SETTINGS | {"outliers": (0,)}
    if all(settings.get(key) in values for key, values in allowed_values.items()):
        return BENCHMARK_RESULTS.get((settings["dataset.name"], is_unfiltered(settings)), ())
    return ()


def get_published_accuracies(settings: Settings) -> AccuracyTable:
    """Return the paper's table for `settings`, or {} unless they follow the paper's protocol."""
    is_comparable = all(settings.get(key) in values for key, values in PAPER_SETTINGS.items())
    if is_comparable and settings.get("dataset.self_pairs"):
        return TABLES.get((settings["dataset.name"], settings["outliers"]), {})
    return {}


def get_published_mean(group: SeedGroup) -> float | None:
    """Return the published counterpart of `group.mean`, if there is one."""
    accuracies = get_published_accuracies(group.settings).get(group.model)
    return accuracies[-1] if accuracies and group.metric is ACCURACY else None
