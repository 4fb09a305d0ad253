"""Speed and quality benchmarks. Run `python -m benchmarks` on an idle machine."""
