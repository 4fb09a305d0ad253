"""Consistent labels for many point sets, from pairwise matches."""
