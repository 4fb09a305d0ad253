"""The classical solvers, one per module. docs/solvers.md defines their shared notation.

The source has n points and the target m >= n. The candidate match (i, j) has the index i * m + j.
"""
