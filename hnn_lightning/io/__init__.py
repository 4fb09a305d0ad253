"""Readers for point files. docs/point_files.md lists the formats and the rules."""
