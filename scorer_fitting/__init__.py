"""Fits the pretrained matcher's scorer: python -m scorer_fitting DATA_DIR"""
