"""The matcher with bundled weights. docs/matching.md explains how it works."""

from pathlib import Path

# The weights file for each dimensionality of the points; 0 is that of all hypergraphs.
BUNDLED_WEIGHTS = {
    0: Path(__file__).with_name("weights_hypergraphs.safetensors"),
    2: Path(__file__).with_name("weights.safetensors"),
    3: Path(__file__).with_name("weights_3d.safetensors"),
}
# The scorer of hypotheses, for both dimensionalities and for fine-tuned networks.
BUNDLED_SCORER = Path(__file__).with_name("scorer.safetensors")
