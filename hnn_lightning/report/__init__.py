"""Conclusions, tables, charts and match drawings, built from stored job results.

grouping.py groups the jobs, content.py assembles a `Report` from the tables, charts and
conclusions of those groups, and page.py writes it as the dashboard.
"""
