"""Experiment tracking with Weights & Biases (W&B)."""
