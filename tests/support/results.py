"""Job directories with synthetic predictions, written by the package's own writers."""

import base64
import gzip
import re

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from hnn_lightning.core.metrics import Prediction, compute_class_means, compute_mean_accuracy
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.data.pascal_voc import PascalVOC
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.schema import JobResult, JobStatus
from hnn_lightning.results.training import TrainingDirectory
from tests.support.pairs import make_random_pair
from tests.support.trees import format_voc_xml, write_voc

PAIR = make_random_pair(10, 10)
# `format_voc_xml`'s box is x from 10 to 110 and y from 20 to 70, so the last two are outside it.
KEYPOINT_COLOURS = {"red": (30, 30), "lime": (90, 60), "blue": (150, 8), "magenta": (6, 110)}


def read_page_content(path):
    """Return the data of a dashboard, as JSON text."""
    encoded = re.search(r'id="content"[^>]*>([^<]*)', path.read_text())[1]
    return gzip.decompress(base64.b64decode(encoded)).decode()


def modify_result(job_directory, config=(), **fields):
    """Replace `fields` of the job's result, and top-level keys of its `config`. Return the job."""
    result = job_directory.read_result()
    fields["config"] = result.config.to_dict() | dict(config)
    job_directory.write_result(JobResult.model_validate(result.to_dict() | fields))
    return job_directory


def make_predictions(base_accuracy):
    """Return 20 pairs of each class, whose accuracy is `base_accuracy` less two image penalties."""
    rng = np.random.default_rng(0)
    predictions = []
    for category in "Car", "Duck", "Face", "Motorbike", "Winebottle":
        image_penalties = rng.uniform(0, 0.2, 8)
        for _ in range(20):
            images = rng.choice(8, 2, replace=False)
            is_correct = np.arange(10) < 10 * (base_accuracy - image_penalties[images].sum())
            matching = np.where(is_correct, PAIR.truth, np.roll(PAIR.truth, 1))
            point_sets = [s._replace(name=str(i)) for s, i in zip(PAIR.sets, images, strict=True)]
            pair = PointPair.of(*point_sets, PAIR.truth, category=category)
            predictions.append(Prediction(pair, matching, 0.01, np.ones(10)))
    return predictions


def write_job(
    output_directory,
    name,
    base_accuracy,
    model="hnn",
    seed=0,
    outliers=0,
    steps=10,
    noise=0,
    **dataset,
):
    """Write a finished job to jobs/INDEX. Unless it is rrwhm's, it uses trainings/INDEX."""
    index = str(len(list(output_directory.glob("jobs/*"))))
    is_trained = model != "rrwhm"
    training_directory = TrainingDirectory(output_directory / "trainings" / index)
    training_directory.write_history(
        [{"step": step, "loss": 1 / step, "validation_accuracy": base_accuracy} for step in (1, 2)]
    )
    training_directory.weights.write_text("weights")
    config = {
        **dict.fromkeys(("checkpoint", "finetune", "batch_size", "loss", "optimizer", "trainer")),
        "model": {"name": model},
        "dataset": {"name": "willow", "self_pairs": False} | dataset,
        "seed": seed,
        "outliers": outliers,
        "noise": noise,
        "core_steps": steps if is_trained else None,
    }
    predictions = make_predictions(base_accuracy)
    accuracy = compute_mean_accuracy(predictions)
    result = JobResult(
        status=JobStatus.FINISHED,
        name=name,
        config=config,
        training={"folder": f"../../trainings/{index}", "seconds": 6 * steps}
        if is_trained
        else None,
        per_class=compute_class_means(predictions),
        y_down=True,
        **dict.fromkeys(("accuracy", "precision", "recall", "f1"), accuracy),
    )
    job_directory = JobFolder(output_directory / "jobs" / index)
    job_directory.write_predictions(predictions)
    job_directory.write_result(result)
    return job_directory


def write_voc_job(output_directory, **settings):
    """Write a job on generated VOC data, whose photo has a coloured square on each keypoint."""
    root = write_voc(output_directory) / "PascalVOC"
    for path in root.glob("annotations/cat/*.xml"):
        path.write_text(format_voc_xml(KEYPOINT_COLOURS))
    photo = Image.new("RGB", (240, 160), "white")
    for colour, (x, y) in KEYPOINT_COLOURS.items():
        ImageDraw.Draw(photo).rectangle((x - 3, y - 3, x + 2, y + 2), colour)
    (root / "JPEGImages").mkdir()
    photo.save(root / "JPEGImages/one.jpg", quality=100, subsampling=0)
    data = PascalVOC(data_dir=output_directory, classes=["cat"], test_pairs=30, **settings)
    target = f"{PascalVOC.__module__}.PascalVOC"
    job = write_job(output_directory, "", 0.9, "rrwhm")
    job.write_predictions(
        [Prediction(pair, pair.truth, 0.01, np.ones(4)) for pair in data.loaded_test_pairs]
    )
    return modify_result(job, {"dataset": {"name": "pascal_voc", "_target_": target}})


def identify_colours(image, pixels):
    """Return the sorted names of the keypoint colours at `pixels` (n, 2), even if translucent."""
    names = {ImageColor.getrgb(name): name for name in KEYPOINT_COLOURS}
    x, y = np.asarray(pixels).astype(int).T
    colours = np.asarray(image.convert("RGB"), int)[y, x]
    saturated = 255 * (colours - colours.min(axis=1, keepdims=True) > 60)
    return sorted(names.get(tuple(colour), "background") for colour in saturated.tolist())
