"""The network of the pretrained matcher for hypergraphs. docs/hypergraphs.md explains it."""
