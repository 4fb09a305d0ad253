"""The worker processes of one job, and what they execute."""
