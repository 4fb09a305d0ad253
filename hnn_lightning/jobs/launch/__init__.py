"""Hydra's launchers, and the executors that decide where jobs run."""
