"""The pretrained matcher's estimator: generate proposals, refine them, score, and marginalise."""
