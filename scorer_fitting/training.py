"""Fit the scorer by maximum likelihood of the true matches under the posterior."""

import math

import numpy as np
import torch
from torch.nn import functional

from hnn_lightning.estimation.posterior import NEGLIGIBLE_WEIGHT
from hnn_lightning.estimation.scorer import TIE_MARGIN, HypothesisScorer
from scorer_fitting.examples import ROW_COUNT, Example

WIDTH = 48
MATCH_WIDTH = 24
BATCH_HYPOTHESES = 640
LEARNING_RATE = 0.005
WEIGHT_DECAY = 0.1
INPUT_NOISE = 0.25  # in standard deviations of a feature
RELATED_LOSS_WEIGHT = 0.15  # identifies the null hypothesis, which the matches alone do not
COMPLETENESS_LOSS_WEIGHT = 0.2
# The fraction of a row's unassigned probability that goes to its true match, if it has one.
UNLISTED_MATCH_FRACTION = 0.02
# Users rely on scores above 0.9, so an error there costs more than its log loss.
CONFIDENT_ERROR_PENALTY = 3.0
CONFIDENT_ERROR_EXPONENT = 16
PADDING_LOG_PRIOR = -1e4


class TorchScorer(HypothesisScorer):
    """The scorer on tensors. With `input_noise`, it perturbs the standardised features."""

    xp = torch
    input_noise = 0.0

    def _standardise(self, name, features):
        standardised = super()._standardise(name, features)
        if name == "match" or not self.input_noise:
            return standardised
        return standardised + self.input_noise * torch.randn_like(standardised)


def fit_scorer(examples: list[Example], epochs: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Return the scorer's parameters."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    parameters = _initialise_parameters(examples)
    trained = [tensor for tensor in parameters.values() if tensor.requires_grad]
    batches = collate_examples(examples, rng)
    step_count = epochs * len(batches)
    optimizer = torch.optim.AdamW(trained, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, step_count, pct_start=0.1
    )
    for step in range(step_count):
        if step % len(batches) == 0:
            batches = collate_examples(examples, rng)
        # The margin has no gradient, so it grows only once the logits have separated.
        margin = TIE_MARGIN * np.clip(3 * step / step_count - 0.5, 0, 1)
        scorer = TorchScorer(parameters, margin)
        scorer.input_noise = INPUT_NOISE
        loss = compute_losses(scorer, batches[step % len(batches)]())
        optimizer.zero_grad()
        (loss.sum() / 100).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        scheduler.step()
    return {name: tensor.detach().numpy() for name, tensor in parameters.items()}


def compute_losses(scorer: HypothesisScorer, batch: tuple[Example, torch.Tensor]) -> torch.Tensor:
    """Return the batch's total losses of the matches, of the null hypothesis and of stopping."""
    examples, log_prior = batch
    scores = scorer.compute_logits(examples.features, examples.overlaps, log_prior)
    weights = functional.pad(scores.logits, (0, 1)).softmax(-1)[:, :-1]
    indices = torch.nonzero(scores.logits.softmax(-1) > NEGLIGIBLE_WEIGHT, as_tuple=True)
    soft = scorer.compute_match_probabilities(
        scores.embeddings[indices], examples.match_features[indices]
    )
    soft = soft * weights[indices][:, None, None]
    zeros = torch.zeros_like(examples.row_weights)
    unassigned = (1 - zeros.index_add(0, indices[0], soft.sum(-1))).clamp(min=1e-6)
    correct = zeros.index_add(0, indices[0], (soft * examples.is_correct[indices]).sum(-1))
    incorrect = (1 - unassigned - correct).clamp(min=0)
    penalties = CONFIDENT_ERROR_PENALTY * incorrect**CONFIDENT_ERROR_EXPONENT
    correct = correct + UNLISTED_MATCH_FRACTION * unassigned
    likelihoods = torch.where(examples.is_inlier > 0, correct, unassigned)
    cross_entropy = functional.binary_cross_entropy_with_logits
    related_losses = cross_entropy(scores.logits.logsumexp(-1), examples.related, reduction="none")
    losses = [
        (examples.row_weights * (penalties - likelihoods.log())).sum(),
        RELATED_LOSS_WEIGHT * related_losses @ examples.related_weight,
        COMPLETENESS_LOSS_WEIGHT
        * cross_entropy(scores.completeness_logit, examples.complete, reduction="sum"),
    ]
    return torch.stack(losses)


def collate_examples(examples, rng):
    """Return shuffled functions that each pad one batch of examples of similar size."""
    keys = [
        len(e.features) + 1000 * math.ceil(len(e.row_weights) / ROW_COUNT) + rng.random()
        for e in examples
    ]
    groups = [[]]
    for index in np.argsort(keys):
        if (len(groups[-1]) + 1) * (len(examples[index].features) + 2) > BATCH_HYPOTHESES:
            groups.append([])
        groups[-1].append(examples[index])
    return [
        lambda group=groups[index]: pad_examples(group) for index in rng.permutation(len(groups))
    ]


def pad_examples(group):
    """Return the examples as one batch of tensors, and its hypotheses' log priors."""
    fields = []
    for values in zip(*group, strict=True):
        padded = np.zeros(
            (len(values), *np.max([np.shape(value) for value in values], axis=0).astype(int)), "f4"
        )
        for index, value in enumerate(values):
            padded[(index, *map(slice, np.shape(value)))] = value
        fields.append(torch.from_numpy(padded))
    batch = Example(*fields)
    is_padding = batch.overlaps.diagonal(dim1=1, dim2=2) == 0
    batch.overlaps.diagonal(dim1=1, dim2=2).fill_(1)
    return batch, PADDING_LOG_PRIOR * is_padding


def _initialise_parameters(examples):
    features = np.concatenate([example.features for example in examples])
    matches = np.concatenate(
        [e.match_features[0].reshape(-1, e.match_features.shape[-1]) for e in examples]
    )
    parameters = {}
    for name, values in ("hypothesis", features), ("match", matches[np.isfinite(matches[:, 0])]):
        statistics = (
            values.min(0),
            values.max(0),
            values.mean(0, float),
            values.std(0, float) + 1e-3,
        )
        parameters[f"{name}.statistics"] = torch.tensor(np.array(statistics), dtype=torch.float32)
    shapes = {
        "encoder.0": (features.shape[1], 2 * WIDTH),
        "encoder.1": (2 * WIDTH, WIDTH),
        "attention": (WIDTH, 1),
        "context.0": (3 * WIDTH + 2, WIDTH),
        "context.1": (WIDTH, WIDTH),
        "logit.0": (WIDTH, WIDTH),
        "logit.1": (WIDTH, 1),
        "completeness.0": (WIDTH, WIDTH),
        "completeness.1": (WIDTH, 1),
        "match_input": (matches.shape[1], MATCH_WIDTH),
        "match_context": (WIDTH, MATCH_WIDTH),
        "match.0": (MATCH_WIDTH, MATCH_WIDTH),
        "match.1": (MATCH_WIDTH, 1),
    }
    for name, (input_size, output_size) in shapes.items():
        weight = (
            torch.randn(input_size, output_size)
            * (0.2 if output_size == 1 else 0.8)
            / input_size**0.5
        )
        parameters[f"{name}.weight"] = weight.requires_grad_()
        parameters[f"{name}.bias"] = torch.zeros(output_size, requires_grad=True)
    return parameters
