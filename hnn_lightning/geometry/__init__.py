"""Transforms, their least-squares and robust fits, neighbourhoods and mean shapes."""
