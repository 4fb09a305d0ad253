"""Select a job's best, typical and worst test pairs, which the page and match_drawings.py draw."""

from typing import NamedTuple

from matplotlib.figure import Figure

from hnn_lightning.arrays import Reals
from hnn_lightning.core.metrics import Prediction
from hnn_lightning.errors import UserError
from hnn_lightning.report.hypergraph_layout import add_layout, compute_layout_bounds
from hnn_lightning.report.match_drawings import draw_prediction
from hnn_lightning.results.discovery import StoredJob
from hnn_lightning.results.job import JobFolder, PairOutcomes, StoredImage, select_example_indices

# The built-in data modules whose images are public. The report only reads results, and never
# imports the `_target_` that they name.
PUBLIC_DATA_MODULES = ("House", "PascalVOC", "PFPascal", "SPair71k", "Willow")


class Example(NamedTuple):
    """A test pair with its predicted matching."""

    rank: str  # "Best", "Typical" or "Worst"
    prediction: Prediction
    images: list[StoredImage | None]  # of the source and the target
    y_down: bool
    layout_bounds: Reals | None  # if the coordinates are those of a graph layout
    has_omitted_images: bool = False

    @property
    def caption(self) -> str:
        """The rank, the class and the accuracy, which is never rounded up to 100%."""
        accuracy = self.prediction.accuracy
        percentage = f"{min(accuracy, 0.99):.0%}" if accuracy < 1 else "100%"
        return f"{self.rank}: {self.prediction.pair.category}, {percentage} correct"

    def draw_figure(self, title: str = "") -> Figure:
        """Draw the pair and its matches."""
        return draw_prediction(
            self.prediction, self.images, title, self.layout_bounds, y_down=self.y_down
        )


def read_examples(job_directory: JobFolder, outcomes: PairOutcomes, y_down: bool) -> list[Example]:
    """Return a finished job's best, typical and worst test pairs, in that order.

    Nodes without coordinates get those of a graph layout. `y_down` is `JobResult.y_down`.
    """
    pair_indices = select_example_indices(outcomes.names, outcomes.accuracies)
    predictions = [
        prediction._replace(pair=add_layout(prediction.pair, prediction.pair.truth))
        for prediction in job_directory.read_predictions(pair_indices.values())
    ]
    try:
        images = job_directory.read_images(pair_indices.values())
    except (UserError, TypeError, ValueError):  # images.json is damaged: draw only the points
        images = [[None, None] for _ in pair_indices]
    y_down = y_down or any(map(any, images))
    bounds = [None if outcomes.dimensions else compute_layout_bounds(p.pair) for p in predictions]
    return list(map(Example, pair_indices, predictions, images, [y_down] * len(bounds), bounds))


def select_examples(job: StoredJob, *, include_private_images: bool) -> list[Example]:
    """Return a finished job's examples, with images if its data is public or on request."""
    assert job.outcomes and job.result.config
    examples = read_examples(job.directory, job.outcomes, y_down=job.result.y_down)
    module, _, class_name = (job.result.config.dataset.target or "").rpartition(".")
    is_public = module.partition(".")[0] == "hnn_lightning" and class_name in PUBLIC_DATA_MODULES
    if is_public or include_private_images:
        return examples
    return [
        example._replace(images=[None, None], has_omitted_images=any(example.images))
        for example in examples
    ]
