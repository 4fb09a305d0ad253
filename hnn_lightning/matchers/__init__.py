"""The matcher registry, batched execution, the pretrained matcher and external baselines."""
