"""Upgrades of stored results, weights and checkpoints from earlier formats, as they are read."""
