"""Validation of a job's settings, and the identity that determines its directory."""
