"""Adapters for other libraries' matchers. Those of pygmtools need the `baselines` extra."""
