"""Fit the bundled scorer: python -m scorer_fitting DATA_DIR [--output FILE]

The scorer decides when a search stops, and so which examples it sees. Therefore each round
searches more pairs under the scorer that was fitted on all earlier ones.
"""

import argparse
from pathlib import Path

import torch
from safetensors.numpy import save
from tqdm.auto import tqdm

from hnn_lightning.estimation.scorer import HypothesisScorer
from hnn_lightning.files import write_atomically
from hnn_lightning.matchers.pretrained import BUNDLED_SCORER
from scorer_fitting.examples import build_examples, record_search
from scorer_fitting.preset import iter_pairs
from scorer_fitting.training import fit_scorer

# For each round: the fraction of the preset's pairs at which it ends, and its epochs.
ROUNDS = ((0.02, 40), (0.1, 20), (1.0, 24))
NULL_PRIOR_SHIFT = 0.5  # in log odds, since few of the preset's pairs are unrelated


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scorer_fitting")
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--output", type=Path, default=BUNDLED_SCORER)
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)  # tiny weights would otherwise slow every step tenfold
    examples = []
    scorer = None
    start = 0.0
    for stop, epochs in ROUNDS:
        for name, pair, is_periodic in tqdm(
            iter_pairs(arguments.data_dir, start, stop), unit="pair"
        ):
            examples += build_examples(record_search(name, pair, scorer, is_periodic=is_periodic))
        parameters = fit_scorer(examples, epochs)
        scorer = HypothesisScorer(parameters)
        start = stop
    parameters["logit.1.bias"] -= NULL_PRIOR_SHIFT
    write_atomically(arguments.output, save(parameters))


if __name__ == "__main__":
    main()
